package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tabled/tabled/table"
)

// replica is a contender that follows a topic of its own through all its runs,
// so that its runtime is warm and its store ages as a service's does.
type replica struct {
	*liveChild
	topic *liveTopic
	state string
}

// liveSuite times how soon a backlog of updates becomes readable. The
// backlog is one transaction, and the clock starts at its commit, which keeps
// the producer's work out of it.
func liveSuite(ctx context.Context, b *bench) error {
	c, err := b.kafka(ctx)
	if err != nil {
		return err
	}
	classPath, err := compilePeer(ctx, c.kafka.ClassPath(), "GlobalTable", "GetPeer", "LivePeer")
	if err != nil {
		return err
	}
	keys := cmp.Or(b.records, 2_000_000)
	updates := max(1, keys/4)
	commands := map[string]func(args ...string) *exec.Cmd{
		ours: func(args ...string) *exec.Cmd { return b.child(ctx, "live-replica", args...) },
		streams: func(args ...string) *exec.Cmd {
			// RocksDB unpacks its library into the temporary directory.
			return classPath.Command(ctx, []string{"-Djava.io.tmpdir=" + args[2]}, "LivePeer", args...)
		},
	}
	replicas := map[string]*replica{}
	defer func() {
		for _, r := range replicas {
			r.stop()
			r.topic.producer.Close()
		}
	}()
	var trials []trial
	for _, name := range []string{ours, streams} {
		r, err := startReplica(ctx, c, b.dir, keys, commands[name])
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		replicas[name] = r
		if _, err := r.settle(); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		trials = append(trials, trial{name, func(ctx context.Context, _ string) (figures, error) { return r.apply(ctx, updates) }})
	}
	if err := b.judgeDisk("after a load", replicas); err != nil {
		return err
	}
	medians, err := b.alternate(ctx, fmt.Sprintf("Applying %d live updates to random keys of %d", updates, keys), trials...)
	if err != nil {
		return err
	}
	b.judgeRate("applying live changes", streams, medians[ours]["updates/s"], medians[streams]["updates/s"], "updates/s", 3)
	if err := b.judgeGetsUnderWrites(ctx, replicas, b.runs*updates); err != nil {
		return err
	}
	for name, r := range replicas {
		got, err := askChild[digest](r.liveChild, "digest")
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if want := r.topic.contents(); got != want {
			return fmt.Errorf("%s: the table is wrong: it has %v, and should have %v", name, got, want)
		}
	}
	return b.judgeDisk("after those updates", replicas)
}

// startReplica fills a topic, and runs command with the arguments BROKERS TOPIC DIR.
func startReplica(ctx context.Context, c *cluster, dir string, keys int, command func(args ...string) *exec.Cmd) (*replica, error) {
	state, err := os.MkdirTemp(dir, "live-")
	if err != nil {
		return nil, err
	}
	t, err := newLiveTopic(ctx, c, keys)
	if err != nil {
		return nil, err
	}
	child, err := startLiveChild(command(strings.Join(c.kafka.Brokers(), ","), t.name, state))
	if err != nil {
		t.producer.Close()
		return nil, err
	}
	return &replica{child, t, state}, nil
}

// apply is one run. Its CPU time includes the compactions that outlast the clock.
func (r *replica) apply(ctx context.Context, updates int) (figures, error) {
	last, err := r.topic.stage(ctx, r.topic.randomKeys(updates))
	if err != nil {
		return nil, err
	}
	settleDisks()
	before, err := r.settle()
	if err != nil {
		return nil, err
	}
	start := time.Now()
	if err := r.topic.commit(ctx); err != nil {
		return nil, err
	}
	if err := r.await(last); err != nil {
		return nil, err
	}
	wall := time.Since(start)
	after, err := r.settle()
	return figures{"updates/s": float64(updates) / wall.Seconds(), "CPU s": (after - before).Seconds()}, err
}

// await returns once the replica has the last record of each partition.
func (r *replica) await(last map[int32]*kgo.Record) error {
	for _, record := range last {
		if _, err := askChild[bool](r.liveChild, "await", string(record.Key), string(record.Value)); err != nil {
			return err
		}
	}
	return nil
}

// settle waits until the replica is idle, so that its background work falls in
// nobody else's run. It returns the CPU time used so far.
func (r *replica) settle() (time.Duration, error) {
	const period = 250 * time.Millisecond
	for before := -period; ; time.Sleep(period) {
		used, err := askChild[time.Duration](r.liveChild, "cpu")
		if err != nil || used-before < period/8 {
			return used, err
		}
		before = used
	}
}

// runReplica is our twin of LivePeer.java.
func runReplica(ctx context.Context, args []string) error {
	return withLiveView(ctx, args, func(view *table.View[[]byte]) error {
		requests, answers := bufio.NewScanner(os.Stdin), json.NewEncoder(os.Stdout)
		for requests.Scan() {
			var err error
			switch words := strings.Split(requests.Text(), "\t"); words[0] {
			case "await":
				err = cmp.Or(awaitValue(view, words[1], []byte(words[2])), answers.Encode(true))
			case "get":
				var keys, gets int
				var seed uint64
				var r peerReport
				if _, err = fmt.Sscan(strings.Join(words[1:], " "), &keys, &gets, &seed); err == nil {
					r, err = getAll(view, randomKeys(keys, gets, seed, ""))
				}
				err = cmp.Or(err, answers.Encode(r))
			case "cpu":
				err = answers.Encode(ownCPU())
			case "digest":
				var d digest
				err = view.ForEach(ctx, func(key string, value []byte) error { d.add([]byte(key), value); return nil })
				err = cmp.Or(err, answers.Encode(d))
			default:
				err = fmt.Errorf("unknown request %q", words[0])
			}
			if err != nil {
				return err
			}
		}
		return requests.Err()
	})
}

func awaitValue(view *table.View[[]byte], key string, want []byte) error {
	for ; ; time.Sleep(5 * time.Millisecond) {
		if value, _, err := view.Get(key); err != nil || bytes.Equal(value, want) {
			return err
		}
	}
}
