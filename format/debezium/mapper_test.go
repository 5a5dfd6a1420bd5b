package debezium_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/tabled/tabled/format/debezium"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

const (
	none  = "<nil>" // a nil key or value
	id1   = `{"id":1}`
	toast = "__debezium_unavailable_value"
)

func record(key, value string) log.Record {
	var r log.Record
	if key != none {
		r.Key = []byte(key)
	}
	if value != none {
		r.Value = []byte(value)
	}
	return r
}

func event(op, before, after string) string {
	return fmt.Sprintf(`{"before":%s,"after":%s,"source":{"version":"3.7.1.Final","connector":"postgresql","name":"shop",`+
		`"ts_ms":1700000000000,"snapshot":"false","db":"shop","schema":"public","table":"t","txId":7,"lsn":24000000},`+
		`"transaction":null,"op":%q,"ts_ms":1700000000001}`, before, after, op)
}

func from(connector, op, before, after string) string {
	return strings.Replace(event(op, before, after), "postgresql", connector, 1)
}

var largeText = envelopeOf(structOf(idField,
	`"type":"string","field":"v","parameters":{"__debezium.source.column.type":"NVARCHAR","__debezium.source.column.length":"2147483647"}`))

func insert(row string) string { return event("c", "null", row) }

func wrap(schema, payload string) string {
	return `{"schema":` + schema + `,"payload":` + payload + `}`
}

// structOf takes each field's schema without its braces.
func structOf(fields ...string) string {
	return `"type":"struct","fields":[{` + strings.Join(fields, "},{") + `}]`
}

func envelopeOf(row string) string {
	return "{" + structOf(row+`,"field":"before"`, row+`,"field":"after"`, `"type":"string","field":"op"`) + "}"
}

const (
	idField = `"type":"int32","field":"id"`
	decimal = `"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}`
	date    = `"type":"int32","name":"io.debezium.time.Date"`
)

// outcome describes what a record does to the table.
func outcome(m table.Mapping, r log.Record) string {
	row, err := m.Map(context.Background(), r)
	switch {
	case errors.Is(err, log.ErrUnavailable):
		return "retry"
	case err != nil:
		return "stop: " + err.Error()
	case row.Control:
		return "control"
	case row.Key == nil:
		return "skip"
	case row.Err != nil:
		return fmt.Sprintf("%s error: %v", row.Key, row.Err)
	case row.Value == nil:
		return fmt.Sprintf("%s deleted", row.Key)
	}
	return fmt.Sprintf("%s = %s", row.Key, row.Value)
}

// matches reports whether got is want, where one … stands for anything up to a
// phrase of an error.
func matches(got, want string) bool {
	if start, phrase, ok := strings.Cut(want, "…"); ok {
		return strings.HasPrefix(got, start) && strings.Contains(got, phrase)
	}
	return got == want
}

// spelled is the placeholder as an array with one element for each byte.
func spelled(format string) string {
	var items []string
	for _, b := range []byte(toast) {
		items = append(items, fmt.Sprintf(format, b))
	}
	return "[" + strings.Join(items, ",") + "]"
}

// marked decodes parts that start with a zero byte, as a registry would.
type marked struct{}

func (marked) Key(_ context.Context, r log.Record) ([]byte, bool, error)   { return unmark(r.Key) }
func (marked) Value(_ context.Context, r log.Record) ([]byte, bool, error) { return unmark(r.Value) }

func unmark(data []byte) ([]byte, bool, error) {
	switch text, ok := strings.CutPrefix(string(data), "\x00"); text {
	case "down":
		return nil, false, log.ErrUnavailable
	case "torn":
		return nil, false, errors.New("torn record")
	default:
		return []byte(text), ok, nil
	}
}

var (
	plain    = debezium.Options{}
	byID     = debezium.Options{KeyColumns: []string{"id"}}
	withAvro = debezium.Options{Registry: marked{}}
)

