package integration

import (
	"context"
	"testing"
	"time"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/internal/testkit/logtest"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar"
)

// pulsarHarness makes topics as Create does. Compact runs the broker's
// compactor, and the raw history stays.
func pulsarHarness(p *broker.Pulsar) logtest.Harness {
	return logtest.Harness{
		NoEmptyValues: true, TextKeysOnly: true, NoKeyless: true, TextHeadersOnly: true, NoTombstoneGrace: true,
		Create: func(t *testing.T, opts log.CreateOptions) func() log.Log {
			t.Helper()
			cfg := harnessConfig(p, topicName(t))
			if err := pulsar.Create(t.Context(), cfg, opts); err != nil {
				t.Fatal(err)
			}
			return func() log.Log { return openUntilCleanup(t, cfg) }
		},
		Compact: func(t *testing.T, lg log.Log) {
			t.Helper()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			if err := lg.(log.Compactor).Compact(ctx); err != nil {
				t.Fatalf("compact: %v", err)
			}
		},
	}
}

// trimmingPulsarHarness also empties the raw log at each compaction, as
// Pulsar's default retention does.
func trimmingPulsarHarness(p *broker.Pulsar) logtest.Harness {
	h := pulsarHarness(p)
	h.Compact = func(t *testing.T, lg log.Log) {
		t.Helper()
		info, err := lg.Info(t.Context())
		if err == nil {
			err = p.Trim(t.Context(), info.Name)
		}
		if err != nil {
			t.Fatalf("trim: %v", err)
		}
	}
	return h
}

func harnessConfig(p *broker.Pulsar, topic string) pulsar.Config {
	return pulsar.Config{URL: p.URL(), AdminURL: p.AdminURL(), Topic: topic, Timeout: 20 * time.Second} // the machine may be busy
}

func openUntilCleanup(t *testing.T, cfg pulsar.Config) *pulsar.Log {
	t.Helper()
	lg, err := pulsar.Open(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = lg.Close() })
	return lg
}

func TestPulsarConformance(t *testing.T) { logtest.Run(t, pulsarHarness(sharedPulsar(t))) }
