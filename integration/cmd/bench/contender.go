package main

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

const (
	ours      = "tabled"
	coldStart = "cold-start"
	// compaction is a cold start on Pulsar, with and without a compacted view
	// beside the raw history. It takes the workloads that write a key twice or more.
	compaction = "compaction"
)

// measurements gives the title of each measurement.
var measurements = map[string]string{coldStart: "Cold start", compaction: "Cold start after compaction, with the raw history kept,"}

// contender prepares an entry, and may leave files in dir. The entry is empty
// on a broker that the contender does not read.
type contender func(ctx context.Context, c *cluster, dir string) (entry, error)

var contenders = map[string]contender{
	ours:      enterTabled,
	"streams": enterStreams(),
	// Streams restores one partition at a time, and after each it waits out a
	// fetch that finds nothing: half a second, unless this is set.
	"streams-eager":  enterStreams("global.consumer.fetch.max.wait.ms=1"),
	"franz-go":       enterFranz,
	"java-tableview": enterJavaTableView,
	"go-tableview":   enterGoTableView,
}

// entry holds the measurements that a contender takes part in.
type entry map[string]measure

// measure runs a contender once, with an empty directory for its state.
type measure func(ctx context.Context, topic, state string) (sample, error)

// sample is the outcome of one run.
type sample struct {
	wall, cpu time.Duration
	peakBytes int64
	contents  digest
}

//go:embed StreamsPeer.java
var streamsSource string

// enterStreams takes settings beyond those in StreamsPeer.java, as NAME=VALUE.
func enterStreams(settings ...string) contender {
	return func(ctx context.Context, c *cluster, _ string) (entry, error) {
		if c.kafka == nil {
			return entry{}, nil
		}
		const class = "StreamsPeer"
		classPath, err := c.kafka.ClassPath().Compile(ctx, class, streamsSource)
		if err != nil {
			return nil, err
		}
		return entry{coldStart: func(ctx context.Context, topic, state string) (sample, error) {
			// RocksDB unpacks its library into the temporary directory.
			flags := []string{"-Djava.io.tmpdir=" + state}
			args := append([]string{strings.Join(c.kafka.Brokers(), ","), topic, state}, settings...)
			return runPeer(classPath.Command(ctx, flags, class, args...))
		}}, nil
	}
}

func enterFranz(_ context.Context, c *cluster, _ string) (entry, error) {
	if c.kafka == nil {
		return entry{}, nil
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return entry{coldStart: func(ctx context.Context, topic, _ string) (sample, error) {
		return runPeer(exec.CommandContext(ctx, self, franzChild, strings.Join(c.kafka.Brokers(), ","), topic))
	}}, nil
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
	start := time.Now()
	output, err := cmd.Output()
	wall := time.Since(start)
	if err != nil {
		return nil, sample{}, fmt.Errorf("%w\n%s%s", err, output, &stderr)
	}
	state := cmd.ProcessState
	return bytes.TrimSpace(output), sample{wall: wall, cpu: state.UserTime() + state.SystemTime(), peakBytes: peakBytes(state)}, nil
}
