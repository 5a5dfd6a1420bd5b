package fleet

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/logio/partitioner"
	"github.com/tabled/tabled/log"
)

// shardedTable is what this host knows of one table.
type shardedTable struct {
	keySample atomic.Pointer[keySample]

	fleet *Fleet
	name  string
	home  catalog.Sharded

	layout  atomic.Pointer[layout] // nil until the log has answered
	laying  chan struct{}          // its holder alone stores to layout
	reports []atomic.Pointer[report]
	// conflict covers the writes that have beaten those which came through this host.
	conflict atomic.Pointer[log.Position]
}

func newShardedTable(f *Fleet, name string, home catalog.Sharded) *shardedTable {
	return &shardedTable{fleet: f, name: name, home: home, laying: make(chan struct{}, 1), reports: make([]atomic.Pointer[report], len(f.hosts))}
}

// layout is a table's shards, for one log with one number of partitions.
type layout struct {
	logID, logName string
	partitions     int
	candidates     partitioner.Candidates
	shape          catalog.Shape
	// settings is a hash of what two hosts must share for their rows and heads to mean the same.
	settings string
	shards   []*shard
}

// shard is one shard, wherever it is held.
type shard struct {
	catalog.Shard
	hosts []*host // all of them, in rendezvous order
	own   bool

	mu    sync.Mutex           // orders the stores to known
	known atomic.Pointer[head] // nil until a holder has answered
}

func (t *shardedTable) current(ctx context.Context) (*layout, error) {
	if l := t.layout.Load(); l != nil {
		return l, nil
	}
	return t.renew(ctx, nil)
}

// renew asks the log whether a layout still fits it, and returns the one that does.
func (t *shardedTable) renew(ctx context.Context, old *layout) (*layout, error) {
	select {
	case t.laying <- struct{}{}:
		defer func() { <-t.laying }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if l := t.layout.Load(); l != old {
		return l, nil
	}
	info, candidates, err := t.home.Layout(ctx, t.name)
	if err != nil {
		return nil, err
	} else if old != nil && old.logID == info.ID && old.partitions >= info.Partitions {
		return old, nil
	}
	shape, err := t.fleet.Shape(ctx, t.name)
	if err != nil {
		return nil, err
	}
	l := &layout{logID: info.ID, logName: info.Name, partitions: info.Partitions, candidates: candidates, shape: shape, settings: settingsOf(shape, candidates)}
	var own []catalog.Shard
	cfg := t.fleet.cfg
	for number := range min(cfg.Shards, info.Partitions) {
		s := &shard{Shard: catalog.ShardOf(number, cfg.Shards, info.Partitions), hosts: ranked(t.fleet.hosts, t.name, number)}
		if s.own = slices.IndexFunc(s.hosts, func(h *host) bool { return h.self }) < cfg.Replicas; s.own {
			own = append(own, s.Shard)
		}
		l.shards = append(l.shards, s)
	}
	t.layout.Store(l)
	cfg.Logger.Info("placed the table's shards", "table", t.name, "shards", len(l.shards), "own", len(own))
	if err := t.home.KeepShards(context.WithoutCancel(ctx), t.name, own); err != nil {
		cfg.Logger.Warn("could not remove a shard that has moved", "table", t.name, "error", err)
	}
	return l, nil
}

// settingsOf leaves out the indexes, which hosts may gain one at a time.
func settingsOf(shape catalog.Shape, candidates partitioner.Candidates) string {
	shape = maps.Clone(shape)
	maps.DeleteFunc(shape, func(setting, _ string) bool { return strings.HasPrefix(setting, catalog.ShapeIndex) })
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %s", shape, candidates.String())) // fmt sorts a map
	return fmt.Sprintf("%x", sum[:8])
}

// fits reports whether a head is of this layout's log, and knows of no more partitions.
func (l *layout) fits(h *head) bool {
	return h.Position.LogID() == l.logID && h.Partitions <= l.partitions
}

// learn keeps what a head tells of routing. One from a replica that lags may only rule out more.
func (s *shard) learn(h *head) {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := *h
	if old := s.known.Load(); old != nil && old.Partitions > h.Partitions {
		return
	} else if old != nil && old.Partitions == h.Partitions && (old.Position.Covers(h.Position) || !h.Position.Covers(old.Position)) {
		next.Position, next.Explaining = old.Position.Merge(h.Position), old.Explaining&h.Explaining
	}
	s.known.Store(&next)
}

// explaining returns the partitioners that explain the keys of every shard.
func (l *layout) explaining() partitioner.Set {
	set := l.candidates.All()
	for _, s := range l.shards {
		h := s.known.Load()
		if h == nil || h.Partitions != l.partitions {
			return 0
		}
		set &= h.Explaining
	}
	return set
}

// routing says where keys are, as far as was known when it was made.
type routing struct {
	*layout
	// mixed means that a key may have a source in any shard.
	mixed       bool
	partitioner log.Partitioner
}

func (l *layout) routing() routing {
	if len(l.shards) == 1 {
		return routing{layout: l}
	}
	if set := l.explaining(); set != 0 {
		return routing{layout: l, partitioner: l.candidates.First(set)}
	}
	return routing{layout: l, mixed: true}
}

// shardOf is for routing that is not mixed.
func (r routing) shardOf(key string) *shard {
	if len(r.shards) == 1 {
		return r.shards[0]
	}
	return r.shards[r.partitioner.Partition(key, r.partitions)%len(r.shards)]
}

// holds reports whether answers that were asked for under r are still right, given their heads.
func (r routing) holds() bool {
	now := r.routing()
	return r.mixed || !now.mixed && now.partitioner.Name == r.partitioner.Name
}

// narrow returns what a position says of the shard.
func (s *shard) narrow(position log.Position) log.Position {
	return s.move(log.Start(position.LogID()), position)
}

// move returns a position with the shard's partitions as they are in another.
func (s *shard) move(position, to log.Position) log.Position {
	for partition, next := range to.Offsets() {
		if s.Holds(partition) {
			position = position.With(partition, next, to.Checkpoint(partition))
		}
	}
	return position
}
