// Package registry decodes records whose schemas are in a schema registry, or in
// a Pulsar topic, into JSON.
//
//	decoder, err := registry.Open(registry.Config{URL: "https://registry.example"})
//	people, err := table.Open(ctx, lg, table.JSON[Person](), table.Options{Mapping: decoder.Mapping()})
//
// It reads Confluent's wire format for Avro, Protobuf and JSON Schema, with the
// schema's ID in a prefix or in a header. It only ever reads from a registry.
// Give [Decoder.Mapping] to a view, or the [Decoder] itself to package debezium.
//
// How each type is written, and the limits, are in docs/registry.md.
package registry
