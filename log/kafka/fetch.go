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

	"github.com/tabled/tabled/log"
)

const (
	// The limits of a fetch stay just under a buffer's size, a power of two.
	fetchBytes     = 8<<20 - 128<<10
	partitionBytes = 2<<20 - 32<<10

	// feedDepth lets one response be fetched while another is processed.
	feedDepth = 2

	longPoll  = 500 * time.Millisecond
	heartbeat = 900 * time.Millisecond

	readCommitted = 1
)

// feed is the fetching side of one partition. It runs ahead of the cursor.
type feed struct {
	partition int
	queue     chan fetched
	unread    atomic.Int32 // in the queue, or being processed

	next          int64
	stableEnd     int64
	highWatermark int64
	reported      time.Time // zero until the first response
	full          time.Time // since when it has had no room
	voidEnd       int64     // a fetch at next found nothing below this
	hadData       bool      // in the last response
}

// accept reads a partition's answer, and moves the feed past it. unlimited says
// that no size limit or quota can have kept a batch out.
func (f *feed) accept(p *kmsg.FetchResponseTopicPartition, unlimited bool) (fetched, error) {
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
		f.voidEnd = 0
	case !unlimited:
	case len(data) < len(p.RecordBatches):
		return fetched{}, fmt.Errorf("%w: the batch at offset %d is cut short; check the broker's disk", log.ErrCorrupt, f.next)
	case f.voidEnd == 0:
		f.voidEnd = stableEnd
	default:
		// Twice there was nothing below the end: the cleaner has removed the tail.
		next, f.voidEnd = min(f.voidEnd, stableEnd), 0
	}
	f.next, f.stableEnd, f.hadData = next, stableEnd, len(data) > 0
	return fetched{data: data, next: next, aborted: p.AbortedTransactions, stableEnd: stableEnd, highWatermark: p.HighWatermark}, nil
}

// fetcher fetches all of a read's partitions on one broker, in one request.
type fetcher struct {
	pool    *pool
	layout  *layout
	address string
	budget  *semaphore.Weighted
	feeds   []*feed       // the hungriest first
	room    chan struct{} // signalled when a feed may have some
	healthy bool          // a fetch has succeeded

	asked    []*feed
	request  *kmsg.FetchRequest
	response kmsg.FetchResponse
	answers  map[int32]*kmsg.FetchResponseTopicPartition
}

// run fills the feeds' queues until it fails.
func (r *fetcher) run(ctx context.Context) error {
	c, err := r.pool.get(ctx, r.address)
	if err != nil {
		return err
	}
	defer r.pool.put(c)
	for {
		if wait := r.choose(time.Now()); len(r.asked) > 0 {
			if err := r.fetch(ctx, c, wait); err != nil {
				return err
			}
			r.healthy = true
			continue
		}
		select {
		case <-r.room:
		case <-ctx.Done():
			return ctx.Err()
		}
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
func (r *fetcher) fetch(ctx context.Context, c *conn, wait time.Duration) error {
	var buf *buffer
	defer func() { buf.release() }()
	res := &r.response
	res.Default()
	sent := time.Now()
	err := c.do(ctx, &exchange{request: r.prepare(wait), response: res, wait: wait, buffer: func(size int) (_ []byte, err error) {
		if buf, err = takeBuffer(ctx, r.budget, size); err != nil {
			return nil, err
		}
		return buf.data[:size], nil
	}})
	if err != nil {
		return err
	}
	if err := r.distribute(buf, sent, time.Now()); err != nil {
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
		return sleep(ctx, time.Duration(res.ThrottleMillis)*time.Millisecond)
	}
	return nil
}

func (r *fetcher) prepare(wait time.Duration) *kmsg.FetchRequest {
	if r.request == nil {
		r.request = kmsg.NewPtrFetchRequest()
		r.request.ReplicaID, r.request.SessionEpoch = -1, -1
		r.request.MinBytes, r.request.MaxBytes, r.request.IsolationLevel = 1, fetchBytes, readCommitted
		r.request.Topics = []kmsg.FetchRequestTopic{{Topic: r.layout.topic, TopicID: r.layout.topicID}}
		r.answers = map[int32]*kmsg.FetchResponseTopicPartition{}
	}
	r.request.MaxWaitMillis = int32(wait.Milliseconds())
	topic := &r.request.Topics[0]
	topic.Partitions = topic.Partitions[:0]
	for _, f := range r.asked {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = int32(f.partition), f.next, partitionBytes
		// With the epoch, any change of leader fails the fetch. Without it, a
		// deposed leader would go on answering as a follower.
		p.CurrentLeaderEpoch = r.layout.leaders[f.partition].epoch
		topic.Partitions = append(topic.Partitions, p)
	}
	return r.request
}

func (r *fetcher) distribute(buf *buffer, sent, received time.Time) error {
	res, topic := &r.response, r.layout.topic
	if err := brokerError(res.ErrorCode, nil, "read", topic); err != nil {
		return err
	}
	clear(r.answers)
	for _, t := range res.Topics {
		for i := range t.Partitions {
			r.answers[t.Partitions[i].Partition] = &t.Partitions[i]
		}
	}
	unlimited := res.ThrottleMillis == 0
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
		before := f.next
		part, err := f.accept(p, unlimited)
		if err != nil {
			return inPartition(topic, f.partition, err)
		}
		unlimited = unlimited && len(p.RecordBatches) == 0
		if f.next == before && p.HighWatermark == f.highWatermark && received.Sub(f.reported) < heartbeat {
			continue
		}
		f.reported, f.highWatermark = received, p.HighWatermark
		part.replica, part.sent, part.received = r.layout.leaders[f.partition].broker, sent, received
		// The next response is decoded into the same list.
		part.aborted = slices.Clone(part.aborted)
		if len(part.data) > 0 {
			part.buffer = buf.share()
		}
		f.unread.Add(1)
		f.queue <- part
	}
	return nil
}

// done gives back what was taken from a feed's queue.
func (r *fetcher) done(f *feed, part *fetched) {
	part.buffer.release()
	f.unread.Add(-1)
	select {
	case r.room <- struct{}{}:
	default:
	}
}

func inPartition(topic string, partition int, err error) error {
	return fmt.Errorf("topic %q, partition %d: %w", topic, partition, err)
}
