package registry_test

import (
	"encoding/base64"
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/tabled/tabled/format/registry"
)

// varint and nested are Protobuf's encodings of a field.
func varint(field protowire.Number, n uint64) string {
	return string(protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.VarintType), n))
}

func nested(field protowire.Number, body string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, field, protowire.BytesType), body))
}

// first is the message index of a file's first message.
const first = "\x00"

const everyProtoType = `syntax = "proto3";
package shop;
import "confluent/meta.proto";
import "confluent/type/decimal.proto";
import "google/protobuf/struct.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
import "google/type/date.proto";
option java_package = "com.shop";
message Row {
  uint64 row_id = 2 [(confluent.field_meta) = { doc: "the key" }];
  sint32 n = 1 [json_name = "N"];
  string s = 3;
  bytes raw = 4;
  Kind kind = 5;
  repeated int32 list = 6 [packed = false];
  map<string, bool> m = 7;
  optional double maybe = 8;
  oneof pick { int32 a = 9; string b = 10; }
  google.protobuf.Timestamp at = 11;
  google.protobuf.Int64Value boxed = 12;
  google.protobuf.Struct doc = 13;
  confluent.type.Decimal price = 14;
  google.type.Date day = 15;
  Row next = 16;
  enum Kind { NONE = 0; BIG = 1; }
}`

var everyProtoValue = varint(1, 13) + varint(2, math.MaxUint64) + nested(3, "é") + nested(4, "\xff") + varint(5, 1) + nested(6, "\x01\x02") +
	nested(7, nested(1, "y")+varint(2, 1)) + nested(7, nested(1, "x")) + varint(9, 0) + nested(11, varint(1, 1_700_000_000)) +
	nested(12, varint(1, 9007199254740993)) + nested(13, nested(1, nested(1, "k")+nested(2, varint(4, 1)))+nested(1, nested(1, "j")+nested(2, nested(3, "v")))) +
	nested(14, nested(1, "\x01\xe2\x40")+varint(3, 2)) + nested(15, varint(1, 2024))

func TestProtobuf(t *testing.T) {
	d := decoderOf(t, sr.TypeProtobuf, everyProtoType)
	wantValue(t, d, framed(1, first+everyProtoValue), `{"row_id":18446744073709551615,"n":-7,"s":"é","raw":"/w==","kind":"BIG","list":[1,2],`+
		`"m":{"x":false,"y":true},"maybe":null,"a":0,"at":"2023-11-14T22:13:20Z","boxed":9007199254740993,"doc":{"j":"v","k":true},`+
		`"price":1234.56,"day":{"year":2024,"month":0,"day":0},"next":null}`)
	wantValue(t, d, framed(1, first), `{"row_id":0,"n":0,"s":"","raw":"","kind":"NONE","list":[],"m":{},"maybe":null,`+
		`"at":null,"boxed":null,"doc":null,"price":null,"day":null,"next":null}`)

	deep := ""
	for range 300 {
		deep = nested(16, deep)
	}
	for _, c := range []struct{ body, want string }{
		{first + everyProtoValue[:len(everyProtoValue)-1], "is no shop.Row"},
		{first + everyProtoValue + "\x00", "is no shop.Row"},
		{first + "\x1a\xff\xff\xff\xff\xff\xff\xff\xff\x7f", "is no shop.Row"},
		{first + nested(3, "\xff"), "UTF-8"},
		{first + deep, "recursion"},
		{first + varint(99, 1), "does not declare"},
		{first + varint(3, 1), "does not declare"},
		{"", "indexes"},
		{long(1 << 50), "indexes"},
		{long(1) + long(1), "no message at the indexes [1]"},
		{long(1) + long(-1), "no message at the indexes [-1]"},
	} {
		wantFault(t, d, framed(1, c.body), c.want)
	}
}

