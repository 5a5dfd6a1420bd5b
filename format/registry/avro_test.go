package registry_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/hamba/avro/v2"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/tabled/tabled/format/registry"
	"github.com/tabled/tabled/log"
)

const everyAvroType = `{"type":"record","name":"Row","fields":[
	{"name":"z","type":"long"}, {"name":"i","type":"int"}, {"name":"b","type":"boolean"},
	{"name":"f","type":"float"}, {"name":"d","type":"double"}, {"name":"s","type":"string"},
	{"name":"raw","type":"bytes"}, {"name":"two","type":{"type":"fixed","name":"Two","size":2}},
	{"name":"e","type":{"type":"enum","name":"E","symbols":["A","B"]}},
	{"name":"list","type":{"type":"array","items":"E"}}, {"name":"m","type":{"type":"map","values":"int"}},
	{"name":"some","type":["null","string"]}, {"name":"next","type":["null","Row"]}]}`

func everyAvroValue() string {
	return string(must(avro.Marshal(avro.MustParse(everyAvroType), map[string]any{
		"z": int64(9007199254740993), "i": -7, "b": true, "f": float32(0.1), "d": 1e300, "s": "a\"\\\n\x01<é",
		"raw": []byte{0xff, 0}, "two": [2]byte{1, 2}, "e": "B", "list": []string{"A", "B"},
		"m": map[string]int{"y": 2, "x": 1, "w": 0}, "some": "yes", "next": nil,
	})))
}

func TestAvroReadsWhatALibraryWrote(t *testing.T) {
	d, body := decoderOf(t, sr.TypeAvro, everyAvroType), everyAvroValue()
	wantValue(t, d, framed(1, body), `{"z":9007199254740993,"i":-7,"b":true,"f":0.1,"d":1e+300,"s":"a\"\\\n\u0001<é",`+
		`"raw":"/wA=","two":"AQI=","e":"B","list":["A","B"],"m":{"w":0,"x":1,"y":2},"some":"yes","next":null}`)
	for size := range len(body) {
		wantFault(t, d, framed(1, body[:size]), "ends too soon")
	}
	wantFault(t, d, framed(1, body+"\x00"), "left over")
}

