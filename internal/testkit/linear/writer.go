package linear

import (
	"fmt"
	"math/rand/v2"
	"time"
)

// The objects are few, so that the writers contend for them.
var (
	groups     = []string{"rows0", "rows1", "rows2", "rows3"}
	components = []string{"state0", "state1", "state2", "state3"}
	keys       = []string{"a", "b", "c"}
	counters   = []Kind{CountInRow, CountInState}
)

// writer makes one call at a time.
type writer struct {
	run     *Run
	number  int
	rng     *rand.Rand
	written int
	// seen is the last read of each object, which its conditions come from.
	seen map[string]Result
	// steps are the increments of each counter that it has begun, and owed the
	// counters whose last increment is not acknowledged.
	steps map[Kind]int
	owed  map[Kind]bool
}

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

// turn makes a write, mostly after a read of its object.
func (w *writer) turn() {
	switch n := w.rng.IntN(10); {
	case n < 2:
		w.count(counters[n])
	case n < 6:
		name := pick(w.rng, groups...)
		w.write(w.rowWrite(name, w.read(ReadRows, name)))
	default:
		name := pick(w.rng, components...)
		w.write(w.stateWrite(name, w.read(GetState, name)))
	}
}

// read at times returns an earlier read, for a condition that is long outdated.
func (w *writer) read(kind Kind, name string) Result {
	if w.rng.IntN(8) > 0 {
		if result := w.call(Op{Kind: kind, Object: name}); result.Outcome == OK {
			w.seen[name] = result
		}
	}
	if seen, ok := w.seen[name]; ok {
		return seen
	}
	return Result{Version: -1}
}

// write gives a few calls so little time that they end at any stage.
func (w *writer) write(op Op) {
	if w.rng.IntN(50) == 0 {
		op.Timeout = 50 * time.Microsecond << w.rng.IntN(12)
	}
	w.call(op)
}

func (w *writer) count(counter Kind) {
	if !w.owed[counter] {
		w.steps[counter]++
	}
	w.owed[counter] = !w.call(Op{Kind: counter, Object: string(counter), Step: w.steps[counter]}).settled()
}

func (w *writer) call(op Op) Result {
	op.Writer = w.number
	return w.run.call(op)
}

func (w *writer) values(keys ...string) map[string]string {
	values := map[string]string{}
	for _, key := range keys {
		w.written++
		values[key] = fmt.Sprint(w.number, ".", w.written)
	}
	return values
}

func (w *writer) twoKeys() (string, string) {
	order := w.rng.Perm(len(keys))
	return keys[order[0]], keys[order[1]]
}

func (w *writer) rowWrite(name string, seen Result) Op {
	key, other := w.twoKeys()
	op := Op{Kind: pick(w.rng, PutIf, PutIf, DeleteIf, PatchIf, PatchIf), Object: name, If: map[string]Row{key: seen.Rows[key]}}
	switch {
	case op.Kind == DeleteIf && seen.Rows[key] != Row{}:
		op.Delete = []string{key}
	case op.Kind != PatchIf:
		op.Kind, op.Set = PutIf, w.values(key)
	default:
		op.If[other] = seen.Rows[other]
		switch w.rng.IntN(3) {
		case 0:
			op.Set = w.values(key, other)
		case 1:
			op.Set, op.Delete = w.values(key), []string{other}
		default:
			op.Set = w.values(key) // other is only a condition
		}
	}
	return op
}

func (w *writer) stateWrite(name string, seen Result) Op {
	key, other := w.twoKeys()
	kind := pick(w.rng, SetState, ReplaceState, ReplaceState, ClearState, PatchState, PatchState, PatchStateIf, PatchStateIf, RemoveStateIf)
	if kind == RemoveStateIf && seen.Version < 0 {
		kind = ReplaceState
	}
	op := Op{Kind: kind, Object: name, Version: seen.Version}
	switch kind {
	case SetState, ReplaceState:
		op.Set = w.values(key, other)
	case PatchState, PatchStateIf:
		if op.Set = w.values(key); w.rng.IntN(3) == 0 {
			op.Delete = []string{other}
		}
	}
	return op
}
