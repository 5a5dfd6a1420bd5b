package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"time"
)

// The contenders in a cold start.
const (
	ours          = "tabled"
	streams       = "streams"
	streamsEager  = "streams-eager"
	franzGo       = "franz-go"
	gokaView      = "goka"
	javaTableView = "java-tableview"
	goTableView   = "go-tableview"
)

// contender prepares one way to load a topic.
type contender func(ctx context.Context, b *bench, c *cluster) (measure, error)

var contenders = map[string]contender{
	ours:    enterTabled,
	streams: enterStreams(),
	// Streams restores one partition at a time, and after each it waits out a
	// fetch that finds nothing: half a second, unless this is set.
	streamsEager:  enterStreams("global.consumer.fetch.max.wait.ms=1"),
	franzGo:       enterFranz,
	gokaView:      enterGoka,
	javaTableView: enterJavaTableView,
	goTableView:   enterGoTableView,
}

// measure runs a contender once, with a directory for its state.
type measure func(ctx context.Context, topic, state string) (sample, error)

// trial returns a trial that loads t, and fails if the table is wrong.
func (m measure) trial(name string, t topic) trial {
	return trial{name, func(ctx context.Context, state string) (figures, error) {
		s, err := m(ctx, t.name, state)
		if err == nil && s.contents != t.contents {
			err = fmt.Errorf("the table is wrong: it has %v, and should have %v", s.contents, t.contents)
		}
		return s.figures(), err
	}}
}

// sample is the outcome of one run.
type sample struct {
	wall, cpu time.Duration
	peakBytes int64
	contents  digest
}

// The figures of a sample.
const (
	wallFigure = "seconds"
	cpuFigure  = "CPU seconds"
	peakFigure = "peak MB"
)

func (s sample) figures() figures {
	return figures{wallFigure: s.wall.Seconds(), cpuFigure: s.cpu.Seconds(), peakFigure: float64(s.peakBytes) / 1e6}
}

// enterStreams takes settings beyond those in GlobalTable.java, as NAME=VALUE.
func enterStreams(settings ...string) contender {
	return func(ctx context.Context, _ *bench, c *cluster) (measure, error) {
		const class = "StreamsPeer"
		classPath, err := compilePeer(ctx, c.kafka.ClassPath(), "GlobalTable", class)
		if err != nil {
			return nil, err
		}
		return func(ctx context.Context, topic, state string) (sample, error) {
			// RocksDB unpacks its library into the temporary directory.
			flags := []string{"-Djava.io.tmpdir=" + state}
			args := append([]string{strings.Join(c.kafka.Brokers(), ","), topic, state}, settings...)
			return runPeer(classPath.Command(ctx, flags, class, args...))
		}, nil
	}
}

func enterFranz(_ context.Context, b *bench, c *cluster) (measure, error) {
	return func(ctx context.Context, topic, _ string) (sample, error) {
		return runPeer(b.child(ctx, franzChild, strings.Join(c.kafka.Brokers(), ","), topic))
	}, nil
}

// peerReport is the last line that a peer prints. A peer times itself, so as
// to leave out its runtime's start and the digest of its table.
type peerReport struct {
	Wall time.Duration `json:"wall_ns"`
	CPU  time.Duration `json:"cpu_ns"`
	digest
}

func runPeer(cmd *exec.Cmd) (sample, error) {
	output, s, err := runChild(cmd)
	if err != nil {
		return s, err
	}
	var r peerReport
	if err := json.Unmarshal(output[bytes.LastIndexByte(output, '\n')+1:], &r); err != nil {
		return s, fmt.Errorf("read the report %q: %w", output, err)
	}
	return sample{wall: r.Wall, cpu: r.CPU, peakBytes: s.peakBytes, contents: r.digest}, nil
}

// runChild returns a process's trimmed output, and what its whole life cost.
func runChild(cmd *exec.Cmd) ([]byte, sample, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	if err := resetPeak(); err != nil {
		return nil, sample{}, err
	}
	start := time.Now()
	output, err := cmd.Output()
	wall := time.Since(start)
	if err != nil {
		return nil, sample{}, fmt.Errorf("%w\n%s%s", err, output, &stderr)
	}
	state := cmd.ProcessState
	return bytes.TrimSpace(output), sample{wall: wall, cpu: state.UserTime() + state.SystemTime(), peakBytes: peakBytes(state)}, nil
}
