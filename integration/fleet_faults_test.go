//go:build unix

package integration

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/internal/app/daemon/client"
	"github.com/tabled/tabled/internal/logio/backoff"
	"github.com/tabled/tabled/internal/testkit/promise"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

func TestFleetFaults(t *testing.T) {
	t.Parallel()
	onFleetTopics(t, 4, func(t *testing.T, topic fleetTopic) {
		f, seed := startFleet(t, topic, "--shards", "3"), faultSeed(t)
		versions := f.oracle().versions()
		run, err := promise.Start(t.Context(), promise.Config{
			Seed: seed, Open: topic.open, OpenConditional: topic.openConditional, Dir: t.TempDir(), Pace: 40 * time.Millisecond, Remote: true,
			StartView: func(context.Context, log.Log, table.Options) (promise.View, error) {
				return &fleetView{fleet: f, versions: versions}, nil
			},
		})
		if err != nil {
			t.Fatal(err)
		}
		var fired map[string]int
		defer func() {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			history, err := run.Finish(ctx)
			counts := run.Counts()
			t.Logf("seed %d; faults %v; %+v", seed, fired, counts)
			if err == nil {
				err = promise.Check(history)
			}
			if err != nil || counts.Reads < 20 || counts.Changes < 100 {
				t.Errorf("%d reads and %d changes: %v", counts.Reads, counts.Changes, err)
			}
		}()
		eventually(t, "the workload writes and reads", func() bool { return run.Counts().Acknowledged > 0 && run.Counts().Reads > 0 })
		fired = inflict(t, wholeSchedule(t), f.faults())
		if topic.openConditional != nil {
			eventually(t, "a listener sees a row expire", func() bool { return run.Counts().Expired > 0 })
		}
	})
}

func (f *testFleet) faults() []fault {
	// harm has the others give a fresh table while it lasts.
	harm := func(name string, begin, end func(*fleetHost)) fault {
		return fault{name, func(_ *testing.T, rng *rand.Rand) {
			hosts := f.members()
			shards := f.status(hosts[0]).Shards
			holder := shards[rng.IntN(len(shards))].Replicas[rng.IntN(2)].Host
			victim := hosts[slices.IndexFunc(hosts, func(h *fleetHost) bool { return h.advertised() == holder })]
			begin(victim)
			defer end(victim)
			for _, h := range hosts {
				if h != victim {
					h.await(f.path, `"state":"unreachable"`)
					h.await(f.path+"/count?fresh=true", "")
				}
			}
		}}
	}
	signal := func(signal syscall.Signal) func(*fleetHost) {
		return func(h *fleetHost) {
			if err := h.cmd.Process.Signal(signal); err != nil {
				f.t.Error(err)
			}
		}
	}
	return []fault{
		harm("kill", func(h *fleetHost) { h.end(syscall.SIGKILL) }, func(h *fleetHost) { f.restart(h, f.members()) }),
		harm("pause", signal(syscall.SIGSTOP), signal(syscall.SIGCONT)),
		harm("cut off", func(h *fleetHost) { h.proxy.Close() }, func(h *fleetHost) { f.reconnect(h) }),
		{"half-answer", func(_ *testing.T, _ *rand.Rand) {
			for _, h := range f.members() {
				h.proxy.HalfAnswer()
			}
		}},
		{"add and remove", func(t *testing.T, rng *rand.Rand) {
			old := f.members()
			grown := append(slices.Clone(old), f.newHost())
			f.restart(grown[len(old)], grown)
			if f.setMembers(grown); strings.Contains(grown[len(old)].log(), "loaded the view") {
				t.Errorf("the new host read the log, though its peers have its shards:\n%s", grown[len(old)].log())
			}
			for _, h := range old {
				f.restart(h, grown)
			}
			leaving := old[rng.IntN(len(old))]
			rest := slices.DeleteFunc(slices.Clone(grown), func(h *fleetHost) bool { return h == leaving })
			for _, h := range rest {
				f.restart(h, rest)
			}
			f.setMembers(rest)
			leaving.end(syscall.SIGTERM)
		}},
	}
}

// versions collects the version of each key and value, which a daemon's watch leaves out.
func (o fleetOracle) versions() *sync.Map {
	versions := new(sync.Map)
	ctx, cancel := context.WithCancel(o.t.Context())
	var reading sync.WaitGroup
	begun := make(chan struct{})
	begin := sync.OnceFunc(func() { close(begun) })
	reading.Go(func() {
		defer begin()
		for c, err := range o.view.Watch(ctx, table.WatchOptions{}) {
			if begin(); err == nil {
				versions.Store([2]string{c.Key, c.Value}, c.Version)
			} else if ctx.Err() == nil {
				o.t.Error(err)
			}
		}
	})
	o.t.Cleanup(func() { cancel(); reading.Wait() })
	<-begun
	return versions
}

