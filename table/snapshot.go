package table

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/tabled/tabled/internal/logio"

	"github.com/tabled/tabled/internal/engine/snapshot"
	"github.com/tabled/tabled/log"
)

// SnapshotStore keeps snapshots, of any number of tables, as named objects. [SnapshotDir] and
// package snapshot/s3 give one. Names have slashes, and no other special character.
type SnapshotStore interface {
	// Put stores all of data, or nothing if reading it fails.
	Put(ctx context.Context, name string, data io.Reader) error
	Get(ctx context.Context, name string) (io.ReadCloser, error)
	// List returns the names that have a prefix, which is empty or ends in a slash.
	List(ctx context.Context, prefix string) ([]string, error)
	// Delete does not fail for an object that is gone.
	Delete(ctx context.Context, name string) error
	// String names the store in messages, and holds no secret.
	String() string
}

// SnapshotDir returns the store in a directory.
func SnapshotDir(dir string) SnapshotStore { return snapshot.Dir(dir) }

// SnapshotInfo describes a snapshot.
type SnapshotInfo struct {
	ID string `json:"id"`
	// Table is the name of its log.
	Table string `json:"table"`
	// Origin tells its log from others of that name. On Pulsar it stands for the topic's
	// oldest record, so it changes when that is trimmed, and an empty topic has none.
	Origin   string       `json:"origin,omitzero"`
	Time     time.Time    `json:"time"`
	Position log.Position `json:"position"`
	Rows     int64        `json:"rows"`
	// Bytes is the room that it takes in a view's directory, once it is unpacked.
	Bytes int64 `json:"bytes"`
	// Subset is the partitions that its view held, unless it held all.
	Subset []int `json:"subset,omitempty"`
}

func infoOf(m *snapshot.Manifest) SnapshotInfo {
	return SnapshotInfo{m.ID, m.Table, m.Origin, m.Time, m.Position, m.Rows, m.Bytes(), m.Subset}
}

// SnapshotWriter writes a snapshot as one stream, as a [View] does.
type SnapshotWriter interface {
	WriteSnapshot(ctx context.Context, w io.Writer) error
}

// WriteSnapshot catches up with the log, and writes a compressed copy of the view. Reads and
// tailing go on meanwhile. [SaveSnapshot] puts the copy in a store, and [SeedFromStream]
// starts another view from it.
func (v *View[V]) WriteSnapshot(ctx context.Context, w io.Writer) error {
	return v.engine.WriteSnapshot(ctx, w)
}

// SaveSnapshot writes a snapshot of a view to a store, where it appears whole or not at all.
// Unless keep is zero, it then deletes all but the newest keep snapshots of the same log,
// mapping, subset and version.
func SaveSnapshot(ctx context.Context, view SnapshotWriter, to SnapshotStore, keep int) (SnapshotInfo, error) {
	if keep < 0 {
		return SnapshotInfo{}, fmt.Errorf("cannot keep %d snapshots; give 1 or more, or 0 for all", keep)
	}
	out, in := io.Pipe()
	var writer sync.WaitGroup
	writer.Go(func() { in.CloseWithError(view.WriteSnapshot(ctx, in)) })
	m, err := snapshot.Save(ctx, to, out)
	out.CloseWithError(err)
	if writer.Wait(); err != nil {
		return SnapshotInfo{}, err
	}
	if keep > 0 {
		err = snapshot.Prune(ctx, to, m.Series, m.Source, keep)
	}
	return infoOf(m), err
}

// ListSnapshots describes the readable snapshots in a store, the newest first.
func ListSnapshots(ctx context.Context, in SnapshotStore) ([]SnapshotInfo, error) {
	return listSnapshots(ctx, in, "", func(snapshot.Source) bool { return true })
}

// Snapshots describes the snapshots in a store that could seed a view like this one, the
// newest first. The view must be ready.
func (v *View[V]) Snapshots(ctx context.Context, in SnapshotStore) ([]SnapshotInfo, error) {
	s, err := v.engine.Snapshot()
	if err != nil {
		return nil, err
	}
	series, source := snapshot.SeriesOf(s.State), snapshot.Source{Load: s.State.Load}
	s.Close()
	if source.Origin, err = logio.Origin(ctx, v.engine.Log); err != nil {
		return nil, err
	}
	return listSnapshots(ctx, in, series.Dir(), source.Is)
}

func listSnapshots(ctx context.Context, in SnapshotStore, prefix string, wanted func(snapshot.Source) bool) (all []SnapshotInfo, _ error) {
	for r, err := range snapshot.List(ctx, in, prefix) {
		if err == nil && wanted(r.Source) {
			all = append(all, infoOf(&r.Manifest))
		} else if err != nil && !errors.Is(err, log.ErrCorrupt) && !errors.Is(err, log.ErrFormat) && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return all, nil
}

// RestoreOptions choose the snapshot for [RestoreSnapshot]. Only Table is required.
type RestoreOptions struct {
	// Table is the [SnapshotInfo.Table] to restore. If several logs have had that name, give
	// its [SnapshotInfo.Origin] instead.
	Table string
	// Before, unless zero, leaves out the snapshots that were taken later.
	Before time.Time
}

// RestoreSnapshot calls write with each row of a table's newest snapshot, as a record with its
// headers, time and deadline. The record is lent for the call. To put a backup into a new
// topic, pass [Pipeline.Append] as write.
//
// Of a fleet's table it takes each shard's newest snapshot. It unpacks them under [os.TempDir],
// and returns those that it used. If there is none, the error is [log.ErrNotFound].
func RestoreSnapshot(ctx context.Context, from SnapshotStore, opts RestoreOptions, write func(log.Record) error) (used []SnapshotInfo, _ error) {
	parts, err := snapshot.Backup(ctx, from, opts.Table, opts.Before)
	for i := 0; i < len(parts) && err == nil; i++ {
		var dir string
		if dir, err = os.MkdirTemp("", "tabled-restore-"); err == nil {
			err = errors.Join(parts[i].EachRecord(dir, write), os.RemoveAll(dir))
			used = append(used, infoOf(&parts[i].Manifest))
		}
	}
	return used, err
}

// Seed is a source of snapshots that a new view may start from, so that it need not read the
// whole log. See [Options.Seeds].
type Seed struct{ source snapshot.Seed }

// SeedFrom returns the seed that is a store's newest usable snapshot.
func SeedFrom(store SnapshotStore) Seed { return Seed{snapshot.SeedFromStore(store)} }

// SeedFromStream returns the seed that another view's [View.WriteSnapshot] gives, as the
// daemon's route for snapshots does. name is for messages.
func SeedFromStream(name string, open func(context.Context) (io.ReadCloser, error)) Seed {
	return Seed{snapshot.SeedFromStream(name, open)}
}
