package kafka

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"

	"github.com/tabled/tabled/internal/logio/backoff"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka/internal/wire"
)

const (
	// The limits of a fetch stay just under a buffer's size, a power of two.
	fetchBytes     = 8<<20 - 128<<10
	partitionBytes = 2<<20 - 32<<10

	// feedDepth lets one response be fetched while another is processed.
	feedDepth = 2

	longPoll  = 500 * time.Millisecond
	heartbeat = 900 * time.Millisecond

	readUncommitted = 0
	readCommitted   = 1
)

// feed is the fetching side of one partition. It runs ahead of the cursor.
type feed struct {
	partition int
	queue     chan fetched
	unread    atomic.Int32 // in the queue, or being processed

	// startConsumer, unless nil, starts a goroutine on the queue. An idle partition has none.
	startConsumer func()
	consuming     atomic.Bool
	follower      *follower // nil if it is fetched from the leader

	next          int64
	start         int64
	stableEnd     int64
	highWatermark int64
	reported      time.Time // zero until the first response
	full          time.Time // since when it has had no room
	empty         emptyFetches
	hadData       bool // in the last response
}

// accept reads a partition's answer, and moves the feed past it. unlimited says
// that no size limit or quota can have kept a batch out.
func (f *feed) accept(p *kmsg.FetchResponseTopicPartition, unlimited bool, now time.Time) (fetched, error) {
	data, next, err := wholeBatches(p.RecordBatches, f.next)
	if err != nil {
		return fetched{}, err
	}
	stableEnd := p.LastStableOffset
	if stableEnd < 0 {
		stableEnd = p.HighWatermark
	}
	switch {
	case next > f.next || stableEnd <= f.next:
		f.empty = emptyFetches{}
	case !unlimited:
	case len(data) < len(p.RecordBatches):
		return fetched{}, fmt.Errorf("%w: the batch at offset %d is cut short; check the broker's disk", log.ErrCorrupt, f.next)
	case f.empty.skipTo > f.next:
		next, f.empty = min(f.empty.skipTo, stableEnd), emptyFetches{}
	case f.empty.since.IsZero():
		f.empty.since = now
	}
	f.next, f.stableEnd, f.hadData = next, stableEnd, len(data) > 0
	return fetched{data: data, next: next, aborted: p.AbortedTransactions, start: p.LogStartOffset, stableEnd: stableEnd, highWatermark: p.HighWatermark}, nil
}

// fetcher fetches all of a read's partitions on one broker, in one request.
type fetcher struct {
	log            *Log
	layout         *layout
	address        string
	budget         *semaphore.Weighted
	feeds          []*feed       // the hungriest first
	room           chan struct{} // signalled when a feed may have some
	isolation      int8
	partitionBytes int32
	healthy        bool // a fetch has succeeded

	conn        *wire.Conn // nil until it fetches, and while it shares a fetch
	member      *member    // nil unless it is idle
	lastRecords time.Time

	asked    []*feed
	response kmsg.FetchResponse
	answers  map[int32]*kmsg.FetchResponseTopicPartition
}

