package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/tabled/tabled/log/kafka"
	"github.com/tabled/tabled/table"
)

const (
	randomGetChild = "random-get-child"

	presentFigure = "µs a get"
	absentFigure  = "µs an absent key"
)

func readsSuite(ctx context.Context, b *bench) error {
	c, err := b.kafka(ctx)
	if err != nil {
		return err
	}
	return errors.Join(b.judgeRandomGets(ctx, c, "unique", 4), b.judgeHotGets(ctx, c), b.judgeManyViews(ctx, c))
}

func largeReadsSuite(ctx context.Context, b *bench) error {
	c, err := b.kafka(ctx)
	if err != nil {
		return err
	}
	return b.judgeRandomGets(ctx, c, "large", 3)
}

// getReport gives the time of each series of gets, and the digest of what it found.
type getReport struct {
	Present peerReport `json:"present"`
	Absent  peerReport `json:"absent"`
}

// judgeRandomGets has one thread get 200,000 keys as soon as the table is ready,
// and then as many absent ones.
func (b *bench) judgeRandomGets(ctx context.Context, c *cluster, workload string, times float64) error {
	t, err := b.topic(ctx, c, workload)
	if err != nil {
		return err
	}
	const class = "GetPeer"
	classPath, err := compilePeer(ctx, c.kafka.ClassPath(), "GlobalTable", class)
	if err != nil {
		return err
	}
	keys := t.workload.keys()
	gets := min(max(1, keys/10), 200_000)
	want := digestOfKeys(t.workload, presentKeys(keys, gets))
	enter := func(name string, command func(state string, args ...string) *exec.Cmd) trial {
		return trial{name, func(_ context.Context, state string) (figures, error) {
			var r getReport
			_, err := readReport(command(state, strings.Join(c.kafka.Brokers(), ","), t.name, state, strconv.Itoa(keys), strconv.Itoa(gets)), &r)
			if err == nil && (r.Present.digest != want || r.Absent.Rows != 0) {
				err = fmt.Errorf("the gets found %v and %d absent keys, and should find %v", r.Present.digest, r.Absent.Rows, want)
			}
			micros := 1e6 / float64(gets)
			return figures{presentFigure: r.Present.Wall.Seconds() * micros, absentFigure: r.Absent.Wall.Seconds() * micros}, err
		}}
	}
	m, err := b.alternate(ctx, fmt.Sprintf("%d random gets straight after ready, of %d keys", gets, keys),
		enter(ours, func(_ string, args ...string) *exec.Cmd { return b.child(ctx, randomGetChild, args...) }),
		enter(streams, func(state string, args ...string) *exec.Cmd {
			return classPath.Command(ctx, []string{"-Djava.io.tmpdir=" + state}, class, args...)
		}))
	if err != nil {
		return err
	}
	b.judgeGets(fmt.Sprintf("random get among %d keys, straight after ready", keys), m, presentFigure, times)
	b.judgeGets("the same, of an absent key", m, absentFigure, 1)
	return nil
}

func (b *bench) judgeGets(what string, m map[string]figures, figure string, times float64) {
	ratio := m[streams][figure] / m[ours][figure]
	b.judge(verdict{
		what: what, peer: streams, unit: "µs", ours: m[ours][figure], theirs: m[streams][figure],
		result: fmt.Sprintf("%.2fx as fast", ratio), target: fmt.Sprintf("%gx", times), met: ratio >= times,
	})
}

// readReport runs a child, and decodes the last line that it prints.
func readReport[T any](cmd *exec.Cmd, report *T) (sample, error) {
	output, s, err := runChild(cmd)
	if err != nil {
		return s, err
	}
	return s, json.Unmarshal(output[bytes.LastIndexByte(output, '\n')+1:], report)
}

func presentKeys(keys, n int) []string { return randomKeys(keys, n, 1, "") }

// absentKeys each sort between two that are present.
func absentKeys(keys, n int) []string { return randomKeys(keys, n, 2, "-") }

// randomKeys has a twin in GetPeer.java, hence the simple generator.
func randomKeys(keys, n int, state uint64, suffix string) []string {
	picked := make([]string, n)
	for i := range picked {
		state = state*6364136223846793005 + 1442695040888963407
		picked[i] = string(numberedKey(int(state>>33)%keys)) + suffix
	}
	return picked
}

// digestOfKeys returns what gets of these keys must find.
func digestOfKeys(w workload, keys []string) (d digest) {
	times := make(map[string]int, len(keys))
	for _, key := range keys {
		times[key]++
	}
	for r := range w.all() {
		for i := 0; r.last && i < times[string(r.key)]; i++ {
			d.add(r.key, r.value)
		}
	}
	return d
}

// getRandomKeys takes BROKERS TOPIC DIR KEYS GETS, and prints a getReport.
func getRandomKeys(ctx context.Context, args []string) error {
	keys, keysErr := strconv.Atoi(args[3])
	gets, getsErr := strconv.Atoi(args[4])
	if err := errors.Join(keysErr, getsErr); err != nil {
		return err
	}
	present, absent := presentKeys(keys, gets), absentKeys(keys, gets)
	view, err := openToRead(ctx, args[0], args[1], args[2], table.String())
	if err != nil {
		return err
	}
	var r getReport
	if r.Present, err = getAll(view, present); err != nil {
		return err
	}
	if r.Absent, err = getAll(view, absent); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(r)
}

// openToRead opens a view with default options, for the rest of the process's life.
func openToRead[V any](ctx context.Context, brokers, topic, dir string, codec table.Codec[V]) (*table.View[V], error) {
	lg, err := kafka.Open(ctx, kafka.Config{Brokers: strings.Split(brokers, ","), Topic: topic})
	if err != nil {
		return nil, err
	}
	return table.Open(ctx, lg, codec, table.Options{Dir: dir})
}

func getAll[V string | []byte](view *table.View[V], keys []string) (r peerReport, err error) {
	values, found := make([]V, len(keys)), make([]bool, len(keys))
	start := time.Now()
	for i, key := range keys {
		if values[i], found[i], err = view.Get(key); err != nil {
			return r, err
		}
	}
	r.Wall = time.Since(start)
	for i, key := range keys {
		if found[i] {
			r.add([]byte(key), []byte(values[i]))
		}
	}
	return r, nil
}
