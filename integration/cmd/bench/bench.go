package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"

	"github.com/tabled/tabled/integration/internal/product"
)

// bench is one run of the program, with all that its suites share.
type bench struct {
	plan
	dir  string // removed at the end
	self string // this program
	out  io.Writer

	binary       string
	kafkaCluster *cluster
	clusters     []*cluster // all that were started
	coldStarts   []coldStart
	verdicts     []verdict
}

func newBench(p plan, out io.Writer) (b *bench, err error) {
	b = &bench{plan: p, out: out}
	if b.self, err = os.Executable(); err != nil {
		return nil, err
	}
	b.dir, err = os.MkdirTemp("", "tabled-bench-")
	return b, err
}

func (b *bench) close() {
	for _, c := range b.clusters {
		c.stop()
	}
	_ = os.RemoveAll(b.dir) // temporary in any case
}

// tabled returns the path of the command, which it builds once.
func (b *bench) tabled(ctx context.Context) (path string, err error) {
	if b.binary == "" {
		progress("building tabled")
		b.binary, err = product.Build(ctx, b.dir)
	}
	return b.binary, err
}

// child returns a command that runs one of [children]. Whatever needs much
// memory runs in one, since every later child would inherit this process's peak.
func (b *bench) child(ctx context.Context, name string, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, b.self, append([]string{name}, args...)...)
}

// figures are the outcome of one run. Each name heads a column, so it gives the unit.
type figures map[string]float64

// trial is one contender's part in a measurement.
type trial struct {
	name string
	// run is given an empty directory, which is removed afterwards.
	run func(ctx context.Context, state string) (figures, error)
}

// alternate runs the trials in turn, prints their medians with the ratios to
// the first trial's, and returns the medians by name. Each round starts with
// another trial, so that none always meets the broker cold.
func (b *bench) alternate(ctx context.Context, title string, trials ...trial) (map[string]figures, error) {
	progress("%s", title)
	results := make([]result, len(trials))
	for round := range b.runs {
		for turn := range trials {
			i := (round + turn) % len(trials)
			f, err := b.runOnce(ctx, trials[i])
			if err != nil {
				return nil, fmt.Errorf("%s: %s: %w", title, trials[i].name, err)
			}
			progress("  run %d, %s: %v", round+1, trials[i].name, f)
			results[i] = result{trials[i].name, append(results[i].runs, f)}
		}
	}
	medians := map[string]figures{}
	for _, r := range results {
		medians[r.name] = r.medians()
	}
	return medians, report(b.out, title, results)
}

func (b *bench) runOnce(ctx context.Context, t trial) (figures, error) {
	state, err := os.MkdirTemp(b.dir, "state-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(state)
	settleDisks() // or this run would wait for the writes of the last
	return t.run(ctx, state)
}

// verdict says whether a target was met.
type verdict struct {
	what, peer, unit string
	ours, theirs     float64
	result, target   string // such as "6.3x as fast" and "6x"
	met              bool
}

// judge adds to the summary that ends the run.
func (b *bench) judge(v verdict) { b.verdicts = append(b.verdicts, v) }

func (b *bench) judgeAtMost(what, peer string, mine, theirs float64, unit string, limit float64) {
	b.judge(verdict{
		what: what, peer: peer, unit: unit, ours: mine, theirs: theirs,
		result: fmt.Sprintf("%.2fx", mine/theirs), target: fmt.Sprintf("at most %gx", limit), met: mine/theirs <= limit,
	})
}
