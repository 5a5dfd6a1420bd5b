package main

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tabled/tabled/table"
)

const (
	latencyKeys = 200_000
	writeEvery  = time.Millisecond
	// A run's first writes are not timed. The rest last long enough for a view to
	// flush once.
	warmUpWrites, timedWrites = 500, 5000
)

// listenerSuite times each write from the producer's call to a listener in
// another process, by the wall clock.
func listenerSuite(ctx context.Context, b *bench) error {
	const peer = "franz-go"
	c, err := b.kafka(ctx)
	if err != nil {
		return err
	}
	t, err := newLiveTopic(ctx, c, min(cmp.Or(b.records, latencyKeys), latencyKeys))
	if err != nil {
		return err
	}
	t.producer.Close()
	producer, err := kgo.NewClient(kgo.SeedBrokers(c.kafka.Brokers()...), kgo.DefaultProduceTopic(t.name),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0))
	if err != nil {
		return err
	}
	defer producer.Close()
	listener := func(mode string) func(context.Context, string) (figures, error) {
		return func(ctx context.Context, state string) (figures, error) {
			ctx, cancel := context.WithTimeout(ctx, time.Minute) // in case a write never arrives
			defer cancel()
			child, err := startLiveChild(b.child(ctx, mode, strings.Join(c.kafka.Brokers(), ","), t.name, state))
			if err != nil {
				return nil, err
			}
			defer child.stop()
			return timeWrites(ctx, producer, len(t.revisions), child)
		}
	}
	// The broker compiles its code for small requests only once it has seen many.
	for range 2 {
		if _, err := listener("live-consume")(ctx, b.dir); err != nil {
			return err
		}
	}
	medians, err := b.alternate(ctx, "Write to listener at 1,000 writes a second",
		trial{ours, listener("live-watch")}, trial{peer, listener("live-consume")})
	if err != nil {
		return err
	}
	our, their := medians[ours]["p99 ms"], medians[peer]["p99 ms"]
	b.judge(verdict{
		what: "write to listener, p99", peer: peer, unit: "ms", ours: our, theirs: their,
		result: fmt.Sprintf("%+.2f ms", our-their), target: "within 0.5 ms", met: our-their <= 0.5,
	})
	return nil
}

// timeWrites waits for a listener to be ready, and writes to it at a steady rate.
func timeWrites(ctx context.Context, producer *kgo.Client, keys int, listener *liveChild) (figures, error) {
	if _, err := askChild[bool](listener); err != nil {
		return nil, err
	}
	var sent digest
	outcome, start := kgo.AbortingFirstErrPromise(producer), time.Now()
	for i := range warmUpWrites + timedWrites {
		time.Sleep(time.Until(start.Add(time.Duration(i) * writeEvery)))
		r := &kgo.Record{Key: numberedKey(rand.IntN(keys)), Value: make([]byte, liveValueBytes)}
		binary.BigEndian.PutUint64(r.Value, uint64(time.Now().UnixNano()))
		producer.Produce(ctx, r, outcome.Promise())
		sent.add(r.Key, r.Value)
	}
	if err := outcome.Err(); err != nil {
		return nil, err
	}
	got, err := askChild[arrivals](listener)
	if err != nil {
		return nil, err
	}
	if got.Contents != sent {
		return nil, fmt.Errorf("the listener got %v, and should have got %v", got.Contents, sent)
	}
	delays := got.Delays[warmUpWrites:]
	slices.Sort(delays)
	percentile := func(p int) float64 { return delays[len(delays)*p/100].Seconds() * 1000 }
	return figures{"p50 ms": percentile(50), "p99 ms": percentile(99)}, nil
}

// arrivals is what a listener prints at its end.
type arrivals struct {
	Delays   []time.Duration
	Contents digest
}

func (a *arrivals) add(key, value []byte) {
	a.Delays = append(a.Delays, time.Since(time.Unix(0, int64(binary.BigEndian.Uint64(value)))))
	a.Contents.add(key, value)
}

func (a *arrivals) complete() bool { return len(a.Delays) >= warmUpWrites+timedWrites }

// listenWithWatch takes the arguments BROKERS TOPIC DIR.
func listenWithWatch(ctx context.Context, args []string) error {
	return withLiveView(ctx, args, func(view *table.View[[]byte]) error {
		var got arrivals
		for change, err := range view.Watch(ctx, table.WatchOptions{ChangesOnly: true}) {
			switch {
			case err != nil:
				return err
			case change.Kind == table.CaughtUp:
				fmt.Println(true)
			case !change.HadOld:
				return fmt.Errorf("the change of %q has no old value", change.Key)
			default:
				got.add([]byte(change.Key), change.Value)
			}
			if got.complete() {
				break
			}
		}
		return json.NewEncoder(os.Stdout).Encode(got)
	})
}

// listenWithFranz is a bare consumer, which keeps no table.
func listenWithFranz(ctx context.Context, args []string) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(args[0], ",")...))
	if err != nil {
		return err
	}
	defer client.Close()
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, args[1])
	if err := errors.Join(err, ends.Error()); err != nil {
		return err
	}
	client.AddConsumePartitions(ends.KOffsets())
	fmt.Println(true)
	var got arrivals
	for !got.complete() {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		fetches.EachRecord(func(r *kgo.Record) { got.add(r.Key, r.Value) })
	}
	return json.NewEncoder(os.Stdout).Encode(got)
}
