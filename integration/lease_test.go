package integration

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tabled/tabled/lease"
	"github.com/tabled/tabled/log"
)

// leaseVariable makes the test binary a contender for a lease, on the topic that it describes.
const leaseVariable = "TABLED_TEST_LEASE_TOPIC"

// All contenders share one clock, which is well within this skew.
var leaseOptions = lease.Options{TTL: 3 * time.Second, MaxSkew: 100 * time.Millisecond}

func contendIfChild() {
	var topics linearTopics
	if json.Unmarshal([]byte(os.Getenv(leaseVariable)), &topics) == nil {
		go func() { // it must not outlive its parent
			_, _ = io.Copy(io.Discard, os.Stdin)
			os.Exit(0)
		}()
		fmt.Println(contendForLease(context.Background(), topics))
		os.Exit(1)
	}
}

// contendForLease prints its token with each time at which it has found its context live.
func contendForLease(ctx context.Context, topics linearTopics) error {
	lg, err := topics.open(ctx, topics.Table)
	if err != nil {
		return err
	}
	leases, err := lease.Open(ctx, lg, leaseOptions)
	for errors.Is(err, log.ErrUnavailable) {
		leases, err = lease.Open(ctx, lg, leaseOptions)
	}
	for err == nil {
		var held *lease.Lease
		held, err = leases.Acquire(ctx, "leader", "")
		// The first time is after it has the lease, and each is before a check.
		for now := time.Now(); err == nil && held.Context().Err() == nil; now = time.Now() {
			fmt.Println("live", held.Token(), now.UnixNano())
			time.Sleep(5 * time.Millisecond)
		}
	}
	return err
}

// tenure is the times between which one holder found its context live.
type tenure struct {
	token       lease.Token
	first, last int64
	process     *os.Process
}

type tenures struct {
	mu  sync.Mutex
	all []tenure // in the order of their tokens
}

func (s *tenures) note(token lease.Token, at int64, process *os.Process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i, found := slices.BinarySearchFunc(s.all, token, func(t tenure, token lease.Token) int { return t.token.Compare(token) })
	if !found {
		s.all = slices.Insert(s.all, i, tenure{token, at, at, process})
	}
	s.all[i].last = at
}

func (s *tenures) await(t *testing.T, what string, holds func(tenure) bool) (latest tenure) {
	t.Helper()
	eventually(t, what, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		if len(s.all) > 0 {
			latest = s.all[len(s.all)-1]
		}
		return len(s.all) > 0 && holds(latest)
	})
	return latest
}

func (s *tenures) contend(t *testing.T, topics linearTopics) {
	t.Helper()
	description, err := json.Marshal(topics)
	scenarioStep(t, err)
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^$")
	cmd.Env = append(os.Environ(), leaseVariable+"="+string(description))
	_, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	scenarioStep(t, errors.Join(inErr, outErr, cmd.Start()))
	var reader sync.WaitGroup
	reader.Go(func() {
		for lines := bufio.NewScanner(out); lines.Scan(); {
			var text string
			var token lease.Token
			var at int64
			if _, err := fmt.Sscanf(lines.Text(), "live %s %d", &text, &at); err != nil || token.UnmarshalText([]byte(text)) != nil {
				t.Errorf("a contender printed %q", lines.Text())
				continue
			}
			s.note(token, at, cmd.Process)
		}
		_ = cmd.Wait() // it is killed
	})
	t.Cleanup(reader.Wait)
}

func TestNoTwoProcessesHoldALease(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, create func(int) linearTopics) {
		topics, s := create(1), new(tenures)
		for range 3 {
			s.contend(t, topics)
		}
		liveNow := func() tenure {
			now := time.Now().UnixNano()
			return s.await(t, "a leader", func(latest tenure) bool { return latest.last > now })
		}
		after := func(old tenure) {
			s.await(t, "another leader", func(latest tenure) bool { return latest.process != old.process })
		}
		paused := liveNow()
		scenarioStep(t, paused.process.Signal(syscall.SIGSTOP))
		after(paused)
		scenarioStep(t, paused.process.Signal(syscall.SIGCONT))
		for range 3 {
			liveNow()
			topics.cut()
			time.Sleep(leaseOptions.TTL / 4)
		}
		killed := liveNow()
		scenarioStep(t, killed.process.Kill())
		after(killed)

		s.mu.Lock()
		defer s.mu.Unlock()
		for i := 1; i < len(s.all); i++ {
			if before, next := s.all[i-1], s.all[i]; before.last >= next.first {
				t.Errorf("token %v was live %v after the higher token %v", before.token, time.Duration(before.last-next.first), next.token)
			}
		}
		t.Logf("%d tenures", len(s.all))
	})
}
