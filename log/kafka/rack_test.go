package kafka

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tabled/tabled/log"
)

func TestNearestBroker(t *testing.T) {
	brokers := []kmsg.MetadataResponseBroker{{NodeID: 1, Rack: new("a")}, {NodeID: 2, Rack: new("a")}, {NodeID: 3, Rack: new("b")}, {NodeID: 4, Rack: new("c")}, {NodeID: 5}}
	p := &kmsg.MetadataResponseTopicPartition{Leader: 2, Replicas: []int32{5, 1, 2, 3, 4}, ISR: []int32{5, 1, 2, 3}}
	for rack, want := range map[string]int32{"": 2, "a": 2, "b": 3, "c": 2, "d": 2} {
		if got := nearestBroker(brokers, p, rack); got != want {
			t.Errorf("rack %q reads from broker %d, want %d", rack, got, want)
		}
	}
}

func TestAFollowerThatStaysBehindIsLeft(t *testing.T) {
	now := time.Now()
	f := follower{leaderEnd: sample{10, now}}
	for _, step := range []struct {
		end   int64
		after time.Duration
		left  bool
	}{{5, 0, false}, {9, maxFollowerLag, false}, {9, 2 * maxFollowerLag, true}, {10, 2 * maxFollowerLag, false}} {
		if err := f.check(&kmsg.FetchResponseTopicPartition{HighWatermark: step.end}, 5, now.Add(step.after)); (err != nil) != step.left {
			t.Errorf("at %d after %v: %v", step.end, step.after, err)
		}
	}
}

func TestOnlyTheLeadersEndMakesAReadOfAFollowerFresh(t *testing.T) {
	p := newPartition(t, 0)
	leaderEnd := sample{2, p.now}
	for offset, want := range []time.Time{{}, leaderEnd.at} {
		next, later := int64(offset+1), p.now.Add(time.Second)
		f := fetched{data: p.plain(next-1, next-1, fmt.Sprint(offset, ":k=v")), next: next, stableEnd: next, highWatermark: next, leaderEnd: leaderEnd, sent: later, received: later}
		if err := p.cursor.advance(&f, new(walker), p.setting, p, func(b *log.Batch) error { p.last = *b; return nil }); err != nil {
			t.Fatal(err)
		}
		if !p.last.AsOf.Equal(want) || p.last.End != log.OffsetAt(2) {
			t.Errorf("at the follower's end %d, AsOf is %v and End %v, want %v and 2", next, p.last.AsOf, p.last.End, want)
		}
	}
}
