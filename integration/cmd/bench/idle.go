package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka"
	"github.com/tabled/tabled/log/pulsar"
	"github.com/tabled/tabled/table"
)

const (
	idleTablesChild = "idle-tables"

	idleTables = 100
	// settleTime lets the connections of the start expire.
	settleTime = 15 * time.Second

	oneClient, ownClients = "one client", "a client each"
	connectionsFigure     = "connections"
)

// idleSuite holds views of many Kafka topics that nothing writes to.
func idleSuite(ctx context.Context, b *bench) error {
	c, err := b.kafka(ctx)
	if err != nil {
		return err
	}
	return b.judgeIdleTables(ctx, c.title, strings.Join(c.kafka.Brokers(), ","), func(topic string) error {
		return kafka.Create(ctx, kafka.Config{Brokers: c.kafka.Brokers(), Topic: topic, Timeout: time.Minute}, log.CreateOptions{Partitions: 4})
	})
}

func pulsarIdleSuite(ctx context.Context, b *bench) error {
	c, err := b.pulsar(ctx)
	if err != nil {
		return err
	}
	defer c.stop()
	return b.judgeIdleTables(ctx, c.title, c.pulsar.URL(), func(topic string) error {
		return pulsar.Create(ctx, pulsar.Config{URL: c.pulsar.URL(), AdminURL: c.pulsar.AdminURL(), Topic: topic, Timeout: time.Minute}, log.CreateOptions{})
	})
}

func idleTopic(n int) string { return fmt.Sprint("idle-", n) }

func (b *bench) judgeIdleTables(ctx context.Context, title, address string, create func(topic string) error) error {
	var creating errgroup.Group
	creating.SetLimit(16)
	for n := range idleTables {
		creating.Go(func() error {
			if err := create(idleTopic(n)); !errors.Is(err, log.ErrExists) {
				return err
			}
			return nil
		})
	}
	if err := creating.Wait(); err != nil {
		return err
	}
	var trials []trial
	for _, name := range []string{oneClient, ownClients} {
		trials = append(trials, trial{name, func(ctx context.Context, state string) (figures, error) {
			f := figures{}
			s, err := readReport(b.child(ctx, idleTablesChild, name, address, state), &f)
			f[peakFigure] = s.figures()[peakFigure]
			return f, err
		}})
	}
	what := fmt.Sprintf("%d idle tables on %s", idleTables, title)
	m, err := b.alternate(ctx, what, trials...)
	if err != nil {
		return err
	}
	for _, target := range []struct {
		figure string
		limit  float64
	}{{connectionsFigure, 5}, {peakFigure, 150}} {
		our := m[oneClient][target.figure]
		b.judge(verdict{
			what: what, peer: ownClients, unit: target.figure, ours: our, theirs: m[ownClients][target.figure],
			result: fmt.Sprintf("%.0f%% of the limit", 100*our/target.limit), target: fmt.Sprint("at most ", target.limit), met: our <= target.limit,
		})
	}
	return nil
}

// logOpener returns what opens topics at a Pulsar URL, or on a list of Kafka's brokers.
func logOpener(ctx context.Context, address string, share bool) (open func(topic string) (log.Log, error), err error) {
	if strings.HasPrefix(address, "pulsar://") {
		base := pulsar.Config{URL: address, Timeout: time.Minute}
		if share {
			var client *pulsar.Client
			client, err = pulsar.NewClient(base)
			base = pulsar.Config{Client: client}
		}
		return func(topic string) (log.Log, error) { cfg := base; cfg.Topic = topic; return pulsar.Open(ctx, cfg) }, err
	}
	base := kafka.Config{Brokers: strings.Split(address, ","), Timeout: time.Minute}
	if share {
		var client *kafka.Client
		client, err = kafka.NewClient(base)
		base = kafka.Config{Client: client}
	}
	return func(topic string) (log.Log, error) { cfg := base; cfg.Topic = topic; return kafka.Open(ctx, cfg) }, err
}

// holdIdleTables takes CONTENDER ADDRESS DIR, and prints figures.
func holdIdleTables(ctx context.Context, args []string) error {
	open, err := logOpener(ctx, args[1], args[0] == oneClient)
	if err != nil {
		return err
	}
	logs, views := make([]log.Log, idleTables), make([]*table.View[string], idleTables)
	var opening errgroup.Group
	for n := range idleTables {
		opening.Go(func() (err error) {
			if logs[n], err = open(idleTopic(n)); err == nil {
				views[n], err = table.Open(ctx, logs[n], table.String(), table.Options{Dir: filepath.Join(args[2], idleTopic(n))})
			}
			return err
		})
	}
	if err := opening.Wait(); err != nil {
		return err
	}
	startCPU := ownCPU()
	time.Sleep(settleTime)
	f := figures{"goroutines": float64(runtime.NumGoroutine()), "% of a core": 100 * float64(ownCPU()-startCPU) / float64(settleTime)}
	descriptors, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return fmt.Errorf("this suite counts descriptors as Linux lists them: %w", err)
	}
	for _, entry := range descriptors {
		f["descriptors"]++
		if target, _ := os.Readlink("/proc/self/fd/" + entry.Name()); strings.HasPrefix(target, "socket:") {
			f[connectionsFigure]++
		}
	}
	if f["ms from an ack to the view"], err = timeFirstWrites(ctx, logs[:20], views); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(f)
}

// timeFirstWrites returns the median time from the acknowledgement of a write to an idle
// table until its view has it.
func timeFirstWrites(ctx context.Context, logs []log.Log, views []*table.View[string]) (float64, error) {
	var times []float64
	for n, lg := range logs {
		value := time.Now().String()
		if _, err := lg.Append(ctx, 0, []log.Record{{Key: []byte("k"), Value: []byte(value)}}, nil); err != nil {
			return 0, err
		}
		start := time.Now()
		for got := ""; got != value; time.Sleep(50 * time.Microsecond) {
			var err error
			if got, _, err = views[n].Get("k"); err != nil {
				return 0, err
			} else if time.Since(start) > time.Minute {
				return 0, errors.New("a write has not reached its view")
			}
		}
		times = append(times, 1000*time.Since(start).Seconds())
		time.Sleep(20 * time.Millisecond)
	}
	slices.Sort(times)
	return times[len(times)/2], nil
}
