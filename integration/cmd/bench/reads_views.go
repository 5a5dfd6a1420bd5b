package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/tabled/tabled/table"
)

const (
	manyViewsChild = "many-views-child"

	manyViews     = 100
	smallKeys     = 1000
	smallRewrites = 20
	manyViewsMB   = 512

	idleFigure = "idle % of a core a view"
	// idleTime takes in one of a view's periodic flushes.
	idleTime = 5 * time.Second
	// idleTarget is what we take "next to no CPU" to mean.
	idleTarget = 0.1
)

var smallTable = workload{records: smallKeys, writes: 1, partitions: 8, valueBytes: 100, key: numberedKey}

// judgeManyViews opens the views all at once, each with a log of its own, in one
// process. They share a topic, so that each takes every write.
func (b *bench) judgeManyViews(ctx context.Context, c *cluster) error {
	const onDisk, inMemory = "on disk", "in memory"
	var trials []trial
	for _, name := range []string{onDisk, inMemory} {
		trials = append(trials, trial{name, func(ctx context.Context, state string) (figures, error) {
			topic, err := fillScratch(ctx, c, smallTable)
			if err != nil {
				return nil, err
			}
			if name == inMemory {
				state = ""
			}
			f := figures{}
			s, err := readReport(b.child(ctx, manyViewsChild, strings.Join(c.kafka.Brokers(), ","), topic, state), &f)
			f[peakFigure] = s.figures()[peakFigure]
			return f, err
		}})
	}
	m, err := b.alternate(ctx, fmt.Sprintf("%d views of %d keys, each key written %d times more and read often", manyViews, smallKeys, smallRewrites), trials...)
	if err != nil {
		return err
	}
	for _, t := range trials {
		peak := m[t.name][peakFigure]
		b.judge(verdict{
			what: fmt.Sprintf("%d small views %s", manyViews, t.name), peer: "the limit", unit: "MB", ours: peak, theirs: manyViewsMB,
			result: fmt.Sprintf("%.0f%% of it", 100*peak/manyViewsMB), target: "at most 100%", met: peak <= manyViewsMB,
		})
	}
	idle := m[onDisk][idleFigure]
	b.judge(verdict{
		what: "an idle view's CPU", peer: "the limit", unit: "%", ours: idle, theirs: idleTarget,
		result: fmt.Sprintf("%.0f%% of it", 100*idle/idleTarget), target: "at most 100%", met: idle <= idleTarget,
	})
	return nil
}

// holdManyViews takes BROKERS TOPIC DIR, and prints figures. If DIR is empty, the
// views live in memory.
func holdManyViews(ctx context.Context, args []string) error {
	brokers, topic, dir := args[0], args[1], args[2]
	views := make([]*table.View[string], manyViews)
	var opening errgroup.Group
	for i := range views {
		own := ""
		if dir != "" {
			own = filepath.Join(dir, strconv.Itoa(i))
		}
		opening.Go(func() (err error) {
			views[i], err = openToRead(ctx, brokers, topic, own, table.String())
			return err
		})
	}
	if err := opening.Wait(); err != nil {
		return err
	}
	f := figures{}
	if dir != "" { // a view in memory does the same, less the flushes
		start, startCPU := time.Now(), ownCPU()
		time.Sleep(idleTime)
		f[idleFigure] = 100 * float64(ownCPU()-startCPU) / float64(time.Since(start)) / manyViews
	}
	if err := rewriteAndRead(ctx, brokers, topic, views); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(f)
}

// rewriteAndRead lets the views apply each pass over the keys before the next,
// so that no write is saved by folding it with a later one.
func rewriteAndRead(ctx context.Context, brokers, topic string, views []*table.View[string]) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(brokers, ",")...), kgo.DefaultProduceTopic(topic),
		kgo.ProducerBatchCompression(kgo.NoCompression()))
	if err != nil {
		return err
	}
	defer client.Close()
	flow := smallTable
	flow.records, flow.writes = smallKeys*smallRewrites, smallRewrites
	var keys []string
	var want digest
	for pass := range slices.Chunk(slices.Collect(flow.all()), smallKeys) {
		var records []*kgo.Record
		for _, w := range pass {
			if records = append(records, &kgo.Record{Key: w.key, Value: w.value}); w.last {
				keys = append(keys, string(w.key))
				want.add(w.key, w.value)
			}
		}
		if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
			return err
		}
		for _, view := range views {
			if err := view.Refresh(ctx); err != nil {
				return err
			}
		}
	}
	for range 5 { // enough to make most keys hot
		for _, view := range views {
			if got, err := getAll(view, keys); err != nil {
				return err
			} else if got.digest != want {
				return fmt.Errorf("a view has %v, and should have %v", got.digest, want)
			}
		}
	}
	return nil
}
