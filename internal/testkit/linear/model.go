package linear

import (
	"maps"

	"github.com/anishathalye/porcupine"
)

// object is a group of rows or a component, in a table with no concurrency.
type object struct {
	values map[string]string
	// counter is a component's last version, which outlives its removal.
	counter int64
	exists  bool
	// over is set once every answered call is past. The unknown writes that are
	// ordered after that are the ones that were never stored.
	over bool
}

// newModel models one object. An operation's input is a *Call, or a nil one for
// the end of the history.
func newModel(calls []Call) porcupine.Model {
	// No unknown write can have had the version of an acknowledged one. Knowing
	// so spares the checker from trying each of them at every step.
	taken := map[int64]bool{}
	for _, c := range calls {
		if c.Result.Outcome == OK && c.Op.Kind.makesVersion() {
			taken[c.Result.Version] = true
		}
	}
	return porcupine.Model{
		Init: func() any { return &object{counter: -1} },
		Step: func(state, input, _ any) (bool, any) {
			o, _ := state.(*object)
			c, _ := input.(*Call)
			if c == nil || o.over {
				return true, &object{over: true}
			}
			next, ok := o.step(c)
			return ok && (c.Result.Outcome != Unknown || !c.Op.Kind.makesVersion() || !taken[next.counter]), next
		},
		Equal: func(x, y any) bool {
			a, _ := x.(*object)
			b, _ := y.(*object)
			return a.counter == b.counter && a.exists == b.exists && a.over == b.over && maps.Equal(a.values, b.values)
		},
	}
}

func (o *object) version() int64 {
	if !o.exists {
		return -1
	}
	return o.counter
}

// step returns the object after a call, and whether the call can come here. An
// unknown write can come only where it takes effect.
func (o *object) step(c *Call) (*object, bool) {
	op, result := &c.Op, &c.Result
	switch {
	case op.Kind.reads():
		same := maps.EqualFunc(o.values, result.Rows, func(value string, row Row) bool { return value == row.Value })
		return o, same && (op.Kind.onTable() || result.Version == o.version())
	case result.Outcome == Conflict:
		return o, !o.allows(op)
	case !o.allows(op):
		return o, false
	}
	next := o.after(op)
	return next, result.Outcome == Unknown || !op.Kind.makesVersion() || result.Version == next.counter
}

func (o *object) allows(op *Op) bool {
	for key, row := range op.If {
		if o.values[key] != row.Value {
			return false
		}
	}
	conditional := op.Kind == ReplaceState || op.Kind == PatchStateIf || op.Kind == RemoveStateIf
	return !conditional || op.Version == o.version()
}

func (o *object) after(op *Op) *object {
	next := &object{values: map[string]string{}, counter: o.counter}
	if op.Kind.onTable() || op.Kind == PatchState || op.Kind == PatchStateIf {
		maps.Copy(next.values, o.values)
	}
	maps.Copy(next.values, op.Set)
	for _, key := range op.Delete {
		delete(next.values, key)
	}
	if op.Kind.makesVersion() {
		next.counter, next.exists = o.counter+1, true
	}
	return next
}
