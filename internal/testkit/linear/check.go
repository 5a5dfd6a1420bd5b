package linear

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"
)

// The ways in which a history fails.
var (
	// ErrNotLinearizable means that no order of the calls explains their results.
	ErrNotLinearizable = errors.New("not linearizable")
	// ErrInexact means that a counter differs from the number of its increments.
	ErrInexact = errors.New("a counter is not exact")
	// ErrBroken means that a call met damage or a refusal.
	ErrBroken = errors.New("a call failed for good")
	// ErrUndecided means that the checker ran out of time, which is no pass.
	ErrUndecided = errors.New("the checker ran out of time")
)

// Check judges the history of a finished [Run], and gives Porcupine at most
// timeout for each object.
func Check(history []Call, timeout time.Duration) error {
	objects := map[string][]Call{}
	for _, c := range history {
		objects[c.Op.Object] = append(objects[c.Op.Object], c)
	}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(objects)) {
		var err error
		if calls := objects[name]; calls[0].Op.Kind.counts() {
			err = checkCounter(calls)
		} else {
			err = checkOrder(calls, timeout)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", name, err))
		}
	}
	if i := slices.IndexFunc(history, func(c Call) bool { return c.Result.Broken }); i >= 0 {
		errs = append(errs, fmt.Errorf("%w: %+v", ErrBroken, history[i]))
	}
	return errors.Join(errs...)
}

// checkCounter relies on a run's last call, which comes after every step has
// been acknowledged.
func checkCounter(calls []Call) error {
	steps := map[[2]int]bool{}
	for _, c := range calls {
		if c.Op.Step > 0 {
			steps[[2]int{c.Op.Writer, c.Op.Step}] = true
		}
	}
	if last := calls[len(calls)-1].Result; last.Outcome != OK || last.Count != len(steps) {
		return fmt.Errorf("%w: it is %d after %d increments", ErrInexact, last.Count, len(steps))
	}
	return nil
}

func checkOrder(calls []Call, timeout time.Duration) error {
	var end time.Duration
	for _, c := range calls {
		end = max(end, c.End)
	}
	operations := []porcupine.Operation{{Input: (*Call)(nil), Call: int64(end + 1), Return: int64(end + 2)}}
	for i, c := range calls {
		switch {
		case c.Result.Outcome == Failed, c.Result.Outcome == Unknown && c.Op.Kind.reads():
			// If it was stored after all, no call explains its values.
			continue
		case c.Result.Outcome == Unknown:
			c.End = end + 3
		}
		operations = append(operations, porcupine.Operation{Input: &calls[i], Call: int64(c.Start), Return: int64(c.End)})
	}
	switch verdict, info := porcupine.CheckOperationsVerbose(newModel(calls), operations, timeout); verdict {
	case porcupine.Ok:
		return nil
	case porcupine.Illegal:
		return fmt.Errorf("%w; the calls around the end of the longest order:%s", ErrNotLinearizable, impasse(calls, info))
	}
	return fmt.Errorf("%w, after %v on %d calls", ErrUndecided, timeout, len(operations))
}

// impasse lists the calls near the first answered one that no order reaches.
func impasse(calls []Call, info porcupine.LinearizationInfo) string {
	const around = 8
	ordered := map[*Call]bool{}
	for _, orders := range info.PartialLinearizationsOperations() {
		if len(orders) == 0 {
			continue
		}
		for _, o := range slices.MaxFunc(orders, func(a, b []porcupine.Operation) int { return len(a) - len(b) }) {
			c, _ := o.Input.(*Call)
			ordered[c] = true
		}
	}
	first := 0
	for first < len(calls) && (ordered[&calls[first]] || calls[first].Result.Outcome == Failed || calls[first].Result.Outcome == Unknown) {
		first++
	}
	var text strings.Builder
	for i := max(0, first-around); i < min(len(calls), first+around); i++ {
		fmt.Fprintf(&text, "\nordered=%t %+v", ordered[&calls[i]], calls[i])
	}
	return text.String()
}
