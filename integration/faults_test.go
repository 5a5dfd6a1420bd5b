package integration

import (
	"context"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/tabled/tabled/integration/internal/proxy"
	"github.com/tabled/tabled/internal/testkit/effort"
	"github.com/tabled/tabled/internal/testkit/promise"
	"github.com/tabled/tabled/log"
)

// fault is one kind of harm to a broker. do fails the test unless the harm
// really happened, and returns once its cause is gone.
type fault struct {
	name string
	do   func(t *testing.T, rng *rand.Rand)
}

// faultSeed returns $TABLED_SEED, or else 1.
func faultSeed(t *testing.T) uint64 {
	t.Helper()
	text, given := os.LookupEnv("TABLED_SEED")
	if !given {
		return 1
	}
	seed, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		t.Fatalf("TABLED_SEED: %v", err)
	}
	return seed
}

// schedule chooses the faults of a run, and says how long they go on.
type schedule struct {
	seed uint64
	span time.Duration
}

// wholeSchedule lasts ten seconds, or ten minutes with TABLED_SOAK=1.
func wholeSchedule(t *testing.T) schedule {
	t.Helper()
	if effort.Soak() {
		return schedule{faultSeed(t), 10 * time.Minute}
	}
	return schedule{faultSeed(t), 10 * time.Second}
}

// parts divides a schedule into those of at most some span, each with a seed of its own.
func (s schedule) parts(most time.Duration) (parts []schedule) {
	for seed, left := s.seed, s.span; left > 0; seed, left = seed+1, left-most {
		parts = append(parts, schedule{seed, min(left, most)})
	}
	return parts
}

// inflict does the faults in shuffled rounds, so that each fires at least once. It
// returns how often each fired.
func inflict(t *testing.T, s schedule, faults []fault) map[string]int {
	t.Helper()
	rng, fired, start := rand.New(rand.NewPCG(s.seed, 0)), map[string]int{}, time.Now()
	for round := 0; ; round++ {
		for _, i := range rng.Perm(len(faults)) {
			if round > 0 && time.Since(start) >= s.span || t.Failed() {
				return fired
			}
			time.Sleep(time.Duration(200+rng.IntN(800)) * time.Millisecond)
			t.Logf("%s %s", time.Now().Format("15:04:05.000"), faults[i].name)
			faults[i].do(t, rng)
			fired[faults[i].name]++
		}
	}
}

// runFaults checks every promise of a workload that runs on one empty log
// through the faults. open returns a new client of the log, and conditional,
// unless nil, one that takes conditions, for the rows with deadlines. purged is polled
// while the writers still run, and reports whether the log has lost every
// record, the tombstone too, of at least one of some deleted keys.
func runFaults(t *testing.T, s schedule, open, conditional func(context.Context) (log.Log, error), faults []fault, purged func(keys []string) bool) {
	t.Helper()
	const leastWrites = 1000
	t.Logf("seed %d", s.seed)
	run, err := promise.Start(t.Context(), promise.Config{Seed: s.seed, Open: open, OpenConditional: conditional, Dir: t.TempDir(), Pace: 20 * time.Millisecond, Seeding: true})
	if err != nil {
		t.Fatal(err)
	}
	var fired map[string]int
	// Deferred, so that the run is stopped and judged even if a fault ends the test.
	defer func() {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		start := time.Now()
		history, err := run.Finish(ctx)
		t.Logf("faults %v; %+v; finished in %v", fired, run.Counts(), time.Since(start).Round(time.Millisecond))
		if err != nil {
			t.Errorf("within a minute after the faults: %v", err)
		} else if err := promise.Check(history); err != nil {
			t.Error(err)
		} else if c := run.Counts(); c.Seeded == 0 || c.Refused == 0 {
			t.Errorf("%d views were seeded and %d refused a damaged snapshot, want some of both", c.Seeded, c.Refused)
		}
	}()

	eventually(t, "the workload writes", func() bool { return run.Counts().Acknowledged > 0 })
	fired = inflict(t, s, faults)
	for _, f := range faults {
		if fired[f.name] == 0 {
			t.Fatalf("the fault %q never fired", f.name)
		}
	}
	healed := run.Counts().Acknowledged
	eventually(t, "writes go on, and 1,000 are acknowledged", func() bool {
		n := run.Counts().Acknowledged
		return n > healed && n >= leastWrites
	})
	if conditional != nil {
		eventually(t, "clocks jump, and a listener sees a row expire", func() bool { return run.Counts().Jumps > 0 && run.Counts().Expired > 0 })
	}
	eventually(t, "a tombstone is purged", func() bool {
		keys := run.DeletedKeys()
		return len(keys) > 0 && purged(keys)
	})
}

// proxyFaults cut, stall and half-answer the connections through some proxies.
// A stall lasts between a quarter of longestStall and all of it.
func proxyFaults(longestStall time.Duration, proxies ...*proxy.Proxy) []fault {
	// Each harms one proxy or all, until it has hit something.
	kind := func(name string, hits func(proxy.Counts) int, harm func([]*proxy.Proxy, *rand.Rand)) fault {
		total := func() (n int) {
			for _, p := range proxies {
				n += hits(p.Counts())
			}
			return n
		}
		return fault{name, func(t *testing.T, rng *rand.Rand) {
			t.Helper()
			rng = rand.New(rand.NewPCG(rng.Uint64(), 0)) // so that a miss does not shift the schedule
			before := total()
			eventually(t, name+" hits a connection", func() bool {
				if total() > before {
					return true
				}
				victims := proxies
				if i := rng.IntN(2 * len(proxies)); i < len(proxies) {
					victims = proxies[i : i+1]
				}
				harm(victims, rng)
				return false
			})
		}}
	}
	each := func(harm func(*proxy.Proxy)) func([]*proxy.Proxy, *rand.Rand) {
		return func(victims []*proxy.Proxy, _ *rand.Rand) {
			for _, p := range victims {
				harm(p)
			}
		}
	}
	return []fault{
		kind("cut", func(c proxy.Counts) int { return c.Cut }, each((*proxy.Proxy).Cut)),
		kind("half-answer", func(c proxy.Counts) int { return c.Halved }, each((*proxy.Proxy).HalfAnswer)),
		kind("stall", func(c proxy.Counts) int { return c.Stalled }, func(victims []*proxy.Proxy, rng *rand.Rand) {
			d := longestStall - time.Duration(rng.Int64N(int64(longestStall*3/4)))
			for _, p := range victims {
				p.Stall(d)
			}
			time.Sleep(d)
		}),
	}
}
