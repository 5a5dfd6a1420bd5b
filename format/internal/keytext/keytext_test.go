package keytext_test

import (
	"strings"
	"testing"

	"github.com/tabled/tabled/format/internal/keytext"
)

func TestFromJSON(t *testing.T) {
	for key, want := range map[string]string{
		`42`:                           "42",
		` { "id" : 42 } `:              "42",
		`{"id":9007199254740993}`:      "9007199254740993",
		`{"id":1.50}`:                  "1.50",
		`"a,b~"`:                       "a,b~",
		`{"id":""}`:                    "",
		`{"id":true}`:                  "true",
		`{"id":"a<\"\uD83D\uDE00\/"}`:  `a<"😀/`,
		`{"id":"\uD83D"}`:              `\uD83D`,
		`{"id":"\uFFFD"}`:              "\ufffd",
		`{"ord":"A-1","line":2}`:       "A-1,2",
		`{"a":"x,y","b":"~","c":""}`:   "x~,y,~~,",
		`{"a":null,"b":"~null"}`:       "~null,~~null",
		`{"id":{ "x": [1, "a b"] }}`:   `{"x":[1,"a b"]}`,
		`{"a":[1, 2],"b":{"c": null}}`: `[1~,2],{"c":null}`,
		`{}`:                           "{}",
	} {
		if got, err := keytext.FromJSON([]byte(key)); err != nil || got == nil || string(got) != want {
			t.Errorf("FromJSON(%s) = %q, %v; want %q", key, got, err, want)
		}
	}
	for _, key := range []string{`null`, `{"id":null}`} {
		if got, err := keytext.FromJSON([]byte(key)); got != nil || err != nil {
			t.Errorf("FromJSON(%s) = %q, %v; want no key", key, got, err)
		}
	}
	for _, key := range []string{``, `abc`, `{"id":1`, `1 2`, strings.Repeat("[", 1<<20)} {
		if got, err := keytext.FromJSON([]byte(key)); err == nil {
			t.Errorf("FromJSON(%.20s) = %q, want an error", key, got)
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
			key := keytext.Join(a, b)
			if seen[key] {
				t.Fatalf("two tuples are %q", key)
			}
			seen[key] = true
			if got, _ := keytext.FromJSON([]byte(`{"a":"` + a + `","b":"` + b + `"}`)); string(got) != key {
				t.Fatalf("FromJSON gives %q and Join %q", got, key)
			}
			for _, first := range parts {
				if strings.HasPrefix(key, keytext.Prefix(first)) != (first == a) {
					t.Fatalf("the prefix of %q is wrong about (%q, %q)", first, a, b)
				}
			}
		}
	}
}
