package jsonl

import (
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

func envelope(fields string) string {
	return `{"topic":"t","partition":0,"offset":3,"broker":1,` + fields + "}\n"
}

func TestKcatKeepsBytesHeadersAndTimes(t *testing.T) {
	for fields, want := range map[string]log.Record{
		`"ts":1700000000123,"key":"a","payload":null`:            {Key: []byte("a"), Time: time.UnixMilli(1700000000123)},
		`"ts":-1,"key":"","payload":""`:                          {Key: []byte{}, Value: []byte{}},
		"\"key\":\"\xff\\u0000\xfe\",\"payload\":\"\xc3\\n\\/\"": {Key: []byte("\xff\x00\xfe"), Value: []byte("\xc3\n/")},
		`"headers":{"h":"1"},"key":"a","payload":"null"`:         {Key: []byte("a"), Value: []byte("null"), Headers: []log.Header{{Key: "h", Value: []byte("1")}}},
		`"headers":["h","],` + "\x80" + `","h",null,"e",""],"key":"a","payload":"1"`: {
			Key: []byte("a"), Value: []byte("1"), Headers: []log.Header{{Key: "h", Value: []byte("],\x80")}, {Key: "h"}, {Key: "e", Value: []byte{}}},
		},
	} {
		want.Offset = log.OffsetAt(3)
		if got, err := NewReader(strings.NewReader(envelope(fields))).Next(); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: read %+v, %v", fields, got, err)
		}
	}
}

func TestKcatLinesThatLostDataAreRefused(t *testing.T) {
	for line, cause := range map[string]string{
		envelope(`"key":"a","payload":null,"payload_error":"truncated"`): "could not decode the payload",
		envelope(`"key":null,"key_error":"truncated","payload":"1"`):     "could not decode the key",
		envelope(`"key":"a"`):                                             "no payload",
		envelope(`"payload":"1"`):                                         "no key",
		envelope(`"key":"a","payload":{"b":1}`):                           "was decoded",
		envelope(`"key":"a","value_schema_id":1,"payload":"b"`):           "was decoded",
		envelope(`"key":"a","payload":"1","payload":null`):                "twice",
		envelope(`"key":"a","payload":"1","ts":"noon"`):                   "ts is not",
		envelope(`"key":"a","payload":"1","headers":["h"]`):               "headers",
		`{"topic":null,"offset":1,"key":"a","payload":"1"}`:               "topic is null",
		`{"topic":"u","offset":1,"key":"a","payload":"1"}`:                "mixes the topics",
		`{"topic":"t","offset":1,"key":"a","payload":"` + "\xff1":         "not one JSON object",
		`{"topic":"t","offset":1,"key":"a","payload":"1"}`:                "partition is missing",
		`{"topic":"t","partition":0,"offset":-1,"key":"a","payload":"1"}`: "offset is missing or",
		`{"key":"a","value":"1"}`:                                         "mixes rows",
		`{"key":"a","payload":null}`:                                      "only a part",
		`{"key":"a","value":null,"payload_error":"x"}`:                    "only a part",
	} {
		got, err := readAll(strings.NewReader(envelope(`"key":"a","payload":"0"`) + line))
		if text := fmt.Sprint(err); got != `"a"="0"` || !strings.HasPrefix(text, "line 2: ") || !strings.Contains(text, cause) {
			t.Errorf("%q: read %s, %v; want an error with %q", line, got, err, cause)
		}
	}
}

func TestDamagedUTF16IsNotTakenForKcatsBytes(t *testing.T) {
	start, end, _ := strings.Cut(envelope(`"key":"a","payload":"?"`), "?")
	file := inUTF16(binary.LittleEndian, "\ufeff"+start) + "\x00\xd8" + inUTF16(binary.LittleEndian, end)
	if got, err := readAll(strings.NewReader(file)); !errors.Is(err, errNotUTF8) {
		t.Errorf("read %s, %v", got, err)
	}
}

func TestMetadataReadsBack(t *testing.T) {
	want := log.Record{
		Key: []byte("a"), Value: []byte("1"), Time: time.UnixMilli(1700000000123).UTC(),
		Headers: []log.Header{{Key: "\xff", Value: []byte("\xfe")}, {Key: ""}, {Key: "", Value: []byte{}}},
	}
	line := Entry{Row: table.Row[[]byte]{Key: "a", Value: want.Value, Time: want.Time, Headers: want.Headers}}.AppendWithMetadata(nil)
	if got, err := NewReader(strings.NewReader(string(line))).Next(); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%s read as %+v, %v", line, got, err)
	}
	for _, bad := range []string{`"time":5`, `"time":"noon"`, `"headers":{"a":"1"}`, `"headers":["a","1"]`, `"headers":[{"key":"a"}]`} {
		if got, err := readAll(strings.NewReader(`{"key":"a","value":"1",` + bad + `}`)); !strings.Contains(fmt.Sprint(err), "not like") {
			t.Errorf("%s: read %s, %v", bad, got, err)
		}
	}
}
