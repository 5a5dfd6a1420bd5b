package log

import "context"

// SchemaSource is a log that keeps the schemas of its values, as Pulsar does.
type SchemaSource interface {
	// Schema returns the schema that a [Record.Schema] of this log names. The
	// answer may be kept in memory for as long as the source is open. Do not store
	// it by version: a log that is deleted and made again uses the same versions.
	//
	// The error is [ErrNotFound] if the log has no such version. Any other error
	// says nothing about the record, and a later call may succeed.
	Schema(ctx context.Context, version string) (Schema, error)
}

// Schema describes how values are encoded. It says nothing of keys.
type Schema struct {
	// Type is Pulsar's name for the encoding:
	//
	//   - "AVRO": one datum in Avro's binary encoding, with no prefix.
	//   - "JSON": JSON text.
	//   - "STRING": text, in the character set of the property "__charset", or UTF-8.
	//   - "NONE": any bytes.
	//   - "BOOLEAN", "INT8", "INT16", "INT32", "INT64", "FLOAT", "DOUBLE": one value.
	//   - Others, such as "PROTOBUF", "PROTOBUF_NATIVE", "KEY_VALUE" and "TIMESTAMP".
	Type string
	// Definition is an Avro schema in JSON, for "AVRO" and also for "JSON". The
	// simple types have none.
	Definition string
	// Properties are what the writer registered beside the definition.
	Properties map[string]string
}
