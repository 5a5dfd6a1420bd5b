package catalog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tabled/tabled/internal/engine"
	"github.com/tabled/tabled/internal/logio/partitioner"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// Shard is the partitions from First to Last, Step apart.
type Shard struct{ First, Last, Step int }

// ShardOf returns one of some shards. Partition p is in shard p mod shards.
func ShardOf(number, shards, partitions int) Shard {
	if last := number + (partitions-1-number)/shards*shards; last > number {
		return Shard{number, last, shards}
	}
	return Shard{number, number, 1}
}

// Partitions lists them in order.
func (s Shard) Partitions() (partitions []int) {
	for p := s.First; p <= s.Last; p += s.Step {
		partitions = append(partitions, p)
	}
	return partitions
}

// Holds reports whether a partition is in the shard.
func (s Shard) Holds(partition int) bool {
	return partition >= s.First && partition <= s.Last && (partition-s.First)%s.Step == 0
}

// A shard's slot is named by its table, then shardMark, which no table's name has, and its partitions.
const shardMark = "%"

func (s Shard) slotName(name string) string {
	return name + shardMark + fmt.Sprintf("%d-%d-%d", s.First, s.Last, s.Step)
}

// tableOf returns the table of a slot.
func tableOf(slotName string) string {
	name, _, _ := strings.Cut(slotName, shardMark)
	return name
}

func isShard(slotName string) bool { return strings.Contains(slotName, shardMark) }

// checkSlot takes a table's name, or that of a shard which [Local.Shard] was asked for.
func (l *Local) checkSlot(name string) error {
	if _, asked := l.shards.Load(name); asked {
		return nil
	}
	return CheckName(name)
}

// Sharded is a [Catalog] that can hold some shards of a table, each as a view of its own.
// Its methods take only valid names.
type Sharded interface {
	// Layout asks the log what it is now, and returns the partitioners that may place its keys.
	Layout(ctx context.Context, name string) (log.Info, partitioner.Candidates, error)
	// Shard returns the view of a shard, which may still be loading. seed gives the seed that it tries first.
	Shard(ctx context.Context, name string, shard Shard, seed func() table.Seed) (ShardView, error)
	// WithKeyFormat has a reader take every spelling of a key that the table's key format takes.
	WithKeyFormat(name string, r Reader) Reader
	// KeepShards closes the views of a table's other shards, and removes their files.
	KeepShards(ctx context.Context, name string, keep []Shard) error
}

// ShardView is the view of one shard.
type ShardView struct {
	Reader
	// Engine has what a reader does not show: tombstones, and the evidence of routing.
	Engine *engine.View
	held   *opened
}

// PatchIf writes under conditions that this view checks.
func (v ShardView) PatchIf(ctx context.Context, patch table.Patch[[]byte], conditions map[string]table.Condition, meta Metadata) (log.Position, error) {
	return v.held.writer.PatchIf(ctx, v.held.view, patch, conditions, meta.options()...)
}

// Layout implements [Sharded].
func (l *Local) Layout(ctx context.Context, name string) (log.Info, partitioner.Candidates, error) {
	lg, err := l.log(ctx, name, false)
	if err != nil {
		return log.Info{}, nil, err
	}
	info, err := lg.Info(ctx)
	return info, partitioner.For(lg, l.viewOf(name).Partitioner), err
}

// Shard implements [Sharded].
func (l *Local) Shard(ctx context.Context, name string, shard Shard, seed func() table.Seed) (ShardView, error) {
	slotName := shard.slotName(name)
	if _, known := l.shards.Load(slotName); !known {
		l.shards.Store(slotName, seededShard{shard, seed()})
	}
	held, err := l.withView(ctx, slotName)
	if err != nil {
		return ShardView{}, err
	}
	e := engine.PeersOf(held.log).ViewOf(shard.Partitions())
	if e == nil {
		return ShardView{}, fmt.Errorf("%w: the view of a shard of %q has ended: %s", log.ErrClosed, name, held.view.Status().Error)
	}
	return ShardView{held.reader(), e, held}, nil
}

type seededShard struct {
	Shard
	seed table.Seed
}

// shardView returns the options of the shard that has a slot.
func (l *Local) shardView(slotName string, s seededShard) View {
	view := l.viewOf(tableOf(slotName))
	view.Seeds = append([]table.Seed{s.seed}, view.Seeds...)
	if view.Subset = s.Partitions(); view.Dir != "" {
		view.Dir = filepath.Join(view.Dir, dirName(slotName))
	}
	if view.Logger != nil {
		view.Logger = view.Logger.With("shard", s.First)
	}
	return view
}

// borrowLog gives a shard the log and the writer of its table.
func (l *Local) borrowLog(ctx context.Context, slotName string, held *opened) error {
	owner, err := l.withLog(ctx, tableOf(slotName), false)
	if err == nil {
		held.log, held.writer, held.borrowed, held.failure = owner.log, owner.writer, true, ""
		engine.PeersOf(held.log).Evidence.Sharded.Store(true)
	}
	return err
}

// KeepShards implements [Sharded].
func (l *Local) KeepShards(ctx context.Context, name string, keep []Shard) error {
	l.mu.Lock()
	open := slices.Collect(maps.Keys(l.slots))
	l.mu.Unlock()
	isDropped := func(slotName string) bool {
		return strings.HasPrefix(slotName, name+shardMark) && !slices.ContainsFunc(keep, func(s Shard) bool { return s.slotName(name) == slotName })
	}
	var errs []error
	for _, slotName := range open {
		if isDropped(slotName) {
			_, err := l.change(ctx, slotName, func(_ context.Context, held *opened) error {
				defer func() { *held = opened{} }()
				return held.close()
			})
			errs = append(errs, err)
		}
	}
	return errors.Join(append(errs, l.removeShards(name, isDropped))...)
}

func (l *Local) removeShards(name string, isDropped func(slotName string) bool) error {
	root, err := l.stateRoot()
	if err != nil {
		return err
	}
	parents := []string{root, filepath.Join(root, shapesDir)}
	if own := l.viewOf(name).Dir; own != "" {
		parents = []string{own}
	}
	for _, parent := range parents {
		entries, _ := os.ReadDir(parent) // it may not be there yet
		for _, entry := range entries {
			partitions, ofTable := strings.CutPrefix(entry.Name(), dirName(name+shardMark))
			if !ofTable || !isDropped(name+shardMark+partitions) {
				continue
			}
			dir := filepath.Join(parent, entry.Name())
			if filepath.Base(parent) == shapesDir {
				shapes, _ := os.ReadDir(dir) // what stays is tried again at the next start
				for _, shape := range shapes {
					err = errors.Join(err, removeView(filepath.Join(dir, shape.Name())))
				}
				_ = os.Remove(dir)
			} else {
				err = errors.Join(err, removeView(dir))
			}
		}
	}
	return err
}

// ShardedHome returns the catalog that holds a table's shards, if that can.
func (r Routed) ShardedHome(name string) (Sharded, bool) {
	home, ok := r.home(name).(Sharded)
	return home, ok
}
