package integration

import (
	"os"
	"testing"

	"github.com/tabled/tabled/internal/testkit/logtest"
	"github.com/tabled/tabled/internal/testkit/tabletest"
)

func TestModelOnKafka(t *testing.T) { runModel(t, kafkaHarness(sharedKafka(t))) }

func TestModelOnPulsar(t *testing.T) { runModel(t, pulsarHarness(sharedPulsar(t))) }

func TestModelOnTrimmedPulsar(t *testing.T) { runModel(t, trimmingPulsarHarness(sharedPulsar(t))) }

func runModel(t *testing.T, h logtest.Harness) {
	seeds, steps := uint64(1), 150
	if os.Getenv("TABLED_SOAK") == "1" {
		seeds, steps = 10, 1000
	}
	for seed := range seeds {
		tabletest.Model(t, h, seed+1, steps)
	}
}
