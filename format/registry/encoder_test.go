package registry_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr/srfake"
	"google.golang.org/protobuf/types/known/sourcecontextpb"

	"github.com/tabled/tabled/format/registry"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/memory"
	"github.com/tabled/tabled/table"
)

func writable(t *testing.T) *registry.Decoder {
	return open(t, registry.Config{URL: serve(t, srfake.NewRegistry().Handler().ServeHTTP)})
}

func encoderOf(t *testing.T, d *registry.Decoder, schema string) *registry.Encoder {
	t.Helper()
	return must(d.Encoder(t.Context(), registry.Subject{Name: fmt.Sprint("s", len(schema)), Schema: schema, Register: true}))
}

func TestWhatIsWrittenReadsTheSame(t *testing.T) {
	d := writable(t)
	const (
		decimal = `{"type":"bytes","logicalType":"decimal","precision":4,"scale":2}`
		record  = `{"type":"record","name":"R","fields":[{"name":"a","type":"int"},{"name":"b","type":"long","default":9007199254740993},{"name":"c","type":["null","R"]}]}`
		proto   = `syntax = "proto3"; import "confluent/type/decimal.proto"; message A {} message B { map<string,int32> m = 1; message C { int64 n = 1; confluent.type.Decimal d = 2; } }`
		json    = `{"type":"object","properties":{"n":{"type":"integer"}},"required":["n"]}`
	)
	for _, c := range []struct{ schema, message, value, want string }{
		{`"long"`, "", "9007199254740993", ""},
		{`"int"`, "", "2147483648", "error: type int"},
		{`"string"`, "", "Ann", "error: not JSON"},
		{`"bytes"`, "", `"AP8Q"`, ""},
		{`["float","double"]`, "", "0.1234567890123", ""},
		{`["null","bytes","string"]`, "", `"abcd"`, ""},
		{`{"type":"map","values":{"type":"array","items":"boolean"}}`, "", `{"a":[true,false],"b":[]}`, ""},
		{`{"type":"enum","name":"E","symbols":["A"]}`, "", `"B"`, `error: one of "A"`},
		{decimal, "", "-1.28", ""},
		{decimal, "", "1e1", "10.00"},
		{decimal, "", "1.005", "error: after the point"},
		{decimal, "", "100", "error: at most 4 digits"},
		{`{"type":"int","logicalType":"date"}`, "", `"1969-12-31"`, ""},
		{`{"type":"long","logicalType":"timestamp-millis"}`, "", `"2024-01-02T04:04:05.678901+01:00"`, `"2024-01-02T03:04:05.678Z"`},
		{`{"type":"long","logicalType":"time-micros"}`, "", `"03:04:05.5"`, ""},
		{record, "", `{"c":{"a":2,"b":0},"a":1}`, `{"a":1,"b":9007199254740993,"c":{"a":2,"b":0,"c":null}}`},
		{record, "", `{"a":1,"c":{}}`, `error: "c.a": it is missing`},
		{record, "", `{"a":1,"z":1}`, `error: "z": the schema has no such field`},
		{proto, "B.C", `{"n":9007199254740993,"d":-12.50}`, ""},
		{proto, "B", `{"n":1}`, "error: unknown field"},
		{json, "", `{"n": 9007199254740993}`, `{"n":9007199254740993}`},
		{json, "", `{"n":"1"}`, "error: want integer"},
	} {
		e := must(d.Encoder(t.Context(), registry.Subject{Name: fmt.Sprintf("%x", c.schema), Schema: c.schema, Register: true, Message: c.message}))
		data, err := e.Encode([]byte(c.value))
		switch fault, fails := strings.CutPrefix(c.want, "error: "); {
		case fails != (err != nil) || fails && !strings.Contains(err.Error(), fault):
			t.Errorf("%s in %s: %v, want %q", c.value, c.schema, err, c.want)
		case c.want == "":
			wantValue(t, d, data, c.value)
		case !fails:
			wantValue(t, d, data, c.want)
		}
	}
}

func TestKeysAreWrittenFromTheirText(t *testing.T) {
	d := writable(t)
	for _, schema := range []string{
		`{"type":"record","name":"K","fields":[{"name":"a","type":"string"},{"name":"b","type":["null","int"]}]}`,
		`syntax = "proto3"; message K { string a = 1; optional int32 b = 2; }`,
		`{"type":"object","properties":{"a":{"type":"string"},"b":{"type":["integer","null"]}}}`,
	} {
		e := encoderOf(t, d, schema)
		for _, text := range []string{"7,2", "x~,y,~null"} {
			wantRow(t, d, log.Record{Key: []byte(must(e.Key(text)))}, fmt.Sprintf("delete %q", text))
		}
		for _, text := range []string{"7", "7,x"} {
			if key, err := e.Key(text); err == nil {
				t.Errorf("%s takes %q for %q", schema, text, key)
			}
		}
	}
}

