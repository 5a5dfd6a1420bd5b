// Package registry reads and writes records whose schemas are in a schema registry, and
// reads those whose schemas are in a Pulsar topic.
//
//	decoder, err := registry.Open(registry.Config{URL: "https://registry.example"})
//	people, err := table.Open(ctx, lg, table.JSON[Person](), table.Options{Mapping: decoder.Mapping()})
//
// It turns Avro, Protobuf and JSON Schema into JSON, in the framings of Confluent, Apicurio
// and AWS Glue. Give [Decoder.Mapping] to a view, or the [Decoder] itself to package debezium.
//
// An [Encoder] writes Confluent's framing, from JSON or through a [Codec] from Go types:
//
//	values, err := decoder.Encoder(ctx, registry.Subject{Name: "people-value"})
//	writer := table.NewWriter(lg, registry.Codec[Person](values), table.WriterOptions{})
//
// How each type is written, and the limits, are in docs/registry.md.
package registry
