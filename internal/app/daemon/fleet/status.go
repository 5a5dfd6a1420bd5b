package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/logio/backoff"
	"github.com/tabled/tabled/internal/logio/partitioner"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

const (
	pollInterval = time.Second
	pollTimeout  = 5 * time.Second
	// maxQuiet is how long a view may go unconfirmed before other replicas are preferred.
	maxQuiet = 5 * time.Second
)

// The states of a replica that are not those of a view.
const (
	stateUnreachable = "unreachable"
	stateMissing     = "missing"
)

// report is what one host holds of a table.
type report struct {
	Partitions int
	Settings   string
	Shards     []heldShard
	// Error is why it holds nothing.
	Error string `json:",omitzero"`

	unreachable bool
}

type heldShard struct {
	Shard  catalog.Shard
	Status table.Status
	Head   *head `json:",omitzero"` // nil until the view is ready
	// Current means that the view follows its log.
	Current bool
}

func (r *report) of(s *shard) *heldShard {
	for i := 0; r != nil && i < len(r.Shards); i++ {
		if r.Shards[i].Shard == s.Shard {
			return &r.Shards[i]
		}
	}
	return nil
}

// ownReport also opens this host's shards, and so tries afresh those that have failed.
func (t *shardedTable) ownReport(ctx context.Context) *report {
	l, err := t.current(ctx)
	if err != nil {
		return &report{Error: err.Error()}
	}
	r := &report{Partitions: l.partitions, Settings: l.settings}
	for _, s := range l.shards {
		if !s.own {
			continue
		}
		held := heldShard{Shard: s.Shard}
		view, err := t.view(ctx, s.Shard)
		if err == nil {
			held.Status, err = view.Status(ctx)
		}
		if err != nil {
			held.Status = table.Status{State: table.StateFailed, Error: err.Error()}
		} else if view.Engine.Health().Ready {
			held.Head, held.Current = headNow(view), held.Status.State == table.StateReady && time.Since(held.Status.AsOf) < maxQuiet
		}
		r.Shards = append(r.Shards, held)
	}
	return r
}

func (t *shardedTable) keepPolling(ctx context.Context, h *host) {
	for retry := (backoff.Backoff{Min: 50 * time.Millisecond, Max: pollInterval}); ; {
		if t.poll(ctx, h) {
			renewing, cancel := context.WithTimeout(ctx, pollTimeout)
			_, _ = t.renew(renewing, t.layout.Load()) // the views tell what is wrong with the log
			cancel()
		}
		if retry.Wait(ctx) != nil {
			return
		}
	}
}

// poll asks a host for its report, and tells whether that casts doubt on the layout.
func (t *shardedTable) poll(ctx context.Context, h *host) (doubt bool) {
	r := &report{Error: "it sent no report"}
	for fr, err := range t.fleet.call(ctx, h, request{Op: opReport, Table: t.name}) {
		if err != nil {
			r = &report{Error: err.Error(), unreachable: errors.As(err, new(*unreachableError))}
		} else if fr.Report != nil {
			r = fr.Report
		}
	}
	if ctx.Err() != nil {
		return false
	}
	l := t.layout.Load()
	if l != nil && r.Error == "" && r.Settings != l.settings {
		r = &report{Error: "it has another format or partitioner for the table"}
	}
	if old := t.reports[h.number].Swap(r); r.Error != "" && (old == nil || old.Error == "") {
		t.fleet.cfg.Logger.Warn("a host does not serve the table", "table", t.name, "host", h.url, "error", r.Error)
	}
	if l == nil {
		return false
	}
	for _, s := range l.shards {
		switch held := r.of(s); {
		case held == nil:
		case held.Head != nil && l.fits(held.Head):
			s.learn(held.Head)
			doubt = doubt || h.self && held.Status.Error != ""
		default:
			doubt = doubt || held.Head != nil || h.self && held.Status.Error != ""
		}
	}
	return doubt || r.Partitions > l.partitions
}

// Status first asks the hosts that are up, for as long as a status may take.
func (r *reader) Status(ctx context.Context) (table.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, pollInterval)
	defer cancel()
	var polling sync.WaitGroup
	for _, h := range r.table.fleet.hosts {
		if !h.down.Load() {
			polling.Go(func() { r.table.poll(ctx, h) })
		}
	}
	polling.Wait()
	return r.table.status(), nil
}

// worse orders the states of views.
var worse = []table.State{table.StateReady, table.StateRebuilding, table.StateStale, table.StateLoading, table.StateClosed, table.StateFailed}