func TestAvroTypes(t *testing.T) {
	const instant = 1_700_000_000
	for _, c := range []struct{ name, schema, body, want string }{
		{"text alone", `"string"`, text("abc"), `"abc"`},
		{"bytes alone have no length", `"bytes"`, "abc", `"YWJj"`},
		{"not a number", `"float"`, "\x00\x00\xc0\x7f", `"NaN"`},
		{"blocks with sizes", `{"type":"array","items":"int"}`, long(-2) + long(2) + long(1) + long(2) + long(1) + long(3) + long(0), `[1,2,3]`},
		{"repeated map key", `{"type":"map","values":"int"}`, long(2) + text("a") + long(1) + text("a") + long(2) + long(0), `{"a":2}`},
		{"empty map", `{"type":"map","values":"int"}`, long(0), `{}`},
		{"nulls", `{"type":"array","items":"null"}`, long(2) + long(0), `[null,null]`},
		{"date", `{"type":"int","logicalType":"date"}`, long(19000), `"2022-01-08"`},
		{"time", `{"type":"long","logicalType":"time-micros"}`, long(3_600_000_001), `"01:00:00.000001"`},
		{"instant", `{"type":"long","logicalType":"timestamp-millis"}`, long(instant * 1e3), `"2023-11-14T22:13:20Z"`},
		{"nanoseconds", `{"type":"long","logicalType":"timestamp-nanos"}`, long(instant*1e9 + 1), `"2023-11-14T22:13:20.000000001Z"`},
		{"unknown logical type", `{"type":"long","logicalType":"stardate"}`, long(5), `5`},
		{"Connect's name first", `{"type":"long","logicalType":"timestamp-millis","connect.name":"org.apache.kafka.connect.data.Timestamp"}`, long(instant * 1e3), `"2023-11-14T22:13:20"`},
		{"Debezium's name", `["null",{"type":"long","connect.name":"io.debezium.time.MicroTimestamp"}]`, long(1) + long(instant*1e6+5), `"2023-11-14T22:13:20.000005"`},
		{"JSON column", `{"type":"string","connect.name":"io.debezium.data.Json"}`, text(`{"a": 1}`), `{"a":1}`},
		{"decimal", `[{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}]`, long(0) + text("\x01\xe2\x40"), `1234.56`},
		{"fixed decimal", `{"type":"fixed","name":"F","size":2,"logicalType":"decimal","precision":4,"scale":1}`, "\xff\xf6", `-1.0`},
		{"scale past precision", `[{"type":"bytes","logicalType":"decimal","precision":2,"scale":4}]`, long(0) + text("\x07"), `0.0007`},
		{"Connect's decimal", `[{"type":"bytes","connect.name":"org.apache.kafka.connect.data.Decimal","connect.parameters":{"scale":"2"}}]`, long(0) + text("\x2a"), `0.42`},
		{"variable scale", `{"type":"record","name":"VariableScaleDecimal","namespace":"io.debezium.data","connect.name":"io.debezium.data.VariableScaleDecimal",
			"fields":[{"name":"scale","type":"int"},{"name":"value","type":"bytes"}]}`, long(3) + text("\x01\xe2\x40"), `123.456`},
		{"what only Java accepts", `{"type":"record","name":"Row","namespace":"com.shop.Outer$","fields":[
			{"name":"größe","type":["null","int"],"default":"null"},
			{"name":"1st","type":{"type":"enum","name":"Größe","symbols":["groß"]}}, {"name":"_0x31st","type":"Größe"}]}`,
			long(0) + long(0) + long(0), `{"größe":null,"1st":"groß","_0x31st":"groß"}`},
	} {
		t.Run(c.name, func(t *testing.T) { wantValue(t, decoderOf(t, sr.TypeAvro, c.schema), framed(1, c.body), c.want) })
	}
}

func TestAvroRefusesBadData(t *testing.T) {
	// Each level doubles the JSON, and takes no bytes.
	bomb := `{"type":"record","name":"R0","fields":[{"name":"` + strings.Repeat("x", 4096) + `","type":"null"}]}`
	for i := range 40 {
		bomb = fmt.Sprintf(`{"type":"record","name":"R%d","fields":[{"name":"a","type":%s},{"name":"b","type":"R%d"}]}`, i+1, bomb, i)
	}
	for _, c := range []struct{ name, schema, body, want string }{
		{"huge string", `"string"`, long(math.MaxInt64), "ends too soon"},
		{"negative length", `"string"`, long(-1), "ends too soon"},
		{"huge fixed", `{"type":"fixed","name":"F","size":2000000000}`, "a", "ends too soon"},
		{"endless nulls", `{"type":"array","items":"null"}`, long(1 << 60), "more items"},
		{"least count", `{"type":"array","items":"null"}`, long(math.MinInt64) + long(0), "more items"},
		{"huge map", `{"type":"map","values":"null"}`, long(1 << 40), "more items"},
		{"endless record", `{"type":"record","name":"R","fields":[{"name":"r","type":"R"}]}`, "", "nested more than"},
		{"doubling records", bomb, "", "larger than 64 MiB"},
		{"no such branch", `["null","int"]`, long(2), "choice 2"},
		{"no such symbol", `{"type":"enum","name":"E","symbols":["A"]}`, long(-1), "choice -1"},
		{"wide int", `"int"`, long(1 << 31), "32 bits"},
		{"wide long", `"long"`, strings.Repeat("\xff", 11), "64 bits"},
		{"boolean", `"boolean"`, "\x02", "boolean"},
		{"not UTF-8", `"string"`, text("\xff"), "UTF-8"},
		{"huge scale", `{"type":"record","name":"io.debezium.data.VariableScaleDecimal","fields":[{"name":"scale","type":"int"},{"name":"value","type":"bytes"}]}`,
			long(math.MaxInt32) + text("\x01"), "scale"},
		{"unknown type", `{"type":"array","items":"Missing"}`, long(0), "cannot be used"},
	} {
		t.Run(c.name, func(t *testing.T) { wantFault(t, decoderOf(t, sr.TypeAvro, c.schema), framed(1, c.body), c.want) })
	}
}

