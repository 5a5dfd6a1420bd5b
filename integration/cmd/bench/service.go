package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"

	"github.com/tabled/tabled/log/embedded"
	"github.com/tabled/tabled/log/kafka"
)

// putsSuite has 300 goroutines each write one record at a time, and wait for it.
func putsSuite(ctx context.Context, b *bench) error {
	const writers, what = 300, "300 goroutines that each wait for a put to Kafka"
	c, err := b.kafka(ctx)
	if err != nil {
		return err
	}
	cfg := kafka.Config{Brokers: c.kafka.Brokers(), Topic: "puts-" + rand.Text()}
	if err := kafka.Create(ctx, cfg, log.CreateOptions{Partitions: 8}); err != nil {
		return err
	}
	lg, err := kafka.Open(ctx, cfg)
	if err != nil {
		return err
	}
	defer lg.Close()
	client, err := kgo.NewClient(kgo.SeedBrokers(cfg.Brokers...), kgo.DefaultProduceTopic(cfg.Topic), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0))
	if err != nil {
		return err
	}
	defer client.Close()
	w, value, each := table.NewWriter(lg, table.Bytes(), table.WriterOptions{}), make([]byte, 100), max(1, cmp.Or(b.records, 2_000_000)/10/writers)
	rate := func(name string, put func(key string) error) trial {
		return trial{name, func(context.Context, string) (figures, error) {
			var group errgroup.Group
			start := time.Now()
			for writer := range writers {
				group.Go(func() (err error) {
					for i := 0; i < each && err == nil; i++ {
						err = put(strconv.Itoa(writer*each + i))
					}
					return err
				})
			}
			err := group.Wait()
			return figures{"records/s": float64(writers*each) / time.Since(start).Seconds()}, err
		}}
	}
	franz := rate(franzGo, func(key string) error {
		return client.ProduceSync(ctx, &kgo.Record{Key: []byte(key), Value: value}).FirstErr()
	})
	if _, err := franz.run(ctx, ""); err != nil { // the broker compiles its write path
		return err
	}
	medians, err := b.alternate(ctx, what, rate(ours, func(key string) error { _, err := w.Put(ctx, key, value); return err }), franz)
	if err != nil {
		return err
	}
	b.judgeRate(what, franzGo, medians[ours]["records/s"], medians[franzGo]["records/s"], "records/s", 1)
	return nil
}

func (b *bench) judgeRate(what, peer string, our, their float64, unit string, least float64) {
	b.judge(verdict{
		what: what, peer: peer, unit: unit, ours: our, theirs: their,
		result: fmt.Sprintf("%.2fx the rate", our/their), target: fmt.Sprintf("at least %.2gx", least), met: our >= least*their,
	})
}

// expirySuite sets a table whose rows are all overdue against one that has no deadlines, on
// the embedded log. Each is loaded and then emptied, until its view has seen that.
func expirySuite(ctx context.Context, b *bench) error {
	const with, without = "with deadlines", "without"
	rows := cmp.Or(b.records, 2_000_000) / 2
	measure := func(name string) trial {
		return trial{name, func(ctx context.Context, dir string) (figures, error) {
			return loadAndEmpty(ctx, dir, rows, name == with)
		}}
	}
	medians, err := b.alternate(ctx, "loading and emptying a table", measure(with), measure(without))
	if err != nil {
		return err
	}
	our, their := medians[with], medians[without]
	b.judgeRate("a cold start where every row has a deadline", "one without", our["loaded/s"], their["loaded/s"], "rows/s", 1/1.5)
	b.judgeRate("sweeping overdue rows", "pipelined deletes", our["deleted/s"], their["deleted/s"], "rows/s", 0.5)
	return nil
}

func loadAndEmpty(ctx context.Context, dir string, rows int, expiring bool) (figures, error) {
	lg, err := embedded.Open(ctx, embedded.Config{Dir: filepath.Join(dir, "log"), IfMissing: log.CreateOptions{Partitions: 8}, ManualCompaction: true})
	if err != nil {
		return nil, err
	}
	defer lg.Close()
	w, value := table.NewWriter(lg, table.Bytes(), table.WriterOptions{}), make([]byte, 100)
	key := func(i int) string { return fmt.Sprintf("key-%016x", uint64(i)*0x9e3779b97f4a7c15) }
	write := func(queue func(p *table.Pipeline[[]byte], i int) error) (err error) {
		p := w.Pipeline(ctx)
		for i := 0; i < rows && err == nil; i++ {
			err = queue(p, i)
		}
		_, failure := p.Close()
		return errors.Join(err, failure)
	}
	if err := write(func(p *table.Pipeline[[]byte], i int) error {
		if expiring {
			return p.Put(key(i), value, table.Deadline(time.UnixMilli(1e12+int64(i/100))))
		}
		return p.Put(key(i), value)
	}); err != nil {
		return nil, err
	}

	start := time.Now()
	view, err := table.Open(ctx, lg, table.Bytes(), table.Options{Dir: filepath.Join(dir, "view")})
	if err != nil {
		return nil, err
	}
	defer view.Close()
	result := figures{"loaded/s": float64(rows) / time.Since(start).Seconds()}

	start = time.Now()
	ctx, cancel := context.WithCancelCause(ctx)
	var emptying sync.WaitGroup
	defer emptying.Wait()
	defer cancel(nil)
	emptying.Go(func() {
		if expiring {
			cancel(w.Sweep(ctx, view, table.SweepOptions{}))
		} else if err := write(func(p *table.Pipeline[[]byte], i int) error { return p.Delete(key(i)) }); err != nil {
			cancel(err)
		}
	})
	for left := rows; left > 0 && err == nil; time.Sleep(time.Millisecond) {
		left, err = view.Len()
		err = cmp.Or(err, context.Cause(ctx))
	}
	result["deleted/s"] = float64(rows) / time.Since(start).Seconds()
	return result, err
}
