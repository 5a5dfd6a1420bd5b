package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

// A steady writer commits steadyWrites at each steadyTick, from steadyLead before the gets.
const (
	steadyWrites = 1000
	steadyTick   = 100 * time.Millisecond
	steadyLead   = 2 * time.Second
)

// judgeGetsUnderWrites times random gets on replicas that have had some updates, and have more.
func (b *bench) judgeGetsUnderWrites(ctx context.Context, replicas map[string]*replica, updates int) error {
	var trials []trial
	for _, name := range []string{ours, streams} {
		trials = append(trials, trial{name, func(ctx context.Context, _ string) (figures, error) { return replicas[name].getUnderWrites(ctx) }})
	}
	what := fmt.Sprintf("random get after %d updates, under %d writes a second", updates, steadyWrites*time.Second/steadyTick)
	medians, err := b.alternate(ctx, what, trials...)
	if err == nil {
		b.judgeGets(what, medians, presentFigure, 3)
	}
	return err
}

func (r *replica) getUnderWrites(ctx context.Context) (figures, error) {
	keys, seed := len(r.topic.revisions), r.topic.random.Uint32()
	gets, done := max(1, keys/10), make(chan struct{})
	var last map[int32]*kgo.Record
	var writer errgroup.Group
	writer.Go(func() (err error) {
		for ticks := time.Tick(steadyTick); err == nil; {
			if last, err = r.topic.stage(ctx, r.topic.randomKeys(steadyWrites)); err == nil {
				err = r.topic.commit(ctx)
			}
			select {
			case <-ticks:
			case <-done:
				return err
			}
		}
		return err
	})
	time.Sleep(steadyLead)
	report, err := askChild[peerReport](r.liveChild, "get", strconv.Itoa(keys), strconv.Itoa(gets), strconv.Itoa(int(seed)))
	close(done)
	if err := errors.Join(err, writer.Wait()); err != nil {
		return nil, err
	}
	if report.Rows != int64(gets) {
		return nil, fmt.Errorf("%d gets found %d rows", gets, report.Rows)
	}
	if err := r.await(last); err != nil {
		return nil, err
	}
	_, err = r.settle()
	return figures{presentFigure: report.Wall.Seconds() * 1e6 / float64(gets)}, err
}

// judgeDisk compares the tables' files, once the replicas are idle.
func (b *bench) judgeDisk(when string, replicas map[string]*replica) error {
	megabytes := map[string]float64{}
	for name, r := range replicas {
		if _, err := r.settle(); err != nil {
			return err
		}
		err := filepath.WalkDir(r.state, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".sst") {
				return err
			}
			info, err := entry.Info()
			if err == nil {
				megabytes[name] += float64(info.Size()) / 1e6
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	b.judgeAtMost("disk "+when, streams, megabytes[ours], megabytes[streams], "MB", 1)
	return nil
}
