package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/tabled/tabled/table"
)

const (
	hotGetChild = "hot-get-child"

	oursJSON  = ours + ", JSON"
	lockedMap = "map behind an RWMutex"
	hotFigure = "ns a get"

	hotTableKeys = 100_000
	hotKeys      = 1000
	hotWriteRate = 10_000 // a second, all to the hot keys
	hotWrites    = 15_000
)

var (
	hotTable = workload{records: hotTableKeys, writes: 1, partitions: 8, valueBytes: 100, key: numberedKey}
	hotFlow  = workload{records: hotWrites, writes: hotWrites / hotKeys, valueBytes: 100, key: func(id int) []byte {
		return numberedKey(id * (hotTableKeys / hotKeys))
	}}
)

// judgeHotGets has one goroutine get hot keys, in random order, for as long as
// they are being written through Kafka. One is the map's best case, since
// several would contend for its lock.
func (b *bench) judgeHotGets(ctx context.Context, c *cluster) error {
	var trials []trial
	for _, name := range []string{ours, lockedMap, oursJSON} {
		trials = append(trials, trial{name, func(ctx context.Context, state string) (f figures, err error) {
			topic, err := fillScratch(ctx, c, hotTable)
			if err == nil {
				_, err = readReport(b.child(ctx, hotGetChild, strings.Join(c.kafka.Brokers(), ","), topic, state, name), &f)
			}
			return f, err
		}})
	}
	m, err := b.alternate(ctx, fmt.Sprintf("Gets of %d hot keys out of %d, which take %d writes a second", hotKeys, hotTableKeys, hotWriteRate), trials...)
	if err != nil {
		return err
	}
	b.judgeAtMost("get of hot keys while writes flow", lockedMap, m[ours][hotFigure], m[lockedMap][hotFigure], "ns", 3)
	b.judgeAtMost("the same with the JSON codec", lockedMap, m[oursJSON][hotFigure], m[lockedMap][hotFigure], "ns", 3)
	return nil
}

// fillScratch returns the name of a new topic, which may be written to.
func fillScratch(ctx context.Context, c *cluster, w workload) (string, error) {
	t, err := fillKafka(ctx, c.kafka.Brokers(), fmt.Sprintf("reads-%x", rand.Uint64()), w)
	return t.name, err
}

// account is what a workload's values decode to.
type account struct {
	ID       int    `json:"id"`
	Revision int    `json:"revision"`
	Balance  int    `json:"balance"`
	Active   bool   `json:"active"`
	Name     string `json:"name"`
}

// getHotKeys takes BROKERS TOPIC DIR CONTENDER, and prints figures.
func getHotKeys(ctx context.Context, args []string) error {
	brokers, topic, dir := args[0], args[1], args[2]
	switch args[3] {
	case ours:
		return timeHotView(ctx, brokers, topic, dir, table.String())
	case oursJSON:
		return timeHotView(ctx, brokers, topic, dir, table.JSON[account]())
	}
	m, err := followIntoMap(ctx, brokers, topic)
	if err != nil {
		return err
	}
	return timeHotGets(ctx, brokers, topic, table.String(), m.get)
}

func timeHotView[V comparable](ctx context.Context, brokers, topic, dir string, codec table.Codec[V]) error {
	view, err := openToRead(ctx, brokers, topic, dir, codec)
	if err != nil {
		return err
	}
	return timeHotGets(ctx, brokers, topic, codec, view.Get)
}

func timeHotGets[V comparable](ctx context.Context, brokers, topic string, codec table.Codec[V], get func(string) (V, bool, error)) error {
	writes, want := slices.Collect(hotFlow.all()), map[string]V{}
	for _, w := range writes {
		value, err := codec.Decode(w.value)
		if err != nil {
			return err
		}
		want[string(w.key)] = value
	}
	keys, order := slices.Sorted(maps.Keys(want)), make([]string, 1<<14)
	random := rand.New(rand.NewPCG(1, 2))
	for i := range order {
		order[i] = keys[random.IntN(len(keys))]
	}

	writer, writing := errgroup.WithContext(ctx)
	writer.Go(func() error { return writeSteadily(ctx, brokers, topic, writes) })
	written := make(chan error, 1)
	go func() { written <- writer.Wait() }()
	start, gets := time.Now(), 0
	for ; writing.Err() == nil; gets += len(order) {
		for _, key := range order {
			if _, ok, err := get(key); !ok {
				return errors.Join(fmt.Errorf("%s is missing", key), err)
			}
		}
	}
	took := time.Since(start)
	if err := <-written; err != nil {
		return err
	}

	// A contender that let the writes wait would have had an easier time.
	deadline := time.Now().Add(time.Second)
	for key, value := range want {
		for got, _, _ := get(key); got != value; got, _, _ = get(key) {
			if time.Sleep(time.Millisecond); time.Now().After(deadline) {
				return fmt.Errorf("a second after the last write, %s is %v and should be %v", key, got, value)
			}
		}
	}
	return json.NewEncoder(os.Stdout).Encode(figures{hotFigure: float64(took) / float64(gets)})
}

func writeSteadily(ctx context.Context, brokers, topic string, writes []write) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(brokers, ",")...), kgo.DefaultProduceTopic(topic),
		kgo.ProducerBatchCompression(kgo.NoCompression()))
	if err != nil {
		return err
	}
	defer client.Close()
	outcome, start := kgo.AbortingFirstErrPromise(client), time.Now()
	for i, w := range writes {
		time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / hotWriteRate)))
		client.Produce(ctx, &kgo.Record{Key: w.key, Value: w.value}, outcome.Promise())
	}
	return outcome.Err()
}

// guardedMap is the table that people write by hand.
type guardedMap struct {
	mu   sync.RWMutex
	rows map[string]string
}

// followIntoMap returns a map that holds hotTable, and follows its topic for the
// rest of the process's life.
func followIntoMap(ctx context.Context, brokers, topic string) (*guardedMap, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(brokers, ",")...), kgo.ConsumeTopics(topic))
	if err != nil {
		return nil, err
	}
	m := &guardedMap{rows: map[string]string{}}
	for len(m.rows) < hotTableKeys {
		if err := m.poll(ctx, client); err != nil {
			return nil, err
		}
	}
	go func() {
		for err := error(nil); err == nil; {
			err = m.poll(ctx, client) // a failure shows as a wrong table
		}
	}()
	return m, nil
}

func (m *guardedMap) poll(ctx context.Context, client *kgo.Client) error {
	fetches := client.PollFetches(ctx)
	m.mu.Lock()
	defer m.mu.Unlock()
	fetches.EachRecord(func(r *kgo.Record) { m.rows[string(r.Key)] = string(r.Value) })
	return fetches.Err()
}

func (m *guardedMap) get(key string) (string, bool, error) {
	m.mu.RLock()
	value, ok := m.rows[key]
	m.mu.RUnlock()
	return value, ok, nil
}
