package integration

import (
	"testing"

	"github.com/tabled/tabled/internal/testkit/effort"
	"github.com/tabled/tabled/internal/testkit/logtest"
	"github.com/tabled/tabled/internal/testkit/tabletest"
)

func TestModelOnKafka(t *testing.T) { runModel(t, kafkaHarness(sharedKafka(t))) }

func TestModelOnPulsar(t *testing.T) { runModel(t, pulsarHarness(sharedPulsar(t))) }

func TestModelOnTrimmedPulsar(t *testing.T) { runModel(t, trimmingPulsarHarness(sharedPulsar(t))) }

func runModel(t *testing.T, h logtest.Harness) {
	seeds, steps := uint64(1), 150
	if effort.Soak() {
		seeds, steps = 10, 1000
	}
	for seed := range seeds {
		tabletest.Model(t, h, seed+1, steps)
	}
}