func TestNothingIsRegisteredUnasked(t *testing.T) {
	d := writable(t)
	for _, subject := range []registry.Subject{{Name: "s", Schema: person}, {Name: "s"}} {
		if _, err := d.Encoder(t.Context(), subject); !errors.Is(err, registry.ErrNoSchema) {
			t.Errorf("%+v gives %v", subject, err)
		}
	}
}

func TestCodecsAndTheGuard(t *testing.T) {
	type Person struct {
		Name string `json:"name"`
	}
	ctx, d, lg := t.Context(), writable(t), must(memory.New(log.CreateOptions{}))
	defer lg.Close()
	codec := registry.Codec[Person](encoderOf(t, d, person))
	must(table.NewWriter(lg, codec, table.WriterOptions{}).Put(ctx, "a", Person{"Ann"}))
	if _, err := table.NewWriter(lg, table.JSON[Person](), table.WriterOptions{}).Put(ctx, "a", Person{"Bo"}); !errors.Is(err, log.ErrRefused) {
		t.Errorf("JSON among Avro: %v", err)
	}
	view := must(table.Open(ctx, lg, codec, table.Options{}))
	defer view.Close()
	if got, _, err := view.Get("a"); got.Name != "Ann" || err != nil {
		t.Errorf("got %v, %v", got, err)
	}

	text := must(memory.New(log.CreateOptions{}))
	defer text.Close()
	must(table.NewWriter(text, table.JSON[Person](), table.WriterOptions{}).Put(ctx, "a", Person{"Ann"}))
	if _, err := table.NewWriter(text, codec, table.WriterOptions{}).Put(ctx, "a", Person{"Bo"}); !errors.Is(err, log.ErrRefused) {
		t.Errorf("Avro among JSON: %v", err)
	}
	must(table.NewWriter(text, codec, table.WriterOptions{AnyEncoding: true}).Put(ctx, "a", Person{"Bo"}))

	message := &sourcecontextpb.SourceContext{FileName: "a.go"}
	generated := registry.Codec[*sourcecontextpb.SourceContext](encoderOf(t, d, `syntax = "proto3"; message A {} message SourceContext { string file_name = 1; }`))
	data := must(generated.Encode(message))
	if wantValue(t, d, data, `{"file_name":"a.go"}`); must(generated.Decode(data)).GetFileName() != "a.go" {
		t.Error("a generated message does not come back")
	}
	if _, err := registry.Codec[*sourcecontextpb.SourceContext](encoderOf(t, d, `syntax = "proto3"; message SourceContext {}`)).Encode(message); err == nil {
		t.Error("a field that the schema lacks is written")
	}
}

func TestHeadersAndRetryAfter(t *testing.T) {
	t.Parallel()
	var requests atomic.Int64
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if n := requests.Add(1); r.Header.Get("target-sr-cluster") != "lsrc-1" || n != 2 {
			w.Header().Set("Retry-After", map[bool]string{true: "0", false: "120"}[n == 1])
			w.WriteHeader(http.StatusTooManyRequests)
		}
		_, _ = fmt.Fprint(w, `{"schema":"\"int\""}`)
	})
	d := open(t, registry.Config{URL: url, Headers: map[string]string{"target-sr-cluster": "lsrc-1"}})
	wantValue(t, d, framed(1, long(4)), "4")
	for range 3 {
		_ = wantStall(t, d, framed(2, long(4)), "asks for a pause")
	}
	if n := requests.Load(); n != 3 {
		t.Errorf("made %d requests, want none during the pause", n)
	}
}

// The narrow key's default is right for its row, unless the row says otherwise.
func TestAKeyGainsAFieldWhileAViewFollows(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	d := writable(t)
	narrow := encoderOf(t, d, intKey)
	wide := encoderOf(t, d, `{"type":"record","name":"Key","fields":[{"name":"region","type":"string","default":"eu"},{"name":"id","type":"int"}]}`)
	for row, want := range map[string]error{`{}`: nil, `{"region":"us"}`: table.ErrMixedKeys} {
		lg := must(memory.New(log.CreateOptions{}))
		defer lg.Close()
		writer := table.NewWriter(lg, table.String(), table.WriterOptions{AnyEncoding: true})
		must(writer.Patch(ctx, table.Patch[string]{Set: map[string]string{must(narrow.Key("1")): row, must(narrow.Key("2")): "{}"}}))
		live := must(table.Open(ctx, lg, table.String(), table.Options{Mapping: d.Mapping()}))
		defer live.Close()
		must(writer.Patch(ctx, table.Patch[string]{Set: map[string]string{must(wide.Key("us,3")): "{}"}, Delete: []string{must(wide.Key("eu,2"))}}))
		cold := must(table.Start(ctx, lg, table.String(), table.Options{Mapping: d.Mapping()}))
		defer cold.Close()
		for _, view := range []*table.View[string]{live, cold} {
			if err := view.Refresh(ctx); err != nil {
				t.Fatal(err)
			}
			n, err := view.Len()
			if has, _ := view.Contains("eu,1"); !errors.Is(err, want) || want == nil && (n != 2 || !has) {
				t.Errorf("with the row %s: %d rows, eu,1 %t, %v", row, n, has, err)
			}
		}
	}
}