var cases = []struct {
	name             string
	opts             debezium.Options
	key, value, want string
}{
	{"insert", plain, id1, insert(`{"z":9007199254740993,"id":1,"a":1.10}`), `1 = {"z":9007199254740993,"id":1,"a":1.10}`},
	{"snapshot", plain, id1, event("r", "null", id1), `1 = {"id":1}`},
	{"update", plain, id1, event("u", `{"id":1,"v":1}`, `{"id":1,"v":2}`), `1 = {"id":1,"v":2}`},
	{"delete", plain, id1, event("d", id1, "null"), "1 deleted"},
	{"tombstone", plain, id1, none, "1 deleted"},
	{"indented", plain, " {\n \"id\": 1\n}\n", "{\n \"op\": \"c\",\n \"after\": {\n \"id\": 1\n }\n}\n", `1 = {"id":1}`},
	{"delete without source", plain, id1, `{"op":"d","after":null}`, "1 deleted"},
	{"envelope with more members", plain, id1, `{"op":"c","after":{"id":1},"site":"eu"}`, `1 = {"id":1}`},
	{"envelope with more members and a text key", plain, "1", `{"site":"eu",` + insert(id1)[1:], `1 = {"id":1}`},
	{"truncate", plain, none, event("t", "null", "null"), "stop: …truncated"},
	{"truncate with a schema", byID, none, wrap(envelopeOf(structOf(idField)), event("t", "null", "null")), "stop: …truncated"},
	{"message", plain, `{"prefix":"p"}`, `{"op":"m","source":{"connector":"postgresql"},"message":{}}`, "control"},
	{"no primary key", plain, none, insert(id1), "skip"},

	{"unwrapped", plain, id1, `{"id":1,"v":null}`, `1 = {"id":1,"v":null}`},
	{"unwrapped delete", plain, id1, "null", "1 deleted"},
	{"unwrapped delete with a schema", plain, id1, wrap("{"+structOf(idField)+"}", "null"), "1 deleted"},
	{"unwrapped delete with a null schema", plain, id1, wrap("null", "null"), "1 deleted"},
	{"rewritten row", plain, id1, `{"id":1,"__deleted":"false","__op":"u"}`, `1 = {"id":1,"__op":"u"}`},
	{"rewritten delete", plain, id1, `{"id":1,"v":"` + toast + `","__deleted":"true"}`, "1 deleted"},
	{"rewritten delete as a boolean", plain, id1, `{"__deleted":true}`, "1 deleted"},
	{"rewritten delete by op", plain, id1, `{"id":1,"__op":"d"}`, "1 deleted"},
	{"routed", plain, `{"id":1,"__dbz__physicalTableIdentifier":"s.t"}`, id1, `1,s.t = {"id":1}`},

	{"columns op and after", plain, id1, `{"id":1,"op":"d","after":null}`, `1 = {"id":1,"op":"d","after":null}`},
	{"columns op and after under a text key", plain, "1", `{"id":1,"op":"t","after":null}`, `1 = {"id":1,"op":"t","after":null}`},
	{"key column op", plain, `{"op":"d"}`, `{"op":"d","after":null}`, `d = {"op":"d","after":null}`},
	{"key column op in an envelope", plain, `{"op":"c"}`, insert(`{"op":"c"}`), `c = {"op":"c"}`},
	{"columns schema and payload", plain, `{"schema":"a"}`, `{"schema":"a","payload":"b"}`, `a = {"schema":"a","payload":"b"}`},
	{"key columns schema and payload", plain, `{"schema":"a","payload":"b"}`, none, "a,b deleted"},
	{"a null column schema", plain, `{"payload":7}`, `{"schema":null,"payload":7}`, `7 = {"schema":null,"payload":7}`},
	{"such columns in an envelope", plain, id1, insert(`{"id":1,"op":"d","after":null,"__deleted":"true"}`), `1 = {"id":1,"op":"d","after":null,"__deleted":"true"}`},
	{"a table of events", withAvro, "\x00" + id1, "\x00" + `{"id":1,"op":"d","before":{"id":2},"source":{"connector":"x"}}`, `1 = {"id":1,"op":"d","before":{"id":2},"source":{"connector":"x"}}`},

	{"text key", plain, "a b", insert(`{"id":"a b"}`), `a b = {"id":"a b"}`},
	{"text key that starts like JSON", plain, "{a}", none, "{a} deleted"},
	{"empty key", plain, `{"id":""}`, `{"id":""}`, ` = {"id":""}`},
	{"extracted key in JSON", plain, `"a\u003cb"`, `{"id":"a<b"}`, `a<b = {"id":"a<b"}`},
	{"extracted key with a schema", plain, wrap("{"+date+"}", "19724"), `{"id":19724}`, `2024-01-02 = {"id":19724}`},
	{"struct as text", plain, "Struct{id=1}", id1, `1 = {"id":1}`},
	{"raw key", debezium.Options{RawKeys: true}, `"a"`, none, `"a" deleted`},
	{"composite key", plain, `{"ord":"A,1","line":2}`, none, "A~,1,2 deleted"},
	{"decimal key", plain, wrap("{"+structOf(decimal+`,"field":"id"`)+"}", `{"id":"EGg="}`), none, "42.00 deleted"},
	{"bad decimal key", plain, wrap("{"+structOf(decimal+`,"field":"id"`)+"}", `{"id":"?"}`), none, "stop: …schema"},
	{"null key with a schema", plain, wrap("null", "null"), insert(id1), "skip"},

	{"key columns", byID, none, insert(id1), `1 = {"id":1}`},
	{"key columns of a delete", byID, none, event("d", id1, "null"), "1 deleted"},
	{"key columns of a rewritten delete", byID, none, `{"id":1,"__deleted":"true"}`, "1 deleted"},
	{"key columns in their own order", debezium.Options{KeyColumns: []string{"b.c", "a"}}, none, `{"a":1,"b.c":"x"}`, `x,1 = {"a":1,"b.c":"x"}`},
	{"key columns with a schema", byID, none, wrap(envelopeOf(structOf(date+`,"field":"id"`)), event("d", id1, "null")), "1970-01-02 deleted"},
	{"key columns yield to a key", byID, `{"k":2}`, insert(id1), `2 = {"id":1}`},
	{"key columns and a tombstone", byID, none, none, "skip"},
	{"key column changed", byID, none, event("u", id1, `{"id":2}`), "stop: …changed a key column"},
	{"key column missing", byID, none, insert(`{"ID":1}`), `stop: …key column "id"`},
	{"key column not logged", byID, none, event("d", `{"id":null}`, "null"), "stop: …REPLICA IDENTITY"},
	{"delete without a row", byID, none, "null", "stop: …neither a key"},
	{"key columns of other data", byID, none, "hello", "stop: …not JSON"},

	{"toast", plain, id1, insert(`{"id":1,"bio":"` + toast + `"}`), `1 error: debezium: column "bio"…REPLICA IDENTITY`},
	{"toast in bytea", plain, id1, `{"id":1,"b":"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="}`, "1 error: …TOAST"},
	{"toast in hex", plain, id1, fmt.Sprintf(`{"id":1,"b":"%x"}`, toast), "1 error: …TOAST"},
	{"toast in text[]", plain, id1, `{"id":1,"a":["` + toast + `"]}`, "1 error: …TOAST"},
	{"toast in uuid[]", plain, id1, `{"id":1,"a":["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]}`, "1 error: …TOAST"},
	{"toast in int[]", plain, id1, `{"id":1,"a":` + spelled("%d") + `}`, "1 error: …TOAST"},
	{"toast in float[]", plain, id1, `{"id":1,"a":` + spelled("%d.0") + `}`, "1 error: …TOAST"},
	{"toast in time[]", plain, id1, `{"id":1,"a":` + spelled(`"00:00:00.%06d"`) + `}`, "1 error: …TOAST"},
	{"toast in a map", plain, id1, `{"id":1,"h":{"` + toast + `":"` + toast + `"}}`, "1 error: …TOAST"},
	{"toast in hstore", plain, id1, `{"id":1,"h":"{\"` + toast + `\":\"` + toast + `\"}"}`, "1 error: …TOAST"},
	{"toast mentioned", plain, id1, `{"id":1,"a":"a ` + toast + `","b":["` + toast + `",""]}`, `1 = {"id":1,"a":"a ` + toast + `","b":["` + toast + `",""]}`},
	{"toast's length", plain, id1, `{"id":1,"a":[` + strings.Repeat("95,", 27) + `95]}`, `1 = {"id":1,"a":[` + strings.Repeat("95,", 27) + `95]}`},
	{"toast in the old row", plain, id1, event("u", `{"id":1,"v":"`+toast+`"}`, `{"id":1,"v":""}`), `1 = {"id":1,"v":""}`},
	{"own placeholder", debezium.Options{Placeholder: "gone"}, id1, `{"id":1,"v":"gone"}`, "1 error: …TOAST"},
	{"own placeholder in hex", debezium.Options{Placeholder: "hex:ff01"}, id1, `{"id":1,"v":[-1,1]}`, "1 error: …TOAST"},
	{"own placeholder's length", debezium.Options{Placeholder: "gone"}, id1, `{"id":1,"v":[1,2,3,4]}`, `1 = {"id":1,"v":[1,2,3,4]}`},

	{"text", plain, id1, "hello", "1 error: …not JSON"},
	{"torn event", plain, id1, insert(id1)[:40], "1 error: …not JSON"},
	{"array", plain, id1, "[1]", "1 error: …not a JSON object"},
	{"empty object", plain, id1, "{}", "1 error: …match its key"},
	{"empty row", plain, id1, insert("{}"), "1 error: …no columns"},
	{"insert of nothing", plain, id1, insert("null"), "1 error: …holds none"},
	{"unknown op", plain, id1, event("x", "null", id1), "1 error: …its op"},
	{"envelope without op", plain, "1", `{"before":null,"after":{"id":1}}`, "1 error: …its op"},
	{"another tool's event", plain, "1", `{"table":"t","type":"insert","data":{"id":1}}`, "1 error: …match its key"},
	{"CloudEvents", plain, id1, `{"id":"name:shop;lsn:1","specversion":"1.0","data":{"after":{"id":1}}}`, "1 error: …match its key"},
	{"row without its key", debezium.Options{Unwrapped: true}, id1, `{"op":"d","after":null}`, `1 = {"op":"d","after":null}`},

	{"heartbeat", plain, `{"serverName":"shop"}`, `{"ts_ms":1}`, "control"},
	{"heartbeat among unwrapped rows", debezium.Options{Unwrapped: true}, "Struct{serverName=shop}", wrap("{"+structOf(idField)+"}", `{"ts_ms":1}`), "control"},
	{"heartbeat with key columns", byID, none, `{"ts_ms":1}`, "control"},
	{"a table of times", plain, `{"ts_ms":1}`, `{"ts_ms":1}`, `1 = {"ts_ms":1}`},
	{"resolved timestamp", plain, none, `{"resolved":"1700000000.0"}`, "control"},
	{"transaction", plain, `{"id":"571:53"}`, `{"status":"BEGIN","id":"571:53","event_count":null,"data_collections":null,"ts_ms":1}`, "control"},
	{"a column status", plain, id1, `{"status":"END","id":1}`, `1 = {"status":"END","id":1}`},
	{"schema change", plain, `{"databaseName":"shop"}`, `{"source":{"connector":"mysql"},"databaseName":"shop","ddl":"ALTER TABLE t","tableChanges":[]}`, "control"},
	{"schema change that truncates", plain, `{"databaseName":"shop"}`, `{"source":{},"databaseName":"shop","ddl":"truncate table t"}`, "stop: …truncated"},
	{"a column ddl", plain, id1, `{"id":1,"ddl":"x","source":"web"}`, `1 = {"id":1,"ddl":"x","source":"web"}`},
	{"watermark", plain, wrap(`{"type":"struct"}`, "{}"), `{"source":{"connector":"TiCDC"},"op":"m","ts_ms":1,"transaction":null}`, "control"},
	{"snapshot window", plain, `{"id":"7f-open"}`, insert(`{"id":"7f-open","type":"snapshot-window-open"}`), "control"},

	{"empty value", plain, id1, "", "1 deleted"},
	{"blank value", plain, id1, " \r\n", "1 deleted"},
	{"null as text", plain, id1, `"null"`, "1 deleted"},
	{"null in capitals", plain, id1, "NULL", "1 deleted"},
	{"null payload", plain, id1, `{"payload":null}`, "1 deleted"},
	{"no after and no op", plain, id1, `{"after":null}`, "1 deleted"},
	{"null from a registry", withAvro, id1, "\x00null", "1 deleted"},

	{"delete with a null key", plain, `{"code":null}`, event("d", id1, "null"), `stop: …"code", so the event`},
	{"tombstone with a null part", plain, `{"id":1,"site":null}`, none, "stop: …REPLICA IDENTITY"},
	{"tombstone of an empty struct", plain, "Struct{}", none, "stop: …null column"},
	{"rows with a null part", debezium.Options{NullKeys: true}, `{"id":1,"site":null}`, none, "1,~null deleted"},
	{"struct of several fields", plain, "Struct{ord=A,1,line=2}", none, "A~,1,2 deleted"},
	{"key in the columns' order", debezium.Options{KeyColumns: []string{"a", "b"}}, `{"b":2,"a":1}`, none, "1,2 deleted"},
	{"key with its scale", plain, `{"ID":{"scale":0,"value":"Kg=="}}`, `{"ID":{"scale":0,"value":"Kg=="}}`, `42 = {"ID":{"scale":0,"value":"Kg=="}}`},

	{"document", plain, `{"id":"{\"$oid\": \"65a1\"}"}`, from("mongodb", "c", "null", `"{\"_id\": {\"$oid\": \"65a1\"},\"at\": [{\"$date\": 0}]}"`),
		`65a1 = {"_id":"65a1","at":["1970-01-01T00:00:00Z"]}`},
	{"document under a text", plain, `{"id":"\"ann\""}`, `{"_id":"ann"}`, `ann = {"_id":"ann"}`},
	{"document under a document", plain, `{"id":"{\"a\": {\"$numberLong\": \"1\"}}"}`, none, `{"a":1} deleted`},
	{"document's changes alone", plain, id1, from("mongodb", "u", "null", "null"), "1 error: …change_streams_update_full"},
	{"cells", plain, id1, from("cassandra", "i", "null", `{"id":{"value":1,"deletion_ts":null,"set":true},"v":null}`), `1 = {"id":1,"v":null}`},
	{"cell set to null", plain, id1, from("yugabytedb", "u", "null", `{"id":{"value":1,"set":true},"v":{"value":null,"set":true}}`), `1 = {"id":1,"v":null}`},
	{"cell not set", plain, id1, from("yugabytedb", "u", "null", `{"id":{"value":1,"set":true},"v":{"value":null,"set":false}}`), "1 error: …full row images"},
	{"ScyllaDB's cells", plain, id1, from("scylla", "u", "null", `{"id":1,"a":{"value":2},"b":null}`), `1 error: …column "b"`},
	{"update of some columns", plain, id1, from("mysql", "u", `{"id":1,"v":1}`, id1), "1 error: …binlog_row_image"},
	{"Oracle's LOB", plain, id1, from("oracle", "u", "null", `{"id":1,"v":"`+toast+`"}`), "1 error: …lob.enabled"},
	{"SQL Server's placeholder", plain, id1, from("sqlserver", "u", "null", `{"id":1,"v":"`+toast+`"}`), "1 error: …value: add ReselectColumns"},
	{"SQL Server's null", plain, id1, wrap(largeText, from("sqlserver", "u", `{"id":1,"v":null}`, `{"id":1,"v":null}`)), "1 error: …partial"},
	{"SQL Server's change to null", plain, id1, wrap(largeText, from("sqlserver", "u", `{"id":1,"v":"a"}`, `{"id":1,"v":null}`)), `1 = {"id":1,"v":null}`},

	{"KeyValue, separated", plain, "eyJpZCI6MX0=", insert(id1), `1 = {"id":1}`},
	{"KeyValue, inline", withAvro, none, "\x00\x00\x00\x08" + id1 + "\x00\x00\x00\x08" + id1, `1 = {"id":1}`},
	{"KeyValue with no value", plain, none, "\x00\x00\x00\x08" + id1 + "\xff\xff\xff\xff", "1 deleted"},
	{"another registry's framing", plain, "1", "\xc3\x01fingerprint", "1 error: …single-object"},

	{"registry", withAvro, "\x00" + id1, "\x00" + insert(id1), `1 = {"id":1}`},
	{"registry for values only", withAvro, "1", "\x00" + id1, `1 = {"id":1}`},
	{"registry and JSON", withAvro, id1, insert(id1), `1 = {"id":1}`},
	{"registry down for a key", withAvro, "\x00down", none, "retry"},
	{"registry down for a value", withAvro, id1, "\x00down", "retry"},
	{"registry down without a key", withAvro, none, "\x00down", "retry"},
	{"registry refuses a value", withAvro, id1, "\x00torn", "1 error: …torn"},
	{"registry refuses a key", withAvro, "\x00torn", none, "stop: …torn"},
	{"no registry for a key", plain, "\x00\x00\x00\x00\x01\x02", none, "stop: …registry's URL"},
	{"no registry for a value", plain, "1", "\x00\x00\x00\x00\x01\x02", "1 error: …registry's URL"},
}

