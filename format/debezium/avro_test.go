package debezium_test

import (
	"encoding/binary"
	"math"
	"strings"
	"testing"

	"github.com/hamba/avro/v2"
	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/tabled/tabled/format/debezium"
	"github.com/tabled/tabled/format/registry"
)

// avroRegistry serves the schemas, and returns options that read by them, and
// for each a function from Avro's JSON form to the wire format.
func avroRegistry(t *testing.T, schemas ...string) (debezium.Options, []func(string) string) {
	t.Helper()
	server := srfake.New()
	t.Cleanup(server.Close)
	var encoders []func(string) string
	for i, text := range schemas {
		id, _, err := server.RegisterSchema(string(rune('a'+i)), sr.Schema{Schema: text})
		must(t, err)
		schema, err := avro.ParseWithCache(text, "", &avro.SchemaCache{})
		must(t, err)
		encoders = append(encoders, func(datum string) string {
			if datum == "" {
				return none
			}
			return string(appendAvro(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)), schema, gjson.Parse(datum)))
		})
	}
	decoder, err := registry.Open(registry.Config{URL: server.URL()})
	must(t, err)
	t.Cleanup(func() { must(t, decoder.Close()) })
	return debezium.Options{Registry: decoder}, encoders
}

func appendAvro(dst []byte, schema avro.Schema, v gjson.Result) []byte {
	switch s := schema.(type) {
	case *avro.RefSchema:
		return appendAvro(dst, s.Schema(), v)
	case *avro.RecordSchema:
		for _, field := range s.Fields() {
			dst = appendAvro(dst, field.Type(), v.Get(field.Name()))
		}
	case *avro.UnionSchema: // of null and one other type
		for i, branch := range s.Types() {
			if (branch.Type() == avro.Null) == (v.Type == gjson.Null) {
				return appendAvro(binary.AppendVarint(dst, int64(i)), branch, v.Get("*"))
			}
		}
	case *avro.ArraySchema:
		for _, item := range v.Array() {
			dst = appendAvro(binary.AppendVarint(dst, 1), s.Items(), item)
		}
		return append(dst, 0)
	}
	switch schema.Type() {
	case avro.Int, avro.Long:
		return binary.AppendVarint(dst, v.Int())
	case avro.Double:
		return binary.LittleEndian.AppendUint64(dst, math.Float64bits(v.Float()))
	case avro.String, avro.Bytes: // the tests' bytes are ASCII
		return append(binary.AppendVarint(dst, int64(len(v.Str))), v.Str...)
	default:
		return dst
	}
}

func TestAvroSample(t *testing.T) {
	lines := sampleLines(t, "debezium-postgres-avro.txt")
	opts, encode := avroRegistry(t, strings.Split(lines[0], "^")...)
	var records topic
	for _, line := range lines[1:] {
		key, value, _ := strings.Cut(line, "^")
		records[0] = append(records[0], record(encode[0](key), encode[1](value)))
	}
	want := result{rows: map[string]string{
		"2": `{"order_id":2,"order_date":1558430840001,"customer_name":"Alice","price":null,"product_id":2,"order_status":1}`,
		"3": `{"order_id":3,"order_date":1558430840002,"customer_name":"Alice","price":null,"product_id":2,"order_status":1}`,
	}}
	fold(t, records, opts).check(t, want)
	fold(t, topic{records[0][:len(records[0])-1]}, opts).check(t, want) // with tombstones off
	fold(t, records, plain).check(t, result{stopped: "…registry's URL"})
}