func TestProtobufSchemas(t *testing.T) {
	for _, c := range []struct{ name, schema, body, want string }{
		{"a map takes no index", `syntax = "proto3"; message A { map<string, int32> m = 1; message B { int32 b = 1; } }`,
			long(2) + long(0) + long(0) + varint(1, 4), `{"b":4}`},
		{"a declared entry takes one", declaredEntry, long(2) + long(0) + long(1) + varint(1, 4), `{"b":4}`},
		{"a declared entry is a map", declaredEntry, first + nested(1, nested(1, "k")+varint(2, 4)), `{"m":{"k":4}}`},
		{"proto2", `syntax = "proto2"; enum E { X = 1; Y = 2; }
			message A { optional E e = 1 [default = Y]; optional float f = 2 [default = -inf]; optional int32 none = 3; extensions 10 to 20; }
			extend A { optional int32 more = 10; }`, first + varint(10, 5), `{"e":"Y","f":"-Infinity","none":null,"[more]":5}`},
		{"editions", `edition = "2023"; message A { int32 a = 1; int32 b = 2 [features.field_presence = IMPLICIT]; }`, first, `{"a":null,"b":0}`},
		{"unknown symbol", `syntax = "proto3"; enum E { option allow_alias = true; X = 0; Y = 0; } message A { E e = 1; }`, first + varint(1, 9), `{"e":9}`},
	} {
		t.Run(c.name, func(t *testing.T) { wantValue(t, decoderOf(t, sr.TypeProtobuf, c.schema), framed(1, c.body), c.want) })
	}
	wantFault(t, decoderOf(t, sr.TypeProtobuf, `message {`), framed(1, first), "cannot be used")
	wantFault(t, decoderOf(t, sr.TypeProtobuf, `syntax = "proto3"; import "proto_test.go"; message A {}`), framed(1, first), "no reference of that name")
}

func TestProtobufDescriptorWithoutJSONNames(t *testing.T) {
	var file descriptorpb.FileDescriptorProto
	if err := prototext.Unmarshal([]byte(`name: "a.proto" syntax: "proto3" message_type { name: "A"
		field { name: "row_id" number: 1 label: LABEL_OPTIONAL type: TYPE_INT64 }
		field { name: "name" number: 2 label: LABEL_OPTIONAL type: TYPE_STRING } }`), &file); err != nil {
		t.Fatal(err)
	}
	d := decoderOf(t, sr.TypeProtobuf, base64.StdEncoding.EncodeToString(must(proto.Marshal(&file))))
	wantValue(t, d, framed(1, first+varint(1, 4)), `{"row_id":4,"name":""}`)
}

const declaredEntry = `syntax = "proto3";
message A {
  repeated MEntry m = 1;
  message MEntry { option map_entry = true; string key = 1; int32 value = 2; }
  message B { int32 b = 1; }
}`

func TestProtobufBuiltinImports(t *testing.T) {
	schema := `syntax = "proto3"; import "confluent/types/decimal.proto"; import "confluent/type/variant.proto";`
	for _, name := range []string{"calendar_period", "color", "date", "datetime", "dayofweek", "decimal", "expr", "fraction",
		"interval", "latlng", "money", "month", "phone_number", "postal_address", "quaternion", "timeofday"} {
		schema += `import "google/type/` + name + `.proto";`
	}
	schema += `message A { google.type.Month month = 1; confluent.type.Decimal d = 2; }`
	wantValue(t, decoderOf(t, sr.TypeProtobuf, schema), framed(1, first+varint(1, 12)+nested(2, "")), `{"month":"DECEMBER","d":0}`)
}

func TestProtobufReferences(t *testing.T) {
	s := newServer(t)
	unit := sr.SchemaReference{Name: "shop/unit.proto", Subject: "shop/unit.proto", Version: 1}
	size := sr.SchemaReference{Name: "size.proto", Subject: "sizes", Version: 1}
	s.add(t, unit.Subject, sr.TypeProtobuf, `syntax = "proto3"; package shop; enum Unit { KG = 0; L = 1; }`)
	s.add(t, size.Subject, sr.TypeProtobuf, `syntax = "proto3"; import "shop/unit.proto"; message Size { shop.Unit unit = 1; }`, unit)
	id := s.add(t, "items", sr.TypeProtobuf, `syntax = "proto3"; import "size.proto"; import "shop/unit.proto";
		message Item { Size size = 1; shop.Unit unit = 2; }`, size, unit)
	wantValue(t, open(t, registry.Config{URL: s.url}), framed(id, first+nested(1, varint(1, 1))), `{"size":{"unit":"L"},"unit":"KG"}`)
}

func FuzzProtobuf(f *testing.F) {
	f.Add([]byte(first + everyProtoValue))
	fuzzValues(f, decoderOf(f, sr.TypeProtobuf, everyProtoType))
}
