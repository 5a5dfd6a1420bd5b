package promise

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// seeding is what a view did with its snapshot.
type seeding int

const (
	notSeeded seeding = iota
	wasSeeded
	refusedDamage
)

// takeSnapshot sometimes replaces a closed view's directory with a snapshot of the steady view.
func (v *reader) takeSnapshot() {
	if !v.cfg.Seeding || v.choice.IntN(3) > 0 {
		return
	}
	var source View
	v.record(func() { source = v.views["the "+string(steady)+" view"] })
	ctx, cancel := context.WithTimeout(v.life, 100*v.cfg.Pace)
	defer cancel()
	v.ok(v.name, v.replaceBySnapshot(ctx, source, v.choice.IntN(3) == 0))
}

func (v *reader) replaceBySnapshot(ctx context.Context, source View, damage bool) error {
	writer, ok := source.(table.SnapshotWriter)
	if !ok {
		return errors.New("no view gives it a snapshot")
	}
	var stream bytes.Buffer
	if err := writer.WriteSnapshot(ctx, &stream); err != nil {
		return fmt.Errorf("take a snapshot: %w", err)
	}
	if v.snapshot, v.damaged = stream.Bytes(), damage; damage {
		v.snapshot[v.choice.IntN(len(v.snapshot))] ^= 1 << v.choice.IntN(8)
	}
	return os.RemoveAll(v.dir())
}

// seedOthers starts views from snapshots of source, until one has been seeded and another has
// refused a damaged one. Both must then catch up, and are judged like any other.
func (v *reader) seedOthers(source View) bool {
	var others sync.WaitGroup
	defer others.Wait()
	for n, role := range []role{seeded, refusing} {
		other, want := newReader(v.Run, role, seededStream+readerStreams*n), []seeding{wasSeeded, refusedDamage}[n]
		v.spawn(&others, other.name, func() bool {
			// A snapshot may be stale before it is used, and a flipped bit may be refused as something else.
			for !v.ok(other.name, other.replaceBySnapshot(v.life, source, role == refusing)) || !other.session() || other.seeding != want {
				if !sleep(v.life, v.cfg.Pace) {
					return false
				}
			}
			return true
		})
	}
	return true
}

func (v *reader) seeds() []table.Seed {
	snapshot := v.snapshot
	if v.snapshot = nil; snapshot == nil {
		return nil
	}
	return []table.Seed{table.SeedFromStream("the steady view", func(context.Context) (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(snapshot)), nil
	})}
}

func (v *reader) countSeed(view View) {
	seed := view.Status().Seed
	v.seeding = notSeeded
	v.record(func() {
		switch {
		case strings.HasPrefix(seed, "seeded"):
			v.seeding = wasSeeded
			v.counts.Seeded++
		case v.damaged && strings.Contains(seed, log.ErrCorrupt.Error()):
			v.seeding = refusedDamage
			v.counts.Refused++
		case seed != "":
			v.counts.NotSeeded++
		}
	})
}