// The schemas have the shape that Confluent's AvroConverter gives them.
func TestAvroGivesTheRowThatJSONDoes(t *testing.T) {
	const (
		avroDecimal = `{"type":"bytes","scale":2,"precision":10,"logicalType":"decimal",` +
			`"connect.name":"org.apache.kafka.connect.data.Decimal","connect.parameters":{"scale":"2"}}`
		avroKey = `{"type":"record","name":"Key","fields":[{"name":"id","type":"int"},{"name":"n","type":` + avroDecimal + `}]}`
		avroRow = `{"type":"record","name":"Value","fields":[{"name":"id","type":"int"},{"name":"n","type":` + avroDecimal + `},
			{"name":"nv","type":{"type":"record","name":"VariableScaleDecimal","namespace":"io.debezium.data",
				"fields":[{"name":"scale","type":"int"},{"name":"value","type":"bytes"}],
				"connect.name":"io.debezium.data.VariableScaleDecimal"}},
			{"name":"ts","type":{"type":"long","logicalType":"timestamp-millis","connect.name":"org.apache.kafka.connect.data.Timestamp"}},
			{"name":"days","type":{"type":"array","items":{"type":"int","connect.name":"io.debezium.time.Date"}}},
			{"name":"after","type":{"type":"string","connect.name":"io.debezium.data.Json"}},
			{"name":"op","type":[{"type":"string","connect.default":"d"},"null"],"default":"d"},
			{"name":"f","type":"double"},{"name":"b","type":"bytes"}]}`
		avroEnvelope = `{"type":"record","name":"Envelope","fields":[{"name":"before","type":["null",` + avroRow + `]},
			{"name":"after","type":["null","Value"]},{"name":"op","type":"string"}]}`

		same  = `"ts":1500,"days":[1],"after":"{\"a\": 1}","op":null,"f":"NaN"`
		datum = `{"id":1,"n":"A","nv":{"scale":1,"value":"A"},` + same + `,"b":"AB"}`
		row   = `{"id":1,"n":"QQ==","nv":{"scale":1,"value":"QQ=="},` + same + `,"b":"QUI="}`
		want  = `1,0.65 = {"id":1,"n":0.65,"nv":6.5,"ts":"1970-01-01T00:00:01.5","days":["1970-01-02"],"after":{"a":1},"op":null,"f":"NaN","b":"QUI="}`
	)
	jsonKey := wrap("{"+structOf(idField, decimal+`,"field":"n"`)+"}", `{"id":1,"n":"QQ=="}`)
	jsonRow := structOf(idField, decimal+`,"field":"n"`,
		`"type":"struct","name":"io.debezium.data.VariableScaleDecimal","field":"nv"`,
		`"type":"int64","name":"org.apache.kafka.connect.data.Timestamp","field":"ts"`,
		`"type":"array","items":{`+date+`},"field":"days"`,
		`"type":"string","name":"io.debezium.data.Json","field":"after"`,
		`"type":"string","default":"d","field":"op"`)
	opts, encode := avroRegistry(t, avroKey, avroEnvelope, avroRow)
	m := debezium.Mapping(opts)
	for _, key := range []string{jsonKey, encode[0](`{"id":1,"n":"A"}`)} {
		for value, want := range map[string]string{
			wrap(envelopeOf(jsonRow), insert(row)):                  want,
			wrap("{"+jsonRow+"}", row):                              want,
			encode[1](`{"after":{"Value":` + datum + `},"op":"c"}`): want,
			encode[2](datum):                                        want,

			encode[1](`{"before":{"Value":` + datum + `},"op":"d"}`):  "1,0.65 deleted",
			encode[2](strings.Replace(datum, "AB", toast, 1)):         `1,0.65 error: …column "b"`,
			encode[2](strings.Replace(datum, `{\"a\": 1}`, toast, 1)): `1,0.65 error: …column "after"`,
			encode[2](datum)[:9]:       "1,0.65 error: …",
			"\x00\x00\x00\x01\x00\x02": "retry", // an ID that is not registered
		} {
			if got := outcome(m, record(key, value)); !matches(got, want) {
				t.Errorf("%q:\n got %s\nwant %s", value, got, want)
			}
		}
	}
	if got := outcome(m, record(none, encode[1](`{"op":"t"}`))); !matches(got, "stop: …truncated") {
		t.Errorf("a truncation gives %s", got)
	}
}
