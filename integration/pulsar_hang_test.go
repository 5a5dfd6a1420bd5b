package integration

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tabled/tabled/internal/testkit/effort"
	"github.com/tabled/tabled/internal/testkit/promise"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar"
	"github.com/tabled/tabled/table"
)

// An unload can close a consumer before the broker has confirmed it. Here the reader's
// connection is then cut as it subscribes again.
func TestPulsarReadDroppedBeforeItIsConfirmed(t *testing.T) {
	t.Parallel()
	const readers = 2
	r := newReadTopic(t, sharedPulsar(t), 1, false)
	r.put("a=1")
	at := r.readAll().at
	r.put("b=1")

	var held, dropped atomic.Int64
	var unloading atomic.Bool
	cfg := r.cfg
	cfg.Timeout = time.Minute
	cfg.URL = startPulsarRelay(t, r.broker, func() relayScript {
		var confirm func()
		closed := false
		return func(frame relayFrame) bool {
			switch {
			case frame.command == pulsarSuccess && confirm == nil && !unloading.Load():
				confirm = frame.pass
				held.Add(1)
			case frame.command == pulsarCloseConsumer && confirm != nil && !closed:
				closed = true
				frame.pass()
				confirm()
				dropped.Add(1)
			case frame.command == pulsarSubscribe && confirm != nil:
				return false
			default:
				frame.pass()
			}
			return true
		}
	})
	var reads sync.WaitGroup
	defer reads.Wait()
	for range readers {
		reader := *r
		reader.Log = r.open(cfg)
		reads.Go(func() {
			g := &reading{at: at}
			if err := reader.readOn(g, nil); err != nil || fmt.Sprint(g.texts) != "[b=1]" {
				t.Errorf("read %q with error %v, want b=1", g.texts, err)
			}
		})
	}
	r.await("every reader to subscribe", func() bool { return held.Load() == readers })
	unloading.Store(true)
	r.unload()
	if reads.Wait(); dropped.Load() != readers {
		t.Errorf("the unload dropped %d readers of %d", dropped.Load(), readers)
	}
}

// TestPulsarStartsUnderRapidFaults starts views, writes and closes, over and
// over, while the topic is unloaded and connections are cut or go silent at
// random commands. It runs for a minute, and only with TABLED_SOAK=1.
func TestPulsarStartsUnderRapidFaults(t *testing.T) {
	if !effort.Soak() {
		t.Skip("set TABLED_SOAK=1")
	}
	const workers = 12 // and no other test beside them, whose goroutines would pass for leaks
	seed := faultSeed(t)
	r := newReadTopic(t, sharedPulsar(t), 2, true)
	rows := len(r.fill("k", 5, 3, 1))
	r.compact()
	r.must(r.Close())
	var links, cuts, silences, rounds, unloads atomic.Int64
	cfg := r.cfg
	cfg.Lazy, cfg.Timeout, cfg.WriteTimeout = true, time.Second, 2*time.Second
	cfg.URL = startPulsarRelay(t, r.broker, func() relayScript {
		rng, silent := rand.New(rand.NewPCG(seed, uint64(links.Add(1)))), false
		return func(frame relayFrame) bool {
			n := rng.IntN(800)
			if n == 0 && !silent {
				silent = true
				silences.Add(1)
			}
			if silent {
				return true
			}
			if n > 12 || n%2 == 0 {
				frame.pass()
			}
			if n <= 12 {
				cuts.Add(1)
			}
			return n > 12
		}
	})

	round := func(cfg pulsar.Config, dir string) error {
		ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
		defer cancel()
		lg, err := pulsar.Open(ctx, cfg)
		if err != nil {
			return err
		}
		defer lg.Close()
		_, err = lg.Append(ctx, 1, []log.Record{{Key: []byte("gone")}}, nil)
		if err != nil && !errors.Is(err, log.ErrUnavailable) && !errors.Is(err, log.ErrUnknownOutcome) {
			return err
		}
		v, err := table.Start(ctx, lg, table.String(), table.Options{Dir: dir})
		if err != nil {
			return err
		}
		defer v.Close()
		if err := v.Ready(ctx); ctx.Err() != nil {
			return fmt.Errorf("%w: %+v\n%s", err, v.Status(), promise.Stacks())
		} else if err != nil {
			return err
		}
		if s := v.Status(); int(s.Rows) != rows {
			return fmt.Errorf("the view has %d rows, want %d", s.Rows, rows)
		}
		rounds.Add(1)
		return nil
	}
	var work sync.WaitGroup
	until := time.Now().Add(time.Minute)
	for n := range workers {
		cfg, dir := cfg, ""
		if n%2 == 0 {
			cfg.AdminURL = ""
		}
		if n%4 < 2 {
			dir = t.TempDir()
		}
		work.Go(func() {
			for time.Now().Before(until) && !t.Failed() {
				if err := round(cfg, dir); err != nil && !errors.Is(err, log.ErrUnavailable) {
					t.Error(err)
				}
			}
		})
	}
	for ; time.Now().Before(until); time.Sleep(700 * time.Millisecond) {
		if r.broker.Unload(r.ctx, cfg.Topic) == nil { // refused while the topic loads
			unloads.Add(1)
		}
	}
	work.Wait()
	t.Logf("%d views became ready, through %d cuts, %d silences and %d unloads", rounds.Load(), cuts.Load(), silences.Load(), unloads.Load())
	if rounds.Load() == 0 || unloads.Load() == 0 {
		t.Error("the run proved nothing")
	}
	for deadline := time.Now().Add(30 * time.Second); strings.Contains(promise.Stacks(), "pulsar-client-go"); time.Sleep(time.Second) {
		if time.Now().After(deadline) {
			t.Fatalf("goroutines of the client outlive every Log:\n%s", promise.Stacks())
		}
	}
}
