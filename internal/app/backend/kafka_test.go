package backend

import (
	"strings"
	"testing"
	"time"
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

func TestKafkaParameters(t *testing.T) {
	if c, err := openKafka("a:1?tombstone-retention=90m&rack=eu-1a", Security{}); err != nil || c.base.Rack != "eu-1a" || c.base.TombstoneRetention != 90*time.Minute {
		t.Errorf("got %v and %v", c.base, err)
	}
	for query, want := range map[string]string{
		"password=hunter2":            "takes only the parameters",
		"tombstone-retention=hunter2": "such as 24h",
		"tombstone-retention=0":       "1ms or more",
	} {
		if _, err := openKafka("a:1?"+query, Security{}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v, want %q", query, err, want)
		}
	}
}
