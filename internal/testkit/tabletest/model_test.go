package tabletest_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tabled/tabled/internal/testkit/effort"
	"github.com/tabled/tabled/internal/testkit/logtest"
	"github.com/tabled/tabled/internal/testkit/tabletest"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestModelOnEmbedded(t *testing.T) {
	seeds, steps := []uint64{1, 2}, 150
	if effort.Soak() {
		seeds, steps = append(seeds, rand.Uint64(), rand.Uint64(), rand.Uint64()), 5000
	}
	for name, cfg := range map[string]embedded.Config{
		"defaults": {},
		// The compactor also runs by itself, and a view that was away has missed deletes.
		"eager compactor": {SegmentBytes: 4 << 10, DirtyRatio: 0.1, IfMissing: log.CreateOptions{TombstoneRetention: time.Millisecond}},
	} {
		for _, seed := range seeds {
			t.Run(fmt.Sprint(name, "/", seed), func(t *testing.T) {
				t.Parallel()
				tabletest.Model(t, harness(cfg), seed, steps)
			})
		}
	}
}

func harness(cfg embedded.Config) logtest.Harness {
	return logtest.Harness{
		Create: func(t *testing.T, opts log.CreateOptions) func() log.Log {
			cfg := cfg
			cfg.Dir = t.TempDir()
			opts.TombstoneRetention = cmp.Or(opts.TombstoneRetention, cfg.IfMissing.TombstoneRetention)
			if err := embedded.Create(t.Context(), cfg, opts); err != nil {
				t.Fatal(err)
			}
			return func() log.Log {
				lg, err := embedded.Open(t.Context(), cfg)
				if err != nil {
					t.Fatal(err)
				}
				return lg
			}
		},
		Compact: func(t *testing.T, lg log.Log) {
			if err := lg.(log.Compactor).Compact(t.Context()); err != nil {
				t.Fatal(err)
			}
		},
	}
}