func TestCases(t *testing.T) {
	for _, c := range cases {
		m := debezium.Mapping(c.opts)
		for range 2 { // the second finds its schemas in the cache
			if got := outcome(m, record(c.key, c.value)); !matches(got, c.want) {
				t.Errorf("%s:\n got %s\nwant %s", c.name, got, c.want)
			}
		}
	}
}

func TestTypes(t *testing.T) {
	m := debezium.Mapping(plain)
	for _, c := range []struct{ schema, value, want string }{
		{decimal, `"AeJA"`, "1234.56"},
		{decimal, `1234.50`, "1234.50"},
		{decimal + `,"default":"AQ=="`, "null", "null"},
		{`"type":"string","default":"basic"`, "null", "null"},
		{`"type":"struct","name":"io.debezium.data.VariableScaleDecimal"`, `{"scale":3,"value":"8Q=="}`, "-0.015"},
		{date, "19724", `"2024-01-02"`},
		{`"type":"int32","name":"date"`, "19724", "19724"},
		{`"type":"int64","name":"io.debezium.time.MicroTime"`, "3723000001", `"01:02:03.000001"`},
		{`"type":"int64","name":"io.debezium.time.MicroDuration"`, "90000000000", `"1 day 01:00:00"`},
		{`"type":"double","name":"io.debezium.time.MicroDuration"`, "9.0E10", `"1 day 01:00:00"`},
		{`"type":"string","name":"io.debezium.data.Json"`, `"{\"payload\": [1, 2]}"`, `{"payload":[1,2]}`},
		{`"type":"bytes"`, `"AP8Q"`, `"AP8Q"`},
		{`"type":"double"`, `"NaN"`, `"NaN"`},
		{`"type":"array","items":{` + decimal + `}`, `["AQ==",null]`, "[0.01,null]"},
		{`"type":"array","items":{` + decimal + `}`, `[]`, "[]"},
		{structOf(date + `,"field":"d"`), `{"x":1,"d":1}`, `{"x":1,"d":"1970-01-02"}`},
		{`"type":"map","keys":{"type":"string"},"values":{` + date + `}`, `{"a":1}`, `{"a":"1970-01-02"}`},
		{`"type":"map","keys":{` + date + `},"values":{"type":"int32"}`, `[[1,1]]`, `[["1970-01-02",1]]`},
		{`"type":"string","default":{"a":1,"payload":2}`, `"x"`, `"x"`},
		{date, `"today"`, ""},
		{date, `1.5`, ""},
		{decimal, `"?"`, ""},
		{`"type":"bytes","name":"org.apache.kafka.connect.data.Decimal"`, `"AQ=="`, ""},
		{`"type":"string","name":"io.debezium.data.Json"`, `"` + toast + `"`, ""},
		{`"type":"array","items":{` + date + `}`, `{"a":1}`, ""},
	} {
		schema, row := structOf(idField, c.schema+`,"field":"v"`), `{"id":1,"v":`+c.value+`}`
		want := `1 = {"id":1,"v":` + c.want + `}`
		if c.want == "" {
			want = `1 error: …column "v"`
		}
		for _, value := range []string{
			wrap(envelopeOf(schema), insert(row)),
			wrap(envelopeOf(schema), insert(row)),
			wrap("{"+schema+"}", row),
			`{ "payload": ` + row + `, "schema": {` + schema + "} }\n",
		} {
			if got := outcome(m, record(id1, value)); !matches(got, want) {
				t.Errorf("%s:\n got %s\nwant %s", value, got, want)
			}
		}
	}
}

