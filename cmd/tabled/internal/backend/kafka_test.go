package backend

import (
	"strings"
	"testing"
)

func TestParseKafka(t *testing.T) {
	for address, want := range map[string]string{
		"a:1":            "a:1",
		"a:1, b.c_d:2/":  "a:1 b.c_d:2",
		"a,[::1],[::]:7": "a:9092 [::1]:9092 [::]:7",
		"":               "",
		"a:1,":           "",
		"a:0":            "",
		"a:65536":        "",
		"a:b":            "",
		"a:1/topic":      "",
		"a:1?x=y":        "",
		"me:secret@a:1":  "",
	} {
		brokers, err := parseKafka(address)
		if got := strings.Join(brokers, " "); got != want || (err != nil) != (want == "") {
			t.Errorf("parseKafka(%q) = %q, %v, want %q", address, got, err, want)
		}
	}
}
