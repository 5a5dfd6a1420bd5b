package engine

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"weak"

	"github.com/tabled/tabled/internal/engine/apply"
	"github.com/tabled/tabled/internal/engine/route"
	"github.com/tabled/tabled/internal/engine/store"
	"github.com/tabled/tabled/internal/logio"
	"github.com/tabled/tabled/internal/logio/partitioner"
	"github.com/tabled/tabled/log"
)

// Peers are the views and the writers of one log in this process. Writers are made
// without a view, and so find one here.
type Peers struct {
	Evidence route.Evidence
	// Updates queues the read-modify-writes of each key.
	Updates KeyQueue
	log     log.Log

	mu    sync.Mutex
	views []*View // replaced, never changed

	starting sync.Mutex // taken before mu
	keys     *View      // the view of keys alone, if a writer needed one
}

// peersByLog holds a weak.Pointer[Peers] for each log that a view or a writer has. Its keys
// are hashes, since a log that refers to its own view would keep both alive for ever.
var (
	peersByLog sync.Map
	logSeed    = maphash.MakeSeed()
)

// PeersOf returns those of a log.
func PeersOf(lg log.Log) *Peers {
	fresh := &Peers{log: lg, Evidence: route.Evidence{Learner: partitioner.NewLearner(lg)}}
	if !reflect.ValueOf(lg).Comparable() {
		return fresh
	}
	for key, pointer := maphash.Comparable(logSeed, lg), weak.Make(fresh); ; {
		stored, found := peersByLog.LoadOrStore(key, pointer)
		if !found {
			runtime.AddCleanup(fresh, func(key uint64) { peersByLog.CompareAndDelete(key, pointer) }, key)
			return fresh
		}
		switch shared := stored.(weak.Pointer[Peers]).Value(); {
		case shared == nil:
			peersByLog.CompareAndDelete(key, stored)
		case shared.log == lg:
			return shared
		default:
			key++ // another log has this hash
		}
	}
}

func (p *Peers) add(v *View) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.views = append(slices.Clip(p.views), v)
}

func (p *Peers) remove(v *View) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.views = slices.DeleteFunc(slices.Clone(p.views), func(other *View) bool { return other == v })
}

func (p *Peers) openViews() []*View {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.views
}

// ViewOf returns an open view of just some partitions, or nil.
func (p *Peers) ViewOf(subset route.Subset) *View {
	for _, v := range p.openViews() {
		if v.Life.Err() == nil && slices.Equal(v.Routing.Subset, subset) {
			return v
		}
	}
	return nil
}

// Explaining returns the candidates that no record rules out, in a log that has a given
// end. It reads what no view has read, unless the partitioner was chosen.
// also is a further view to ask, or nil.
func (p *Peers) Explaining(ctx context.Context, candidates partitioner.Candidates, auto bool, end log.Position, also *View) (partitioner.Set, error) {
	explaining, partitions, settled := candidates.All(), logio.Partitions(end), !auto
	learnt := map[*store.State]route.Subset{} // of the views that have tried all candidates
	for _, v := range append(slices.Clip(p.openViews()), also) {
		if v == nil || !v.Health().Ready {
			continue
		}
		state := v.Health().Generation.State()
		if state.Position.LogID() == end.LogID() && state.RoutedOver == partitions {
			explaining = candidates.Without(explaining, v.Routing.Candidates, v.Routing.Explaining(state))
			settled = settled || v.Routing.Learns && v.Routing.Subset == nil && state.Position.Covers(end)
			if v.Routing.Learns && v.Health().Confirmed() != nil {
				learnt[state] = v.Routing.Subset
			}
		}
	}
	if settled && (explaining != 0 || !auto) {
		return explaining, nil
	}
	if err := p.Evidence.Update(ctx, end); errors.Is(err, log.ErrDenied) {
		return 0, fmt.Errorf("a write must land in its key's partition, and the topic's partitioner is learnt by reading it; "+
			"without that right, name it with --partitioner or WriterOptions.Partitioner: %w", err)
	} else if err != nil {
		return 0, err
	}
	for state, subset := range learnt {
		p.Evidence.Trust(end, subset.Narrow(state.Position), partitioner.Set(state.Explaining))
	}
	if sampled, _ := p.Evidence.Explaining(); explaining&sampled == 0 {
		return 0, nil // no further record could change it
	}
	checked, err := p.Evidence.Check(ctx, end)
	if err != nil {
		return 0, fmt.Errorf("read the topic's keys to learn its partitioner, which --partitioner or WriterOptions.Partitioner would spare: %w", err)
	}
	return explaining & checked, nil
}

// keysAlone is the mapping of a view that only tells where keys are.
var keysAlone = apply.Mapping{Name: "keys", Map: func(_ context.Context, r log.Record) (apply.Mapped, error) {
	return apply.Mapped{Key: r.Key, Value: r.Value[:0]}, nil
}}

// Locator returns a view that has every key's sources: one of the caller's, or else
// one of keys alone, which it starts in dir.
func (p *Peers) Locator(ctx context.Context, dir string) (*View, error) {
	p.starting.Lock()
	defer p.starting.Unlock()
	if p.keys != nil && p.keys.Life.Err() == nil {
		return p.keys, nil
	}
	for _, v := range p.openViews() {
		// A processor may be the one who writes, and its view cannot catch up meanwhile.
		plain := v.Options.Mapping.Map == nil && v.Routing.Subset == nil && len(v.Options.Processors) == 0
		if h := v.Health(); plain && v.Life.Err() == nil && h.Fault == nil && h.Refusal == nil {
			return v, nil
		}
	}
	_ = p.closeKeysLocked() // it has ended, and its directory is needed
	keys, err := Start(ctx, p.log, Options{Dir: dir, Mapping: keysAlone, AllowPartial: true})
	p.keys = keys
	return keys, err
}

// CloseKeys closes the view of keys alone, if there is one.
func (p *Peers) CloseKeys() error {
	p.starting.Lock()
	defer p.starting.Unlock()
	return p.closeKeysLocked()
}

func (p *Peers) closeKeysLocked() error {
	keys := p.keys
	if p.keys = nil; keys == nil {
		return nil
	}
	return keys.Close()
}
