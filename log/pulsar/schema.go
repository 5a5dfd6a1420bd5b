package pulsar

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"unicode/utf8"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/tabled/tabled/log"
)

// schemaKind is a Schema.Type of PulsarApi.proto.
type schemaKind int32

const (
	schemaNone   schemaKind = 0
	schemaString schemaKind = 1
	schemaInt8   schemaKind = 6
	schemaInt64  schemaKind = 9
)

var schemaNames = []string{
	"NONE", "STRING", "JSON", "PROTOBUF", "AVRO", "BOOLEAN", "INT8", "INT16", "INT32", "INT64", "FLOAT", "DOUBLE",
	"DATE", "TIME", "TIMESTAMP", "KEY_VALUE", "INSTANT", "LOCAL_DATE", "LOCAL_TIME", "LOCAL_DATE_TIME", "PROTOBUF_NATIVE",
	"AUTO_CONSUME", "EXTERNAL",
}

func (k schemaKind) String() string {
	if k >= 0 && int(k) < len(schemaNames) {
		return schemaNames[k]
	}
	return fmt.Sprint("type ", int32(k))
}

// topicSchema is one version of a topic's schema. The zero value is no schema.
type topicSchema struct {
	version    string
	kind       schemaKind
	name       string
	definition string
	properties map[string]string
}

func (s topicSchema) equal(other topicSchema) bool {
	return s.version == other.version && s.kind == other.kind && s.definition == other.definition && maps.Equal(s.properties, other.properties)
}

// check returns why a typed reader might fail on one of the messages, or nil.
// The broker checks none, and one bad value stops every typed TableView.
func (s topicSchema) check(messages []pulsar.ProducerMessage, trusted bool) error {
	charset := s.properties["__charset"]
	isText := s.kind == schemaString && (charset == "" || strings.EqualFold(charset, "UTF-8"))
	for i := range messages {
		switch key, value := messages[i].Key, messages[i].Payload; {
		case value == nil || s.kind == schemaNone:
		case isText:
			if !utf8.Valid(value) {
				return fmt.Errorf("%w: the topic's schema is STRING, and the value of key %.200q is not UTF-8; write text", log.ErrRefused, key)
			}
		case s.kind >= schemaInt8 && s.kind <= schemaInt64:
			if width := 1 << (s.kind - schemaInt8); len(value) != width {
				return fmt.Errorf("%w: the topic's schema is %v, and the value of key %.200q has %d bytes; write a big-endian integer of %d",
					log.ErrRefused, s.kind, key, len(value), width)
			}
		case !trusted:
			return fmt.Errorf("%w: values cannot be checked against the topic's %v schema, and one that does not fit stops its typed readers; "+
				"if yours are encoded as it demands, vouch for them with Config.TrustEncoding, or the parameter trust-encoding=on in --log", log.ErrRefused, s.kind)
		}
	}
	return nil
}

// forProducer returns the schema as the client takes it, or nil. With it,
// messages carry the schema's version, which generic readers decode by and
// which a namespace may demand.
func (s topicSchema) forProducer() pulsar.Schema {
	if s.kind == schemaNone {
		return nil
	}
	return encodedSchema{&pulsar.SchemaInfo{Name: s.name, Schema: s.definition, Type: pulsar.SchemaType(s.kind), Properties: s.properties}}
}

// encodedSchema labels payloads that are already encoded.
type encodedSchema struct{ info *pulsar.SchemaInfo }

func (s encodedSchema) GetSchemaInfo() *pulsar.SchemaInfo { return s.info }
func (encodedSchema) Encode(any) ([]byte, error)          { return nil, errors.ErrUnsupported }
func (encodedSchema) Decode([]byte, any) error            { return errors.ErrUnsupported }
func (encodedSchema) Validate([]byte) error               { return errors.ErrUnsupported }
