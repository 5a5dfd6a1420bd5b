package keytext_test

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tabled/tabled/format/internal/keytext"
	"github.com/tabled/tabled/internal/engine/keyshape"
)

func textOf(key string) []byte { return new(keytext.Reader).Read(gjson.Parse(key), nil).Text }

func TestText(t *testing.T) {
	for key, want := range map[string]string{
		`42`:                                      "42",
		` { "id" : 42 } `:                         "42",
		`{"id":9007199254740993}`:                 "9007199254740993",
		`{"id":1.50}`:                             "1.50",
		`"a,b~"`:                                  "a,b~",
		`{"id":""}`:                               "",
		`{"id":true}`:                             "true",
		`{"id":"a<\"\uD83D\uDE00\/"}`:             `a<"😀/`,
		`{"id":"\uD83D"}`:                         `\uD83D`,
		`{"id":"\uFFFD"}`:                         "\ufffd",
		`{"ord":"A-1","line":2}`:                  "A-1,2",
		`{"a":"x,y","b":"~","c":""}`:              "x~,y,~~,",
		`{"a":null,"b":"~null"}`:                  "~null,~~null",
		`{"id":{ "x": [1, "a b"] }}`:              `{"x":[1,"a b"]}`,
		`{"a":[1, 2],"b":{"c": null}}`:            `[1~,2],{"c":null}`,
		`{"id":{"$oid":"65a1"}}`:                  "65a1",
		`{"$numberLong":"7"}`:                     "7",
		`{"id":{"$date":{"$numberLong":"1500"}}}`: "1970-01-01T00:00:01.5Z",
		`{"$binary":"Ej5FZ+ibEtOkVkJmFBdAAA==","$type":"04"}`:              "123e4567-e89b-12d3-a456-426614174000",
		`{"ID":{"scale":0,"value":"Kg=="},"n":{"scale":2,"value":"8Q=="}}`: "42,-0.15",
		`{"scale":1,"value":"Kg=="}`:                                       "4.2",
		`{"scale":1,"value":"large"}`:                                      "1,large",
		`{"id":{"value":{"scale":0,"value":"Kg=="},"set":true}}`:           "42",
		`{"id":{"long":42},"a":{"value":"x"}}`:                             "42,x",
		`{"id":{"value":1,"unit":"m"}}`:                                    `{"value":1,"unit":"m"}`,
		`{}`:                                                               "{}",
	} {
		if got := textOf(key); got == nil || string(got) != want {
			t.Errorf("textOf(%s) = %q; want %q", key, got, want)
		}
	}
	for _, key := range []string{`null`, `{"id":null}`} {
		if got := textOf(key); got != nil {
			t.Errorf("textOf(%s) = %q; want no key", key, got)
		}
	}
}

func TestTuplesAreDistinctAndPrefixesExact(t *testing.T) {
	parts := []string{""}
	for i := 0; len(parts[i]) < 3; i++ {
		parts = append(parts, parts[i]+"a", parts[i]+",", parts[i]+"~")
	}
	seen := map[string]bool{}
	for _, a := range parts {
		for _, b := range parts {
			key := keyshape.Join(a, b)
			if seen[key] {
				t.Fatalf("two tuples are %q", key)
			}
			seen[key] = true
			if got := textOf(`{"a":"` + a + `","b":"` + b + `"}`); string(got) != key {
				t.Fatalf("textOf gives %q and Join %q", got, key)
			}
			for _, first := range parts {
				if strings.HasPrefix(key, keyshape.Prefix(first)) != (first == a) {
					t.Fatalf("the prefix of %q is wrong about (%q, %q)", first, a, b)
				}
			}
		}
	}
}
