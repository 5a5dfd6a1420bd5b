package catalog_test

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
	"github.com/tabled/tabled/statestore"
	"github.com/tabled/tabled/table"
)

// scripted is a backend whose Open is a test's.
type scripted struct {
	broker
	open func(ctx context.Context, name string) (log.Log, error)
}

func (s scripted) Open(ctx context.Context, name string, _ bool) (log.Log, error) {
	return s.open(ctx, name)
}

// gated is a log whose End first passes a gate.
type gated struct {
	log.Log
	gate func(context.Context) error
}

func (g gated) End(ctx context.Context) (log.Position, error) {
	if err := g.gate(ctx); err != nil {
		return log.Position{}, err
	}
	return g.Log.End(ctx)
}

func gatedCatalog(t *testing.T, gate func(context.Context) error) *catalog.Local {
	dir := t.TempDir()
	tables := catalog.NewLocal(scripted{open: func(ctx context.Context, name string) (log.Log, error) {
		lg, err := embedded.Open(ctx, embedded.Config{Dir: filepath.Join(dir, name)})
		return gated{lg, gate}, err
	}}, catalog.Options{StateTable: "state"})
	t.Cleanup(func() { _ = tables.Close() })
	return tables
}

func load(ctx context.Context, tables catalog.Catalog, name string) error {
	reader, err := tables.Reader(ctx, name)
	if err != nil {
		return err
	}
	return reader.Ready(ctx)
}

func TestATableThatHangsHoldsUpNoOther(t *testing.T) {
	entered, result := make(chan struct{}), make(chan error)
	sound := broker{dir: t.TempDir()}
	tables := catalog.NewLocal(scripted{open: func(ctx context.Context, name string) (log.Log, error) {
		if name != "slow" {
			return sound.Open(ctx, name, false)
		}
		close(entered)
		<-ctx.Done()
		return nil, ctx.Err()
	}}, catalog.Options{})
	go func() { result <- load(t.Context(), tables, "slow") }()
	<-entered
	if err := load(t.Context(), tables, "sound"); err != nil {
		t.Error(err)
	}
	if statuses, err := tables.Statuses(t.Context()); err != nil || len(statuses) != 1 || statuses["sound"].State != table.StateReady {
		t.Errorf("Statuses = %v, %v", statuses, err)
	}
	if err := tables.Close(); err != nil {
		t.Error(err)
	}
	if err := <-result; !errors.Is(err, log.ErrClosed) {
		t.Errorf("the call that Close interrupted = %v", err)
	}
}

func TestAFailedLoadIsShownAndTriedAgain(t *testing.T) {
	var mended atomic.Bool
	tables := gatedCatalog(t, func(context.Context) error {
		if mended.Load() {
			return nil
		}
		return log.ErrDenied
	})
	if err := load(t.Context(), tables, "t"); !errors.Is(err, log.ErrDenied) {
		t.Fatalf("first load = %v", err)
	}
	statuses, _ := tables.Statuses(t.Context())
	if s := statuses["t"]; s.State != table.StateFailed || !strings.Contains(s.Error, "denied") {
		t.Errorf("status after the failure = %+v", s)
	}
	mended.Store(true)
	if err := load(t.Context(), tables, "t"); err != nil {
		t.Fatalf("second load = %v", err)
	}
	statuses, _ = tables.Statuses(t.Context())
	if s := statuses["t"]; s.State != table.StateReady || s.Error != "" {
		t.Errorf("status after the retry = %+v", s)
	}
}

func TestCloseInterruptsTheFirstLoadOfState(t *testing.T) {
	entered, result := make(chan struct{}), make(chan error)
	enter := sync.OnceFunc(func() { close(entered) })
	tables := gatedCatalog(t, func(ctx context.Context) error {
		enter()
		<-ctx.Done()
		return ctx.Err()
	})
	go func() {
		_, err := tables.States(statestore.Cluster).Get(t.Context(), "c")
		result <- err
	}()
	<-entered
	if err := tables.Close(); err != nil {
		t.Error(err)
	}
	if err := <-result; !errors.Is(err, log.ErrClosed) {
		t.Errorf("Get = %v", err)
	}
}

func TestCallersShareOneTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var opens atomic.Int32
		tables := catalog.NewLocal(scripted{open: func(context.Context, string) (log.Log, error) {
			opens.Add(1)
			time.Sleep(time.Minute)
			return nil, log.ErrUnavailable
		}}, catalog.Options{})
		defer tables.Close()
		var callers sync.WaitGroup
		for range 20 {
			callers.Go(func() {
				if _, err := tables.Writer(t.Context(), "t"); !errors.Is(err, log.ErrUnavailable) {
					t.Errorf("Writer = %v", err)
				}
			})
		}
		callers.Wait()
		if opens.Load() != 1 {
			t.Errorf("the log was opened %d times", opens.Load())
		}
	})
}

func TestOnlyAnExpectedTableIsRememberedAsMissing(t *testing.T) {
	tables := catalog.NewLocal(scripted{open: func(context.Context, string) (log.Log, error) { return nil, log.ErrNotFound }},
		catalog.Options{Tables: map[string]catalog.View{"expected": {}}})
	defer tables.Close()
	for _, name := range []string{"expected", "mistyped"} {
		if err := load(t.Context(), tables, name); !errors.Is(err, log.ErrNotFound) {
			t.Errorf("load of %s = %v", name, err)
		}
	}
	if statuses, _ := tables.Statuses(t.Context()); len(statuses) != 1 || statuses["expected"].State != table.StateFailed {
		t.Errorf("Statuses = %v", statuses)
	}
}
