package kafka

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tabled/tabled/internal/logio/backoff"
	"github.com/tabled/tabled/log/kafka/internal/wire"
)

const (
	// maxFollowerLag is how long a follower may stay short of an end that its leader had.
	maxFollowerLag = 2 * time.Second
	// sourceRefresh is how long a log keeps to the leaders after a follower has failed it,
	// and how often a read looks for nearer replicas.
	sourceRefresh = 30 * time.Second
)

var errSourcesChanged = wire.Transient("other replicas are now the nearest")

// nearestBroker returns a follower in rack, if the leader is not there. Only one that is
// in sync will do: another may still have records that an election has discarded.
func nearestBroker(brokers []kmsg.MetadataResponseBroker, p *kmsg.MetadataResponseTopicPartition, rack string) int32 {
	inRack := func(id int32) bool {
		return slices.ContainsFunc(brokers, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == id && b.Rack != nil && *b.Rack == rack })
	}
	if rack != "" && !inRack(p.Leader) {
		for _, id := range p.Replicas {
			if slices.Contains(p.ISR, id) && inRack(id) {
				return id
			}
		}
	}
	return p.Leader
}

func (lay *layout) fromFollower(partition int) bool {
	return lay.sources[partition].broker != lay.leaders[partition].broker
}

// withNearestSources returns the layout that a read should fetch by now.
func (l *Log) withNearestSources(lay *layout) *layout {
	if failed := l.followerFailed.Load(); failed != nil && time.Since(*failed) < sourceRefresh {
		return lay
	}
	nearest := *lay
	nearest.sources = lay.nearest
	return &nearest
}

// watchSources ends a session once it should fetch from other replicas.
func (l *Log) watchSources(ctx context.Context, used *layout) error {
	for {
		if err := backoff.Sleep(ctx, sourceRefresh); err != nil {
			return err
		}
		// A fault that matters fails the session's fetches.
		if lay, err := l.loadLayout(ctx); err == nil {
			sources := l.withNearestSources(lay).sources
			if !slices.Equal(sources[:min(len(sources), len(used.sources))], used.sources) {
				return errSourcesChanged
			}
		}
	}
}

// follower is what a feed that is fetched from a follower knows of the leader, whose two
// ends alone are the partition's.
type follower struct {
	leaderStart int64
	leaderEnd   sample
	awaited     sample // the oldest of the leader's ends that the follower has not reached
	start       int64  // the follower's own
}

// check fails if the follower's answer p, to a fetch from next, shows it too far behind.
func (f *follower) check(p *kmsg.FetchResponseTopicPartition, next int64, sent time.Time) error {
	switch f.start = p.LogStartOffset; {
	case next < f.leaderStart:
		return wire.Transient("the leader no longer has offset %d", next)
	case p.HighWatermark >= f.awaited.end:
		f.awaited = f.leaderEnd
	case len(p.RecordBatches) == 0 && sent.Sub(f.awaited.at) > maxFollowerLag:
		return wire.Transient("the follower is over %v behind its leader", maxFollowerLag)
	}
	return nil
}

// askLeaders learns, once in a heartbeat, the ends of the partitions that are fetched from
// a follower. It asks for the starts only when a follower's has moved.
func (r *fetcher) askLeaders(ctx context.Context) error {
	var due []*feed
	var partitions, moved []int
	now := time.Now()
	for _, f := range r.feeds {
		if f.follower != nil && now.Sub(f.follower.leaderEnd.at) >= heartbeat {
			due, partitions = append(due, f), append(partitions, f.partition)
			if f.follower.start != f.follower.leaderStart {
				moved = append(moved, f.partition)
			}
		}
	}
	if len(due) == 0 {
		return nil
	}
	ends, err := r.log.listOffsets(ctx, r.layout, partitions, highWatermark)
	if err != nil {
		return err
	}
	starts, err := r.log.listOffsets(ctx, r.layout, moved, logStart)
	if err != nil {
		return err
	}
	for _, f := range due {
		f.follower.leaderEnd = sample{ends[f.partition], now}
		f.follower.leaderStart = max(f.follower.leaderStart, starts[f.partition])
	}
	return nil
}