// fleetView is a caller that takes the hosts in turn, and binds each read to the last one's position.
type fleetView struct {
	fleet    *testFleet
	turn     atomic.Uint32
	versions *sync.Map

	mu       sync.Mutex
	position log.Position
}

func (v *fleetView) host() *fleetHost {
	hosts := v.fleet.members()
	return hosts[int(v.turn.Add(1))%len(hosts)]
}

func (v *fleetView) Position() log.Position {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.position
}

// get returns a whole answer. The first is fresh, as that of a view that has just opened.
func (v *fleetView) get(ctx context.Context, route string, fresh bool, atLeast log.Position, read func(io.Reader) error) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second) // the host may be paused
	defer cancel()
	path := fmt.Sprintf("%s%sfresh=%t", v.fleet.path, route, fresh || v.Position().IsZero())
	if atLeast = v.Position().Merge(atLeast); !atLeast.IsZero() {
		path += "&at_least=" + atLeast.String()
	}
	response, err := v.host().open(ctx, http.MethodGet, path, "")
	if err != nil {
		return fmt.Errorf("%w: %w", table.ErrBehind, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(response.Body) // it only explains
		if response.StatusCode != http.StatusServiceUnavailable {
			v.fleet.t.Errorf("%s: %s: %s", path, response.Status, text)
		}
		return fmt.Errorf("%w: %s", table.ErrBehind, text)
	}
	position, err := log.ParsePosition(response.Header.Get(api.PositionHeader))
	if err == nil && read != nil {
		err = read(response.Body)
	}
	if err == nil {
		v.mu.Lock()
		v.position = position
		v.mu.Unlock()
	}
	return err
}

func (v *fleetView) Ready(ctx context.Context) error {
	for v.Refresh(ctx) != nil {
		if err := backoff.Sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

func (v *fleetView) Refresh(ctx context.Context) error {
	return v.get(ctx, "/count?", true, log.Position{}, nil)
}

func (v *fleetView) WaitFor(ctx context.Context, position log.Position) error {
	return v.get(ctx, "/count?", false, position, nil)
}

func textRow(row table.Row[[]byte]) table.Row[string] {
	return table.Row[string]{Key: row.Key, Value: string(row.Value), Version: row.Version, Deadline: row.Deadline}
}

func (v *fleetView) Scan(ctx context.Context, keys table.Range) iter.Seq2[table.Row[string], error] {
	return func(yield func(table.Row[string], error) bool) {
		var rows []table.Row[string]
		err := v.get(ctx, "/export?metadata=true&prefix="+keys.Prefix+"&", false, log.Position{}, func(body io.Reader) error {
			for lines := json.NewDecoder(body); ; {
				var line api.Row
				if err := lines.Decode(&line); errors.Is(err, io.EOF) {
					return nil
				} else if err != nil {
					return err
				}
				row, err := line.Decode()
				if rows = append(rows, textRow(row)); err != nil {
					return err
				}
			}
		})
		if err != nil {
			yield(table.Row[string]{}, err)
			return
		}
		for _, row := range rows {
			if !yield(row, nil) {
				return
			}
		}
	}
}

// withReader calls use with the commands' own client of a host.
func (f *testFleet) withReader(ctx context.Context, h *fleetHost, use func(catalog.Reader) error) error {
	c, err := client.New(h.url, client.Options{Direct: true, Token: func(context.Context) (string, error) { return fleetReadToken, nil }})
	if err != nil {
		return err
	}
	defer c.Close()
	reader, err := c.Reader(ctx, f.name)
	if err != nil {
		return err
	}
	return use(reader)
}

func (v *fleetView) Watch(ctx context.Context, opts table.WatchOptions) iter.Seq2[table.Change[string], error] {
	return func(yield func(table.Change[string], error) bool) {
		err := v.fleet.withReader(ctx, v.host(), func(reader catalog.Reader) error {
			for c, err := range reader.Watch(ctx, opts) {
				for err == nil && (c.Kind == table.Existing || c.Kind == table.Put) {
					if version, known := v.versions.Load([2]string{c.Key, string(c.Value)}); known {
						c.Version = version.(log.EventID)
						break
					}
					err = backoff.Sleep(ctx, 10*time.Millisecond)
				}
				if err != nil || !yield(table.Change[string]{Kind: c.Kind, Row: textRow(c.Row), Position: c.Position, More: c.More, Expired: c.Expired}, nil) {
					return err
				}
			}
			return nil
		})
		if err != nil {
			yield(table.Change[string]{}, err)
		}
	}
}

func (v *fleetView) Verify(ctx context.Context, opts table.VerifyOptions) (result table.Verification, err error) {
	err = v.fleet.withReader(ctx, v.host(), func(reader catalog.Reader) error {
		result, err = reader.Verify(ctx, opts)
		return err
	})
	return result, err
}

func (v *fleetView) Status() table.Status { return table.Status{Position: v.Position()} }
func (v *fleetView) Close() error         { return nil }