func TestAvroReferences(t *testing.T) {
	s := newServer(t)
	ref := func(subject string) sr.SchemaReference {
		return sr.SchemaReference{Name: subject, Subject: subject, Version: 1}
	}
	s.add(t, "shop/Unit", sr.TypeAvro, `{"type":"enum","name":"shop.Unit","symbols":["KG","L"]}`)
	s.add(t, "shop.Size", sr.TypeAvro, `{"type":"record","name":"shop.Size","fields":[{"name":"unit","type":"Unit"}]}`, ref("shop/Unit"))
	id := s.add(t, "items", sr.TypeAvro, `{"type":"record","name":"Item","fields":[{"name":"size","type":"shop.Size"},{"name":"unit","type":"shop.Unit"}]}`,
		ref("shop.Size"), ref("shop/Unit"))
	other := s.add(t, "other", sr.TypeAvro, `{"type":"array","items":"shop.Unit"}`)

	cfg := registry.Config{URL: s.url, Dir: t.TempDir()}
	d := open(t, cfg)
	const want = `{"size":{"unit":"L"},"unit":"KG"}`
	wantValue(t, d, framed(id, long(1)+long(0)), want)
	if n := s.requests.Load(); n != 3 {
		t.Errorf("made %d requests for 3 schemas", n)
	}
	wantFault(t, d, framed(other, long(0)), "shop.Unit") // one schema's types are not another's
	s.down.Store(true)
	wantValue(t, open(t, cfg), framed(id, long(1)+long(0)), want)
}

func FuzzAvro(f *testing.F) {
	f.Add([]byte(everyAvroValue()))
	fuzzValues(f, decoderOf(f, sr.TypeAvro, everyAvroType))
}

func fuzzValues(f *testing.F, d *registry.Decoder) {
	f.Fuzz(func(t *testing.T, body []byte) { wantJSONOrFault(t, d, body) })
}

func BenchmarkAvro(b *testing.B) {
	body := everyAvroValue()
	b.Run("tabled", func(b *testing.B) {
		d, r := decoderOf(b, sr.TypeAvro, everyAvroType), log.Record{Value: framed(1, body)}
		for b.Loop() {
			if _, _, err := d.Value(b.Context(), r); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("unmarshal-then-marshal", func(b *testing.B) {
		schema, data := avro.MustParse(everyAvroType), []byte(body)
		for b.Loop() {
			var row map[string]any
			if err := avro.Unmarshal(schema, data, &row); err != nil {
				b.Fatal(err)
			}
			must(json.Marshal(row))
		}
	})
}

func TestDamagedValuesGiveJSONOrAnError(t *testing.T) {
	for body, d := range map[string]*registry.Decoder{
		everyAvroValue():        decoderOf(t, sr.TypeAvro, everyAvroType),
		first + everyProtoValue: decoderOf(t, sr.TypeProtobuf, everyProtoType),
	} {
		random := rand.New(rand.NewPCG(1, 2))
		for range 5000 {
			damaged := []byte(body)
			for range 1 + random.IntN(3) {
				damaged[random.IntN(len(damaged))] = byte(random.Uint32())
			}
			wantJSONOrFault(t, d, damaged)
		}
	}
}

func wantJSONOrFault(t *testing.T, d *registry.Decoder, body []byte) {
	got, _, err := d.Value(t.Context(), log.Record{Value: framed(1, string(body))})
	if errors.Is(err, log.ErrUnavailable) || err == nil && !json.Valid(got) {
		t.Fatalf("%q gave %q, %v", body, got, err)
	}
}
