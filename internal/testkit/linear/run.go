package linear

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

const (
	writers = 8
	// Each client serves two writers, so calls race within a client and between them.
	clients = 4

	callTimeout = 30 * time.Second
	hangTimeout = 3 * time.Minute
	// failurePause keeps an outage from filling the history.
	failurePause = 20 * time.Millisecond
)

// Config describes a [Run].
type Config struct {
	Seed uint64
	// Processes is how many children share the writers, from 1 to 4.
	Processes int
	// Logs describes two empty logs to the function given to [ServeIfChild].
	Logs string
}

// Counts sum up a history.
type Counts struct {
	// RowCommits and StateCommits are acknowledged writes, without the counters'.
	RowCommits, StateCommits int
	// Increments are those acknowledged, of both counters.
	Increments                        int
	Reads, Conflicts, Failed, Unknown int
	Kills                             int
}

// Commits returns the acknowledged writes that Porcupine is given.
func (c Counts) Commits() int { return c.RowCommits + c.StateCommits }

// Run is a workload in progress.
type Run struct {
	began     time.Time
	processes []*process
	writers   []*writer
	stop      context.CancelFunc
	working   sync.WaitGroup

	mu      sync.Mutex
	history []Call
	counts  Counts
	errors  map[string]int
	err     error
}

// Start starts the writers. The caller must call [Run.Close].
func Start(cfg Config) *Run {
	ctx, stop := context.WithCancel(context.Background())
	r := &Run{began: time.Now(), stop: stop, errors: map[string]int{}}
	for range cfg.Processes {
		r.processes = append(r.processes, &process{logs: cfg.Logs})
	}
	for n := range writers {
		w := &writer{
			run: r, number: n, rng: rand.New(rand.NewPCG(cfg.Seed, uint64(n))),
			seen: map[string]Result{}, steps: map[Kind]int{}, owed: map[Kind]bool{},
		}
		r.writers = append(r.writers, w)
		r.working.Go(func() {
			for ctx.Err() == nil {
				w.turn()
			}
		})
	}
	return r
}

func (r *Run) call(op Op) Result {
	if op.Client = op.Writer % clients; op.Timeout == 0 {
		op.Timeout = callTimeout
	}
	start := time.Since(r.began)
	result, err := r.processes[op.Client%len(r.processes)].do(op)
	if err != nil {
		result = Result{Outcome: Unknown, Error: "the process failed"}
	}
	r.record(Call{op, result, start, time.Since(r.began)}, err)
	if result.Error != "" {
		time.Sleep(failurePause)
	}
	return result
}

func (r *Run) record(c Call, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.history = append(r.history, c); r.err == nil {
		r.err = err
	}
	if c.Result.Error != "" {
		r.errors[fmt.Sprintf("%s: %.200s", c.Result.Outcome, c.Result.Error)]++
	}
	switch kind := c.Op.Kind; {
	case c.Result.Outcome == Conflict:
		r.counts.Conflicts++
	case c.Result.Outcome == Unknown && !kind.reads():
		r.counts.Unknown++
	case c.Result.Outcome != OK:
		r.counts.Failed++
	case kind.reads(), kind.counts() && c.Op.Step == 0:
		r.counts.Reads++
	case kind.counts():
		r.counts.Increments++
	case kind.onTable():
		r.counts.RowCommits++
	default:
		r.counts.StateCommits++
	}
}

// Counts sums up the history so far.
func (r *Run) Counts() Counts {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.counts
}

// Errors returns how often calls have ended with each error.
func (r *Run) Errors() map[string]int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.errors)
}

// Err returns why a child process has ended or hung by itself, if one has.
func (r *Run) Err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}

// Kill kills one of the processes. Another takes its place, with new views.
func (r *Run) Kill(process int) {
	r.processes[process].kill()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counts.Kills++
}

// Finish stops the writers, has each complete its increments, and reads every
// object in a new process. It returns the history for [Check].
func (r *Run) Finish(ctx context.Context) ([]Call, error) {
	r.stop()
	r.working.Wait()
	going := func() bool { return ctx.Err() == nil && r.Err() == nil }
	for _, w := range r.writers {
		for _, counter := range counters {
			for w.owed[counter] && going() {
				w.count(counter)
			}
		}
	}
	r.Close()
	insist := func(kind Kind, names ...string) {
		for _, name := range names {
			for done := false; !done && going(); {
				done = r.call(Op{Kind: kind, Object: name}).settled()
			}
		}
	}
	insist(ReadRows, groups...)
	insist(GetState, components...)
	// A last version bounds the places where an unknown write can have come.
	insist(ClearState, components...)
	for _, counter := range counters {
		insist(counter, string(counter))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.history), errors.Join(ctx.Err(), r.err)
}

// Close stops the writers and ends the processes.
func (r *Run) Close() {
	r.stop()
	r.working.Wait()
	for _, p := range r.processes {
		p.kill()
	}
}
