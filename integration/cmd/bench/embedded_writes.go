package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"golang.org/x/sync/errgroup"

	"github.com/tabled/tabled/log/embedded"
	"github.com/tabled/tabled/table"
)

const (
	pebbleSet        = "Pebble"
	syncedRateFigure = "writes/s"
)

func (b *bench) judgeSyncedWrites(ctx context.Context, writers int) error {
	enter := func(store string) trial {
		return trial{store, func(ctx context.Context, state string) (f figures, err error) {
			output, _, err := runChild(b.child(ctx, syncedWritesChild, store, state, strconv.Itoa(writers), strconv.Itoa(b.records)))
			if err == nil {
				err = json.Unmarshal(output, &f)
			}
			return f, err
		}}
	}
	what := fmt.Sprintf("embedded synced writes, %d at a time", writers)
	m, err := b.alternate(ctx, "Rate of "+what, enter(ours), enter(pebbleSet))
	if err != nil {
		return err
	}
	rate, theirs := m[ours][syncedRateFigure], m[pebbleSet][syncedRateFigure]
	b.judge(verdict{
		what: what, peer: pebbleSet, unit: syncedRateFigure, ours: rate, theirs: theirs,
		result: fmt.Sprintf("%.2fx as fast", rate/theirs), target: "1x", met: rate >= theirs,
	})
	return nil
}

// syncedStore is a store whose every write is on the disk when it returns.
type syncedStore struct {
	put   func(key, value []byte) error
	close func() error
	// contents opens the store again, once it is closed.
	contents func() (digest, error)
}

var syncedStores = map[string]func(ctx context.Context, dir string) (syncedStore, error){
	ours:      openSyncedLog,
	pebbleSet: openSyncedPebble,
}

func openSyncedLog(ctx context.Context, dir string) (syncedStore, error) {
	lg, err := embedded.Open(ctx, embedded.Config{Dir: dir})
	if err != nil {
		return syncedStore{}, err
	}
	writer := table.NewWriter(lg, table.Bytes(), table.WriterOptions{})
	return syncedStore{
		put: func(key, value []byte) error {
			_, err := writer.Put(ctx, string(key), value)
			return err
		},
		close:    lg.Close,
		contents: func() (digest, error) { return digestEmbedded(ctx, dir) },
	}, nil
}

func openSyncedPebble(_ context.Context, dir string) (syncedStore, error) {
	db, err := pebble.Open(dir, &pebble.Options{})
	if err != nil {
		return syncedStore{}, err
	}
	return syncedStore{
		put:      func(key, value []byte) error { return db.Set(key, value, pebble.Sync) },
		close:    db.Close,
		contents: func() (digest, error) { return digestPebble(dir) },
	}, nil
}

func digestPebble(dir string) (d digest, err error) {
	db, err := pebble.Open(dir, &pebble.Options{ReadOnly: true})
	if err != nil {
		return d, err
	}
	defer db.Close()
	rows, err := db.NewIter(nil)
	if err != nil {
		return d, err
	}
	for rows.First(); rows.Valid(); rows.Next() {
		d.add(rows.Key(), rows.Value())
	}
	return d, rows.Close()
}

// writeSynced takes STORE DIR WRITERS RECORDS, and prints figures.
//
// Some records go in before the clock starts: Pebble syncs faster once it has
// old log files to write over, as it has for all but the start of its life.
func writeSynced(ctx context.Context, args []string) error {
	writers, err1 := strconv.Atoi(args[2])
	records, err2 := strconv.Atoi(args[3])
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	w := workloads["unique"].resized(records)
	warmUp, timed := max(1, w.records/20), max(1, min(w.records/20, writers*w.records/400))
	w.records = warmUp + timed
	writes := slices.Collect(w.all())

	store, err := syncedStores[args[0]](ctx, args[1])
	if err != nil {
		return err
	}
	err = store.putAll(writes[:warmUp], 256)
	start := time.Now()
	if err == nil {
		err = store.putAll(writes[warmUp:], writers)
	}
	took := time.Since(start)
	if err := errors.Join(err, store.close()); err != nil {
		return err
	}

	var want digest
	for _, r := range writes {
		want.add(r.key, r.value)
	}
	if got, err := store.contents(); err != nil {
		return err
	} else if got != want {
		return fmt.Errorf("the store is wrong: it has %v, and should have %v", got, want)
	}
	return json.NewEncoder(os.Stdout).Encode(figures{syncedRateFigure: float64(timed) / took.Seconds()})
}

func (s syncedStore) putAll(writes []write, writers int) error {
	var group errgroup.Group
	for first := range writers {
		group.Go(func() error {
			for i := first; i < len(writes); i += writers {
				if err := s.put(writes[i].key, writes[i].value); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}
