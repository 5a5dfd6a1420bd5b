package linear_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tabled/tabled/internal/testkit/effort"
	"github.com/tabled/tabled/internal/testkit/linear"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
)

const patience = 3 * time.Minute

func TestMain(m *testing.M) {
	linear.ServeIfChild(openLogs)
	goleak.VerifyTestMain(m)
}

// openLogs takes the name of a planted bug, if any, a colon and a directory.
func openLogs(ctx context.Context, description string) (linear.Logs, error) {
	bug, dir, _ := strings.Cut(description, ":")
	open := func(name string, partitions int) (log.Log, error) {
		lg, err := embedded.Open(ctx, embedded.Config{
			Dir: filepath.Join(dir, name), SegmentBytes: 4 << 10, DirtyRatio: 0.05,
			IfMissing: log.CreateOptions{Partitions: partitions, TombstoneRetention: 500 * time.Millisecond},
		})
		if err == nil && bug != "" {
			return bugs[bug].plant(lg), nil
		}
		return lg, err
	}
	rows, rowsErr := open("rows", 1)
	states, statesErr := open("states", 2)
	return linear.Logs{Table: rows, State: states}, errors.Join(rowsErr, statesErr)
}

// start uses one process, since only one may own an embedded log.
func start(t *testing.T, seed uint64, bug, dir string) *linear.Run {
	run := linear.Start(linear.Config{Seed: seed, Processes: 1, Logs: bug + ":" + dir})
	t.Cleanup(run.Close)
	return run
}

func awaitCommits(t *testing.T, run *linear.Run, more int) {
	t.Helper()
	want := run.Counts().Commits() + more
	for deadline := time.Now().Add(patience); run.Counts().Commits() < want; time.Sleep(time.Millisecond) {
		if err := run.Err(); err != nil || time.Now().After(deadline) {
			t.Fatalf("the writers are stuck at %+v: %v; errors %v", run.Counts(), err, run.Errors())
		}
	}
}

func finish(t *testing.T, run *linear.Run) []linear.Call {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	history, err := run.Finish(ctx)
	if run.Close(); err != nil {
		t.Fatalf("%v; errors %v", err, run.Errors())
	}
	return history
}

func TestLinearizableOnEmbedded(t *testing.T) {
	effort.Slow(t)
	each := 1000
	if effort.Soak() {
		each = 20_000
	}
	dir, rng := t.TempDir(), rand.New(rand.NewPCG(1, 0))
	run := start(t, 1, "", dir)
	for c := run.Counts(); min(c.RowCommits, c.StateCommits) < each; c = run.Counts() {
		awaitCommits(t, run, 50+rng.IntN(300))
		run.Kill(0)
	}
	if err := linear.Check(finish(t, run), patience); err != nil {
		t.Error(err)
	}
	counts := run.Counts()
	t.Logf("%+v; errors %v", counts, run.Errors())
	if counts.Unknown == 0 || counts.Conflicts == 0 || counts.Increments == 0 {
		t.Errorf("the run lacks unknown outcomes, conflicts or increments: %+v", counts)
	}

	logs, err := openLogs(t.Context(), ":"+dir)
	if err != nil {
		t.Fatal(err)
	}
	for lg, commits := range map[log.Log]int{logs.Table: counts.RowCommits, logs.State: counts.StateCommits} {
		if n, err := linear.Records(t.Context(), lg); err != nil || n >= commits {
			t.Errorf("a log holds %d records of %d commits, so it was not compacted; error %v", n, commits, err)
		}
		if err := lg.Close(); err != nil {
			t.Error(err)
		}
	}
}
