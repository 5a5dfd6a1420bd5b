package partitioner

import (
	"math/rand/v2"
	"testing"

	"github.com/segmentio/kafka-go"
)

func TestHashesAgreeWithAnotherImplementation(t *testing.T) {
	for name, pair := range map[string]struct {
		ours   func(string, int) int
		theirs kafka.Balancer
	}{
		"java":  {Murmur2, kafka.Murmur2Balancer{}},
		"crc32": {librdkafka, kafka.CRC32Balancer{Consistent: true}},
		"fnv1a": {sarama, &kafka.Hash{}},
	} {
		random := rand.NewChaCha8([32]byte{})
		var partitions []int
		for n := range 500 {
			partitions = append(partitions, n)
			key := make([]byte, n%37)
			_, _ = random.Read(key)
			want := pair.theirs.Balance(kafka.Message{Key: key}, partitions...)
			if got := pair.ours(string(key), len(partitions)); got != want {
				t.Fatalf("%s puts %q in partition %d of %d, want %d", name, key, got, len(partitions), want)
			}
		}
	}
}

func TestKafkaJS1GivesWhatItsVersion116Does(t *testing.T) {
	for key, want := range map[string]int{
		"": 645859, "a": 593804, "ab": 405852, "abc": 663272, "abcd": 668243, "user-12345": 827730, "日本語のキー": 93685, "ÿþýü": 921358,
	} {
		if got := kafkaJS1(key, 1_000_003); got != want {
			t.Errorf("%q goes to partition %d, want %d", key, got, want)
		}
	}
}