// status adds up the best replica of each shard. Its state is that of this host's own shards,
// so that one shard that is lost does not make every host unready.
func (t *shardedTable) status() table.Status {
	all := table.Status{Name: t.name, State: table.StateReady, Partitions: []table.PartitionStatus{}}
	own := t.reports[slices.IndexFunc(t.fleet.hosts, func(h *host) bool { return h.self })].Load()
	l := t.layout.Load()
	if l == nil {
		if all.State = table.StateLoading; own != nil {
			all.State, all.Error = table.StateFailed, own.Error
		}
		return all
	}
	all.Name = l.logName
	var lost []int
	for _, s := range l.shards {
		if mine := own.of(s); s.own {
			mine = cmp.Or(mine, &heldShard{Status: table.Status{State: table.StateLoading}})
			if slices.Index(worse, mine.Status.State) > slices.Index(worse, all.State) {
				all.State, all.Error, all.Since = mine.Status.State, mine.Status.Error, mine.Status.Since
			}
			all.DiskBytes, all.Records, all.Rebuilds = all.DiskBytes+mine.Status.DiskBytes, all.Records+mine.Status.Records, all.Rebuilds+mine.Status.Rebuilds
		}
		all.Shards = append(all.Shards, t.shardStatus(s))
		var best *heldShard
		for _, h := range t.preferred(s) {
			best = cmp.Or(best, t.reports[h.number].Load().of(s))
		}
		if best == nil || best.Head == nil {
			lost = append(lost, s.First)
		}
		if best != nil {
			addShard(&all, best.Status)
		}
	}
	all.Progress /= float64(len(l.shards))
	slices.SortFunc(all.Partitions, func(a, b table.PartitionStatus) int { return a.Partition - b.Partition })
	if set := l.explaining(); l.partitions > 1 && set != 0 {
		all.Partitioner = l.candidates.First(set).Name
	} else if l.partitions > 1 && lost == nil {
		all.Partitioner = partitioner.Mixed
	}
	if lost != nil && all.Error == "" && all.State != table.StateLoading {
		all.Error = fmt.Sprintf("no host answers for the shards %v", lost)
	}
	return all
}

func (t *shardedTable) shardStatus(s *shard) table.ShardStatus {
	status := table.ShardStatus{Shard: s.First, Partitions: s.Partitions()}
	for rank, h := range s.hosts {
		r := cmp.Or(t.reports[h.number].Load(), &report{unreachable: !h.self})
		replica := table.ReplicaStatus{Host: h.url, Self: h.self, State: stateMissing, Error: r.Error}
		switch held := r.of(s); {
		case held != nil:
			replica.State, replica.Error, replica.Rows, replica.Progress = string(held.Status.State), held.Status.Error, held.Status.Rows, held.Status.Progress
			for _, p := range held.Status.Partitions {
				replica.Lag += p.Lag
			}
		case rank >= t.fleet.cfg.Replicas:
			continue
		case r.unreachable:
			replica.State = stateUnreachable
		}
		status.Replicas = append(status.Replicas, replica)
	}
	return status
}

func addShard(all *table.Status, s table.Status) {
	if all.Position.IsZero() || all.Position.LogID() == s.Position.LogID() {
		all.Position = all.Position.Merge(s.Position)
	}
	if all.AsOf.IsZero() || !s.AsOf.IsZero() && s.AsOf.Before(all.AsOf) {
		all.AsOf = s.AsOf
	}
	if all.OverdueSince.IsZero() || !s.OverdueSince.IsZero() && s.OverdueSince.Before(all.OverdueSince) {
		all.OverdueSince = s.OverdueSince
	}
	all.Mapping, all.Partitions = cmp.Or(all.Mapping, s.Mapping), append(all.Partitions, s.Partitions...)
	all.Conditional = all.Conditional || s.Conditional
	all.Rows += s.Rows
	all.Progress += s.Progress
	all.Keyless += s.Keyless
	all.TwoSources += s.TwoSources
	all.Unreadable += s.Unreadable
	all.Expiring += s.Expiring
	all.Overdue += s.Overdue
	all.BadDeadlines += s.BadDeadlines
	for _, index := range s.Indexes {
		if i := slices.IndexFunc(all.Indexes, func(x table.IndexStatus) bool { return x.Name == index.Name }); i < 0 {
			all.Indexes = append(all.Indexes, index)
		} else {
			all.Indexes[i].Entries += index.Entries
			all.Indexes[i].Skipped += index.Skipped
		}
	}
	for _, warning := range s.Warnings {
		// A shard cannot place every key, but the fleet can ask them all.
		if warning.Code != log.WarnRoutingUnknown && !slices.ContainsFunc(all.Warnings, func(w log.Warning) bool { return w.Code == warning.Code }) {
			all.Warnings = append(all.Warnings, warning)
		}
	}
}
