package integration

import (
	"os"
	"testing"

	"github.com/tabled/tabled/internal/tabletest"
)

func TestModelOnKafka(t *testing.T) {
	k := sharedKafka(t)
	seeds, steps := uint64(1), 150
	if os.Getenv("TABLED_SOAK") == "1" {
		seeds, steps = 10, 1000
	}
	for seed := range seeds {
		tabletest.Model(t, kafkaHarness(k), seed+1, steps)
	}
}
