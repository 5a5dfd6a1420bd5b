package log

// Partitioner is the rule by which a log's producers choose a key's partition. A
// write must follow it, since compaction looks at one partition at a time: a
// tombstone that lands elsewhere leaves the value in place.
//
// The zero Partitioner is learnt from the keys in the log. A Name alone picks a
// common client's default:
//
//   - "java": [Log.Route]. On Kafka that is murmur2, as also in franz-go and KafkaJS 2.
//   - "crc32": librdkafka, and so kcat and Confluent's Python, Go and .NET clients.
//   - "fnv1a": sarama and Goka.
//   - "kafkajs1": KafkaJS 1, and the LegacyPartitioner of later versions.
//   - "murmur3": Murmur3_32Hash in any of Pulsar's clients.
//   - "pulsar-go": Pulsar's Go client.
//   - "boost": Pulsar's C++ client, and so its Python and Node.js ones.
//   - "auto": the same as no name.
type Partitioner struct {
	// Name is one of the above, or any text of yours for your own function.
	Name string
	// Partition, unless nil, returns a key's partition, from 0 to below partitions.
	// It must follow from its arguments alone, and is called concurrently.
	Partition func(key string, partitions int) int
}