// run fills the feeds' queues until it fails.
func (r *fetcher) run(ctx context.Context) error {
	defer r.stopSharing()
	defer r.returnConn()
	for {
		wait := r.choose(time.Now())
		if len(r.asked) < len(r.feeds) || wait < longPoll || time.Since(r.lastRecords) < idleAfter {
			r.stopSharing()
		} else if r.member == nil {
			r.member = r.log.client.shared.join(r.address, r.topicRequest())
		}
		if len(r.asked) == 0 {
			select {
			case <-r.room:
				continue
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		err := r.askLeaders(ctx)
		switch {
		case err != nil:
		case r.member != nil && r.member.included.Load():
			err = r.awaitShared(ctx)
		default:
			err = r.fetch(ctx, wait)
		}
		if err != nil {
			return err
		}
		r.healthy = true
	}
}

// awaitShared takes the next answer of the shared fetch, and queues what is new.
func (r *fetcher) awaitShared(ctx context.Context) error {
	r.returnConn()
	select {
	case a := <-r.member.answers:
		if a.last {
			r.member = nil
		}
		if a.err != nil {
			return a.err
		}
		// Other topics may have filled the response, so an empty part shows nothing.
		return r.distribute(&a.response, nil, false, a.sent, a.received)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *fetcher) stopSharing() {
	r.log.client.shared.leave(r.member)
	r.member = nil
}

func (r *fetcher) returnConn() {
	if r.conn != nil {
		r.log.pool.Put(r.conn)
		r.conn = nil
	}
}

// choose picks the feeds that have room, and returns how long the broker may
// wait for them to have records.
func (r *fetcher) choose(now time.Time) time.Duration {
	r.asked = r.asked[:0]
	wait := longPoll
	for _, f := range r.feeds {
		if f.unread.Load() >= feedDepth {
			// It misses this fetch, which must not outlast its delay by much.
			if f.full.IsZero() {
				f.full = now
			}
			wait = min(wait, time.Millisecond+now.Sub(f.full)/4)
			continue
		}
		f.full = time.Time{}
		if f.reported.IsZero() || f.next < f.stableEnd {
			wait = 0
		}
		r.asked = append(r.asked, f)
	}
	return wait
}

// fetch makes one request for the feeds in r.asked, and queues what is new.
func (r *fetcher) fetch(ctx context.Context, wait time.Duration) (err error) {
	if r.conn == nil {
		if r.conn, err = r.log.pool.Get(ctx, r.address); err != nil {
			return err
		}
	}
	var buf *wire.Buffer
	defer func() { buf.Release() }()
	res := &r.response
	res.Default()
	sent := time.Now()
	err = r.conn.Do(ctx, &wire.Exchange{Request: fetchRequest(r.isolation, wait, r.topicRequest()), Response: res, Wait: wait, Buffer: func(size int) (_ []byte, err error) {
		if buf, err = wire.TakeBuffer(ctx, r.budget, size); err != nil {
			return nil, err
		}
		return buf.Data[:size], nil
	}})
	if err != nil {
		return err
	}
	if err := r.distribute(res, buf, res.ThrottleMillis == 0, sent, time.Now()); err != nil {
		return err
	}
	// A broker fills a response in order, and only the first partition with
	// records may exceed its limit, so the ones that were served go last.
	slices.SortStableFunc(r.feeds, func(a, b *feed) int {
		switch {
		case a.hadData == b.hadData:
			return 0
		case a.hadData:
			return 1
		}
		return -1
	})
	if res.ThrottleMillis > 0 {
		return backoff.Sleep(ctx, time.Duration(res.ThrottleMillis)*time.Millisecond)
	}
	return r.examineEmpty(ctx)
}

func fetchRequest(isolation int8, wait time.Duration, topics ...kmsg.FetchRequestTopic) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.ReplicaID, req.SessionEpoch, req.IsolationLevel, req.Topics = -1, -1, isolation, topics
	req.MinBytes, req.MaxBytes, req.MaxWaitMillis = 1, fetchBytes, int32(wait.Milliseconds())
	return req
}

// topicRequest asks for the feeds in r.asked.
func (r *fetcher) topicRequest() kmsg.FetchRequestTopic {
	topic := kmsg.FetchRequestTopic{Topic: r.layout.topic, TopicID: r.layout.topicID, Partitions: make([]kmsg.FetchRequestTopicPartition, 0, len(r.asked))}
	for _, f := range r.asked {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = int32(f.partition), f.next, r.partitionBytes
		// With the epoch, any change of leader fails the fetch. Without it, a
		// deposed leader would go on answering as a follower.
		p.CurrentLeaderEpoch = r.layout.leaders[f.partition].epoch
		topic.Partitions = append(topic.Partitions, p)
	}
	return topic
}

// distribute queues what is new in res, whose records are in buf unless that is nil.
// unlimited is as for [feed.accept].
func (r *fetcher) distribute(res *kmsg.FetchResponse, buf *wire.Buffer, unlimited bool, sent, received time.Time) error {
	topic := r.layout.topic
	if err := brokerError(res.ErrorCode, nil, "read", topic); err != nil {
		return err
	}
	if clear(r.answers); r.answers == nil {
		r.answers = map[int32]*kmsg.FetchResponseTopicPartition{}
	}
	for _, t := range res.Topics {
		for i := range t.Partitions {
			r.answers[t.Partitions[i].Partition] = &t.Partitions[i]
		}
	}
	for _, f := range r.asked {
		p := r.answers[int32(f.partition)]
		switch {
		case p == nil && res.ThrottleMillis > 0:
			continue
		case p == nil:
			return errIncomplete(topic)
		case kafkago.Error(p.ErrorCode) == kafkago.InvalidMessage:
			return inPartition(topic, f.partition, fmt.Errorf("%w: the broker cannot read offset %d; check its disk", log.ErrCorrupt, f.next))
		case p.ErrorCode != 0:
			return brokerError(p.ErrorCode, nil, "read", topic)
		}
		if r.isolation == readUncommitted {
			p.LastStableOffset = p.HighWatermark
		}
		var leaderEnd sample
		if f.follower != nil {
			if err := f.follower.check(p, f.next, sent); err != nil {
				return inPartition(topic, f.partition, err)
			}
			leaderEnd, p.LogStartOffset = f.follower.leaderEnd, f.follower.leaderStart
		}
		before := f.next
		part, err := f.accept(p, unlimited, received)
		if err != nil {
			return inPartition(topic, f.partition, err)
		}
		if len(p.RecordBatches) > 0 {
			unlimited, r.lastRecords = false, received
		}
		if f.next == before && p.HighWatermark == f.highWatermark && p.LogStartOffset == f.start && received.Sub(f.reported) < heartbeat && !leaderEnd.at.After(f.reported) {
			continue
		}
		f.reported, f.start, f.highWatermark = received, p.LogStartOffset, p.HighWatermark
		part.replica, part.leaderEnd, part.sent, part.received = r.layout.sources[f.partition].broker, leaderEnd, sent, received
		// The next response is decoded into the same list.
		part.aborted = slices.Clone(part.aborted)
		if len(part.data) > 0 {
			part.buffer = buf.Share()
		}
		f.unread.Add(1)
		if f.queue <- part; f.startConsumer != nil && f.consuming.CompareAndSwap(false, true) {
			f.startConsumer()
		}
	}
	return nil
}

// done gives back what was taken from a feed's queue.
func (r *fetcher) done(f *feed, part *fetched) {
	part.buffer.Release()
	f.unread.Add(-1)
	select {
	case r.room <- struct{}{}:
	default:
	}
}

func inPartition(topic string, partition int, err error) error {
	return fmt.Errorf("topic %q, partition %d: %w", topic, partition, err)
}