func TestOptionsChangeTheVersion(t *testing.T) {
	seen := map[string]bool{}
	for _, opts := range []debezium.Options{plain, byID, withAvro, {Placeholder: "x"}, {RawKeys: true}, {Unwrapped: true}, {NullKeys: true}} {
		version := debezium.Mapping(opts).Version
		if seen[version] {
			t.Errorf("%+v repeats the version %s", opts, version)
		}
		seen[version] = true
	}
}

func FuzzMap(f *testing.F) {
	for _, c := range cases {
		f.Add(c.key, c.value)
	}
	f.Add(id1, wrap("{"+strings.Repeat(`"type":"array","items":{`, 50)+strings.Repeat("}", 51), "[[[1]]]"))
	f.Add(id1, wrap(envelopeOf(structOf(decimal+`,"field":"n"`, date+`,"field":"d"`)), insert(`{"n":"AQ==","d":1}`)))
	mappings := []table.Mapping{debezium.Mapping(plain), debezium.Mapping(byID), debezium.Mapping(withAvro)}
	f.Fuzz(func(t *testing.T, key, value string) {
		r := record(key, value)
		for _, m := range mappings {
			if row, _ := m.Map(t.Context(), r); row.Value != nil && (!json.Valid(row.Value) || !strings.HasPrefix(string(row.Value), `{"`)) {
				t.Errorf("the row %q is no JSON object with columns", row.Value)
			}
		}
		if cached, fresh := outcome(mappings[0], r), outcome(debezium.Mapping(plain), r); cached != fresh {
			t.Errorf("with cached schemas %s, without %s", cached, fresh)
		}
	})
}

