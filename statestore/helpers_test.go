package statestore_test

import (
	"context"
	"errors"
	"maps"
	"sync/atomic"
	"testing"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
	"github.com/tabled/tabled/statestore"
)

const (
	local   = statestore.Local
	cluster = statestore.Cluster
	unset   = statestore.Unset
)

type (
	values = map[string]string
	patch  = statestore.Patch
)

// spyLog counts what is stored in an embedded log, and can interfere.
type spyLog struct {
	*embedded.Log
	records, bytes atomic.Int64
	// around, unless nil, makes each append by calling store.
	around func(records []log.Record, store func() error) error
	// adjust, unless nil, changes the log's description.
	adjust func(*log.Info)
}

func newLog(t *testing.T, partitions int) *spyLog {
	t.Helper()
	lg := must(embedded.Open(t.Context(), embedded.Config{Dir: t.TempDir(), ManualCompaction: true, IfMissing: log.CreateOptions{Partitions: partitions}}))
	t.Cleanup(func() { check(t, lg.Close()) })
	return &spyLog{Log: lg}
}

func (l *spyLog) Info(ctx context.Context) (log.Info, error) {
	info, err := l.Log.Info(ctx)
	if l.adjust != nil {
		l.adjust(&info)
	}
	return info, err
}

func (l *spyLog) Append(ctx context.Context, partition int, records []log.Record, check log.Check) (id log.EventID, err error) {
	store := func() error {
		if err := must(l.Info(ctx)).Validate(partition, records); err != nil {
			return err
		}
		if id, err = l.Log.Append(ctx, partition, records, check); err == nil {
			for _, r := range records {
				l.records.Add(1)
				l.bytes.Add(int64(len(r.Key) + len(r.Value)))
			}
		}
		return err
	}
	if l.around != nil {
		err = l.around(records, store)
	} else {
		err = store()
	}
	return id, err
}

// beforeNextAppend runs fn once, just ahead of the log's next append.
func (l *spyLog) beforeNextAppend(fn func()) {
	l.around = func(_ []log.Record, store func() error) error {
		l.around = nil
		fn()
		return store()
	}
}

// loseAnswers makes each append succeed and report an unknown outcome.
func (l *spyLog) loseAnswers() {
	l.around = func(_ []log.Record, store func() error) error { return errors.Join(store(), log.ErrUnknownOutcome) }
}

func open(t *testing.T, cfg statestore.Config) *statestore.Store {
	t.Helper()
	s, err := statestore.Open(t.Context(), cfg)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

// eachBackend runs a test with the cluster scope in each kind of store.
func eachBackend(t *testing.T, test func(*testing.T, statestore.Config)) {
	t.Run("log", func(t *testing.T) { test(t, statestore.Config{Cluster: newLog(t, 3)}) })
	t.Run("provider", func(t *testing.T) { test(t, statestore.Config{ClusterProvider: newMemory()}) })
	t.Run("patcher", func(t *testing.T) { test(t, statestore.Config{ClusterProvider: &patcher{memory: newMemory()}}) })
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errOf[T any](_ T, err error) error { return err }

func wantErr(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

type getter interface {
	Get(context.Context, statestore.Scope) (statestore.State, error)
}

func wantState(t *testing.T, g getter, scope statestore.Scope, version int64, want values) {
	t.Helper()
	got, err := g.Get(t.Context(), scope)
	if err != nil || got.Version != version || got.Values == nil || !maps.Equal(got.Values, want) {
		t.Fatalf("%s state = version %d, %.60q, error %v; want version %d, %.60q", scope, got.Version, got.Values, err, version, want)
	}
}
