package murmur2_test

import (
	"math/rand/v2"
	"testing"

	"github.com/segmentio/kafka-go"

	"github.com/tabled/tabled/internal/murmur2"
)

func TestAgreesWithAnotherImplementation(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	var partitions []int
	for n := range 500 {
		partitions = append(partitions, n)
		key := make([]byte, n%37)
		_, _ = random.Read(key)
		want := kafka.Murmur2Balancer{}.Balance(kafka.Message{Key: key}, partitions...)
		if got := murmur2.Partition(string(key), len(partitions)); got != want {
			t.Fatalf("Partition(%q, %d) = %d, want %d", key, len(partitions), got, want)
		}
	}
}