// BenchmarkMap sets the mapping beside the least that encoding/json would do for
// the same job, which converts no types.
func BenchmarkMap(b *testing.B) {
	fields := []string{idField, decimal + `,"field":"total"`, date + `,"field":"day"`}
	for i := range 12 {
		fields = append(fields, fmt.Sprintf(`"type":"string","optional":true,"field":"column%d"`, i))
	}
	value := insert(`{"id":1,"total":"AeJA","day":19724,"column0":"Ann Example","column1":"ann@example.com"}`)
	for _, c := range []struct {
		name string
		r    log.Record
	}{
		{"noschema", record(id1, value)},
		{"withschema", record(wrap("{"+structOf(idField)+"}", id1), wrap(envelopeOf(structOf(fields...)), value))},
	} {
		b.Run(c.name+"/mapping", func(b *testing.B) {
			m := debezium.Mapping(plain)
			for b.Loop() {
				if row, err := m.Map(b.Context(), c.r); err != nil || row.Value == nil {
					b.Fatal(row.Err, err)
				}
			}
		})
		b.Run(c.name+"/encoding-json", func(b *testing.B) {
			type payload struct {
				ID, After json.RawMessage
				Op        string
			}
			for b.Loop() {
				var key, value struct {
					payload
					Payload payload
				}
				if err := errors.Join(json.Unmarshal(c.r.Key, &key), json.Unmarshal(c.r.Value, &value)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
