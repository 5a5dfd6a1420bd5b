package main

import (
	"context"
	"fmt"
	"slices"
)

// coldStart is the medians of one measurement, by contender.
type coldStart struct {
	cluster  *cluster
	workload string
	medians  map[string]figures
}

func kafkaSuite(ctx context.Context, b *bench) error {
	c, err := b.kafka(ctx)
	if err != nil {
		return err
	}
	for _, workload := range chosen(b.workloads, "unique", "churn") {
		m, err := b.measureColdStart(ctx, c, workload, ours, streams, streamsEager, franzGo, gokaView)
		if err != nil {
			return err
		}
		what := "Kafka cold start, " + workload
		b.judgeSpeed(what, m[ours], streams, m[streams], 10)
		b.judgeSpeed(what, m[ours], streamsEager, m[streamsEager], 6)
		b.judgeSpeed(what, m[ours], franzGo, m[franzGo], map[string]float64{"unique": 2.5, "churn": 2}[workload])
	}
	return nil
}

func variantsSuite(ctx context.Context, b *bench) error {
	c, err := b.kafka(ctx)
	if err != nil {
		return err
	}
	for _, workload := range chosen(b.workloads, "zstd", "unbatched", "uuid", "sequential", "2kB-values", "one-partition", "256-partitions") {
		m, err := b.measureColdStart(ctx, c, workload, ours, streamsEager)
		if err != nil {
			return err
		}
		b.judgeSpeed("Kafka cold start, "+workload, m[ours], streamsEager, m[streamsEager], 4)
	}
	return nil
}

func pulsarSuite(ctx context.Context, b *bench) error {
	c, err := b.pulsar(ctx)
	if err != nil {
		return err
	}
	defer c.stop()
	return b.judgePulsar(ctx, c, "unique")
}

// pulsarChurnSuite also measures a compacted twin of the topic, which keeps its
// raw history, in turn with our start from the topic itself.
func pulsarChurnSuite(ctx context.Context, b *bench) error {
	c, err := b.pulsar(ctx)
	if err != nil {
		return err
	}
	defer c.stop()
	if err := b.judgePulsar(ctx, c, "churn"); err != nil {
		return err
	}
	raw := c.topics["churn"]
	progress("filling and compacting a twin of %s", raw.name)
	twin, err := compactedTwin(ctx, c.pulsar, raw)
	if err != nil {
		return err
	}
	trials, err := b.enter(ctx, c, twin, ours, javaTableView, goTableView)
	if err != nil {
		return err
	}
	load, err := enterTabled(ctx, b, c)
	if err != nil {
		return err
	}
	title := fmt.Sprintf("Cold start from %s after compaction, with the raw history kept: churn (%s)", c.title, raw.workload)
	_, err = b.alternate(ctx, title, append(trials, load.trial(ours+", not compacted", raw))...)
	return err
}

func (b *bench) judgePulsar(ctx context.Context, c *cluster, workload string) error {
	m, err := b.measureColdStart(ctx, c, workload, ours, javaTableView, goTableView)
	if err != nil || m[javaTableView] == nil || m[goTableView] == nil {
		return err
	}
	faster := goTableView
	if m[javaTableView][wallFigure] < m[goTableView][wallFigure] {
		faster = javaTableView
	}
	b.judgeSpeed("Pulsar cold start, "+workload, m[ours], faster, m[faster], 5)
	return nil
}

func (b *bench) measureColdStart(ctx context.Context, c *cluster, workload string, names ...string) (map[string]figures, error) {
	t, err := b.topic(ctx, c, workload)
	if err != nil {
		return nil, err
	}
	trials, err := b.enter(ctx, c, t, names...)
	if err != nil {
		return nil, err
	}
	if err := b.warmBroker(ctx, c, t); err != nil {
		return nil, err
	}
	medians, err := b.alternate(ctx, fmt.Sprintf("Cold start from %s: %s (%s)", c.title, workload, t.workload), trials...)
	if err == nil {
		b.coldStarts = append(b.coldStarts, coldStart{c, workload, medians})
	}
	return medians, err
}

// warmBroker has a topic read once off the clock. The first contender would
// otherwise pay for the broker's compiler and its cold caches.
func (b *bench) warmBroker(ctx context.Context, c *cluster, t topic) error {
	if _, err := b.tabled(ctx); err != nil {
		return err
	}
	_, err := b.runOnce(ctx, trial{run: func(ctx context.Context, state string) (figures, error) {
		_, s, err := b.timeCount(ctx, c, t.name, state)
		return s.figures(), err
	}})
	return err
}

// enter returns the trials of those named contenders that the flags allow.
func (b *bench) enter(ctx context.Context, c *cluster, t topic, names ...string) ([]trial, error) {
	var trials []trial
	for _, name := range chosen(b.contenders, names...) {
		load, err := contenders[name](ctx, b, c)
		if err != nil {
			return nil, err
		}
		trials = append(trials, load.trial(name, t))
	}
	return trials, nil
}

// chosen returns those of names that a flag lists, or all if it was not given.
func chosen(flag []string, names ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return flag != nil && !slices.Contains(flag, name) })
}

// judgeSpeed asks that we be so many times as fast as a peer, if both ran.
func (b *bench) judgeSpeed(what string, mine figures, peer string, theirs figures, times float64) {
	if mine == nil || theirs == nil {
		return
	}
	ratio := theirs[wallFigure] / mine[wallFigure]
	b.judge(verdict{
		what: what, peer: peer, unit: "s", ours: mine[wallFigure], theirs: theirs[wallFigure],
		result: fmt.Sprintf("%.2fx as fast", ratio), target: fmt.Sprintf("%gx", times), met: ratio >= times,
	})
}
