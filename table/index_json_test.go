package table_test

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tabled/tabled/table"
)

func nestedArrays(depth int) string {
	return strings.Repeat("[", depth) + "1" + strings.Repeat("]", depth)
}

func TestJSONIndexTerms(t *testing.T) {
	for _, c := range []struct {
		field, value string
		want         []string
	}{
		{"a", `{"a":"x"}`, []string{"x"}},
		{"a", "\r\n { \"b\" : {\"a\":1} ,\r\n\t\"a\" : 2 }\n", []string{"2"}},
		{"a", `{"\u0061":"\u00e9\u0000\ud83d\ude00\"\\"}`, []string{"é\x00😀\"\\"}},
		{"a", `{"a":[1.0,-0,1E+3,12345678901234567890123,true,false,null,"",["x"]]}`, []string{"1.0", "-0", "1E+3", "12345678901234567890123", "true", "false", "", "x"}},
		{"a", `{"a":1,"a":2}`, []string{"2"}},
		{"a", `{"a":null}`, nil},
		{"a", `{"a":[ ]}`, nil},
		{"a", `{"A":1}`, nil},
		{"a", `"a"`, nil},
		{"a.b", `{"a.b":1,"a":{"b":2}}`, []string{"2"}},
		{`a\.b`, `{"a.b":1,"a":{"b":2}}`, []string{"1"}},
		{`a\\.b`, `{"a\\":{"b":3}}`, []string{"3"}},
		{"a.b", `{"a":[{"b":1},{},7,{"b":[2,3]}]}`, []string{"1", "2", "3"}},
		{"a.b", `{"a":"b"}`, nil},
		{"a*.#", `{"ab":[1],"a*":{"#":2}}`, []string{"2"}},
		{"a", `{"a":` + nestedArrays(16) + `}`, []string{"1"}},
		{"a", `{"b":"` + strings.Repeat("x", 1<<20) + `","a":1}`, []string{"1"}},
	} {
		if got, err := table.JSONIndex("i", c.field).Terms("k", []byte(c.value)); err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%s of %.80s gives %q, %v; want %q", c.field, c.value, got, err, c.want)
		}
	}
	for _, value := range []string{"", "text", `{"a":1`, `{"a":1}}`, `{"a":{}}`, `{"a":[1,{}]}`, `{"a":` + nestedArrays(17) + `}`, nestedArrays(1 << 20)} {
		if got, err := table.JSONIndex("i", "a").Terms("k", []byte(value)); err == nil {
			t.Errorf("%.80s gives %q, want an error", value, got)
		}
	}
	if table.JSONIndex("i", "a").Version == table.JSONIndex("i", "b").Version {
		t.Error("two fields have one version")
	}
}

// decodedTerms is JSONIndex on what encoding/json decodes.
func decodedTerms(value any, path []string) (terms []string) {
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			terms = append(terms, decodedTerms(element, path)...)
		}
	case map[string]any:
		if len(path) > 0 {
			return decodedTerms(value[path[0]], path[1:])
		}
	case string:
		if len(path) == 0 {
			return []string{value}
		}
	case json.Number, bool:
		if len(path) == 0 {
			return []string{string(must(json.Marshal(value)))}
		}
	}
	return terms
}

func FuzzJSONIndex(f *testing.F) {
	f.Add([]byte(`{"a":[{"b":"x\u00e9\ud83d\ude00"},{"b":[1.0,null,true]}],"c":{}}`))
	f.Add([]byte(` {"a" : {"b":1, "b" : -2e5 } } `))
	index := table.JSONIndex("i", "a.b")
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := index.Terms("k", data)
		if !json.Valid(data) && err == nil {
			t.Fatalf("%q is not JSON, and gives %q", data, got)
		}
		if err != nil || !utf8.Valid(data) {
			return
		}
		var value any
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		check(t, decoder.Decode(&value))
		// Decoders differ on what stands in for half of a surrogate pair.
		if want := decodedTerms(value, []string{"a", "b"}); !slices.Equal(got, want) && !strings.Contains(strings.Join(want, ""), "\uFFFD") {
			t.Fatalf("%q gives %q, want %q", data, got, want)
		}
	})
}
