package main

import (
	"context"
	"fmt"
	"slices"
)

const (
	warmFigure = "warm seconds"
	// warmStarts follow each cold start, since one alone is too short to time well.
	warmStarts = 9
)

// scaleSuite measures cold and warm starts of tables that differ only in size.
func scaleSuite(ctx context.Context, b *bench) error {
	c, err := b.kafka(ctx)
	if err != nil {
		return err
	}
	load, err := enterTabled(ctx, b, c)
	if err != nil {
		return err
	}
	var trials []trial
	for _, workload := range []string{"unique", "large", "small"} {
		t, err := b.topic(ctx, c, workload)
		if err != nil {
			return err
		}
		trials = append(trials, b.thenWarm(c, t, load.trial(fmt.Sprintf("%d keys", t.workload.keys()), t)))
	}
	medians, err := b.alternate(ctx, "Cold and warm start from "+c.title+", by the table's size", trials...)
	if err != nil {
		return err
	}
	standard, large, small := trials[0].name, trials[1].name, trials[2].name

	judgeGrowth := func(what, figure, base string, limit float64) {
		b.judgeAtMost(what+", "+large, base, medians[large][figure], medians[base][figure], "s", limit)
	}
	judgeGrowth("cold start", wallFigure, standard, 12)
	peak := max(medians[large][peakFigure], medians[standard][peakFigure])
	b.judge(verdict{
		what: "peak memory, " + large, peer: standard, unit: "MB", ours: medians[large][peakFigure], theirs: medians[standard][peakFigure],
		result: fmt.Sprintf("%.0f MB", peak), target: "at most 512 MB", met: peak <= 512,
	})
	judgeGrowth("warm start", warmFigure, small, 1.5) // for a thousand times the keys

	peer, err := b.streamsColdStart(ctx, c)
	if err == nil {
		b.judgeSpeed("warm start, "+standard, figures{wallFigure: medians[standard][warmFigure]}, streams+", cold", peer, 20)
	}
	return err
}

// hugeSuite loads 100,000,000 keys, for which it needs 45 GB of disk.
func hugeSuite(ctx context.Context, b *bench) error {
	c, err := b.kafka(ctx)
	if err != nil {
		return err
	}
	t, err := b.topic(ctx, c, "huge")
	if err != nil {
		return err
	}
	trials, err := b.enter(ctx, c, t, ours)
	if err == nil {
		_, err = b.alternate(ctx, fmt.Sprintf("Cold start from %s: %s", c.title, t.workload), trials...)
	}
	return err
}

// thenWarm adds to a cold start the time of a restart, with nothing new in the log.
func (b *bench) thenWarm(c *cluster, t topic, cold trial) trial {
	return trial{cold.name, func(ctx context.Context, state string) (figures, error) {
		f, err := cold.run(ctx, state)
		if err != nil {
			return nil, err
		}
		var seconds []float64
		for range warmStarts {
			rows, s, err := b.timeCount(ctx, c, t.name, state)
			if err != nil {
				return nil, err
			}
			if rows != t.contents.Rows {
				return nil, fmt.Errorf("a warm start counted %d rows, and should have %d", rows, t.contents.Rows)
			}
			seconds = append(seconds, s.wall.Seconds())
		}
		slices.Sort(seconds)
		f[warmFigure] = seconds[warmStarts/2]
		return f, nil
	}}
}

// streamsColdStart measures Streams on unique, unless this run already has.
func (b *bench) streamsColdStart(ctx context.Context, c *cluster) (figures, error) {
	for _, earlier := range b.coldStarts {
		if f := earlier.medians[streams]; f != nil && earlier.workload == "unique" && earlier.cluster == c {
			return f, nil
		}
	}
	medians, err := b.measureColdStart(ctx, c, "unique", streams)
	return medians[streams], err
}
