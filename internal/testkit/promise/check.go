package promise

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// Checkers holds a checker for each promise, by the promise's name. Each returns
// the first breach that it finds.
var Checkers = map[string]func(*History) error{
	"fold":             checker(fold),
	"ready":            checker(ready),
	"no-zombies":       checker(noZombies),
	"atomic":           checker(atomicity),
	"read-your-writes": checker(readYourWrites),
	"watch":            checker(watch),
	"durable":          checker(durable),
	"expiry":           checker(expiration),
}

func checker(check func(*truth) error) func(*History) error {
	return func(h *History) error { return check(newTruth(h)) }
}

// Check runs every checker, and names each promise that was broken.
func Check(h *History) error {
	var broken []error
	for _, name := range slices.Sorted(maps.Keys(Checkers)) {
		if err := Checkers[name](h); err != nil {
			broken = append(broken, fmt.Errorf("%s: %w", name, err))
		}
	}
	return errors.Join(broken...)
}

// fold wants each scan to be the fold of the writes as of the view's position,
// and the last scan of every view to equal the log.
func fold(t *truth) error {
	for i, scan := range t.Scans {
		if scan.Err != nil {
			continue
		}
		err := t.compareAt(stateOf(scan.Rows), scan.Before, scan.After)
		if err == nil && scan.Last && !slices.Equal(scan.Rows, t.Log) {
			n := 0
			for n < min(len(scan.Rows), len(t.Log)) && scan.Rows[n] == t.Log[n] {
				n++
			}
			err = fmt.Errorf("in the end it has %v where the log has %v", scan.Rows[n:min(n+1, len(scan.Rows))], t.Log[n:min(n+1, len(t.Log))])
		}
		if err == nil && len(scan.Differences) > 0 {
			err = fmt.Errorf("in the end its verification finds that %q differs from the log", scan.Differences[0].Key)
		}
		if err != nil {
			return sight{scan.View, "scan", i}.blame(err)
		}
	}
	return nil
}

// ready wants a view's first answer to hold all that was acknowledged before it
// was opened.
func ready(t *truth) error { return t.checkBound(ByOpening) }

// readYourWrites wants a position from every write, and a read that is bound to
// it to see the write or to fail with a typed error.
func readYourWrites(t *truth) error {
	for lane, acks := range t.acks {
		for _, number := range acks {
			if t.write(lane, number).End == (log.Offset{}) {
				return fmt.Errorf("write %d of lane %d returned no position", number, lane)
			}
		}
	}
	for i, scan := range t.Scans {
		if err := scan.Err; err != nil && !errors.Is(err, table.ErrBehind) && !errors.Is(err, log.ErrStale) {
			return sight{scan.View, "scan", i}.blame(fmt.Errorf("the wait failed with an error of no known type: %w", err))
		}
	}
	return t.checkBound(ByPosition)
}

func (t *truth) checkBound(bound Bound) error {
	for i, scan := range t.Scans {
		if scan.Bound != bound || scan.Err != nil {
			continue
		}
		for lane, head := range t.heads(stateOf(scan.Rows)) {
			if head < scan.AtLeast[lane] {
				return sight{scan.View, "scan", i}.blame(fmt.Errorf("it is at write %d of lane %d, want %d or later", head, lane, scan.AtLeast[lane]))
			}
		}
	}
	return nil
}

// noZombies wants no view and no listener to keep a row past its delete.
func noZombies(t *truth) error {
	for at, s := range t.tables() {
		heads := t.heads(s)
		for key, row := range s {
			if story := t.keys[key]; story != nil {
				if deleted := -story.after(heads[story.lane]); deleted > max(row.Write, 0) {
					return at.blame(fmt.Errorf("at write %d it still has %q, which write %d deleted", heads[story.lane], key, deleted))
				}
			}
		}
	}
	return nil
}

// atomicity wants the latest write that a table shows in a lane to show whole,
// and the next not at all.
func atomicity(t *truth) error {
	for at, s := range t.tables() {
		var latest [Lanes]int
		for key, row := range s {
			if story := t.keys[key]; story != nil {
				latest[story.lane] = max(latest[story.lane], row.Write)
			}
		}
		for lane, number := range latest {
			w := t.write(lane, number)
			for _, key := range slices.Concat(w.Set, w.Delete) {
				if s[key].Write != max(t.keys[key].after(number), 0) {
					return at.blame(fmt.Errorf("it shows write %d of lane %d, but not for %q", number, lane, key))
				}
			}
			for _, key := range t.write(lane, number+1).Delete {
				if s[key].Write == 0 && t.keys[key].after(number) > 0 {
					return at.blame(fmt.Errorf("of write %d of lane %d it shows only the delete of %q", number+1, lane, key))
				}
			}
		}
	}
	return nil
}

// watch wants each change to follow from the last, and the table that a watch has
// told to be the fold at its position after each group.
func watch(t *truth) error {
	for _, w := range t.Watches {
		told := state{}
		var before Offsets
		for i, g := range w.Groups {
			err := follow(told, before, g)
			if err == nil {
				err = t.compareAt(told, g.Position, g.Position)
			}
			if err != nil {
				return sight{w.View, "watch group", i}.blame(err)
			}
			before = g.Position
		}
	}
	return nil
}

// follow applies a group to what was told up to a position.
func follow(told state, before Offsets, g Group) error {
	for i, c := range g.Changes {
		had := told[c.Key]
		switch {
		case c.Write != 0 && (c.Write <= had.Write || before.covers(c.Version)):
			return fmt.Errorf("write %d of %q (%v) is a repeat or out of order, after write %d and position %v", c.Write, c.Key, c.Version, had.Write, before)
		case g.Resumed: // it has no old values, and may delete what was never told
		case c.Old != had.Write:
			return fmt.Errorf("a change of %q replaces write %d, and the last that was told is %d", c.Key, c.Old, had.Write)
		case c.Write == 0 && had.Write == 0:
			return fmt.Errorf("the delete of %q is a repeat", c.Key)
		}
		told.apply(g.Changes[i : i+1])
	}
	return nil
}

// durable wants the log to end with every acknowledged write, each stored once,
// in order and where its writer was told. No write that failed may ever be seen.
func durable(t *truth) error {
	kept := map[string]Row{}
	for _, row := range t.Log {
		kept[row.Key] = row
	}
	for lane := range t.Lanes {
		if err := t.checkKept(lane, kept); err != nil {
			return fmt.Errorf("lane %d: %w", lane, err)
		}
	}
	if err := t.compare(stateOf(t.Log)); err != nil {
		return fmt.Errorf("the log: %w", err)
	}
	versions := map[Row]log.EventID{}
	for row := range t.rows() {
		story := t.keys[row.Key]
		if story == nil {
			continue
		}
		w, value := t.write(story.lane, row.Write), Row{Key: row.Key, Write: row.Write}
		switch first, seen := versions[value]; {
		case w.Outcome == Failed:
			return fmt.Errorf("write %d of %q was said to have failed, and is stored at %v", row.Write, row.Key, row.Version)
		case seen && first != row.Version:
			return fmt.Errorf("write %d of %q is stored at %v and at %v", row.Write, row.Key, first, row.Version)
		case w.Outcome == Acknowledged && row.Version.Offset.Compare(w.End) >= 0:
			return fmt.Errorf("write %d of %q was acknowledged before %v, and is stored at %v", row.Write, row.Key, w.End, row.Version)
		}
		versions[value] = row.Version
	}
	return nil
}

func (t *truth) checkKept(lane int, kept map[string]Row) error {
	var reached log.Offset // by the writes so far
	for i, w := range t.Lanes[lane].Writes {
		if receipt, stored := kept[w.Receipt]; stored {
			if receipt.Version.Offset.Compare(reached) < 0 {
				return fmt.Errorf("write %d is stored at %v, and an earlier one ends at %v", i+1, receipt.Version, reached)
			}
			reached = receipt.Version.Offset
		} else if w.Receipt != "" && w.Outcome == Acknowledged {
			return fmt.Errorf("write %d was acknowledged before %v, and is lost", i+1, w.End)
		}
		if w.Outcome != Acknowledged {
			continue
		}
		if w.End.Compare(reached) <= 0 {
			return fmt.Errorf("write %d was acknowledged before %v, and the lane had reached %v", i+1, w.End, reached)
		}
		if head := kept[t.Lanes[lane].Head].Write; head <= i {
			return fmt.Errorf("write %d was acknowledged, and the log ends at write %d", i+1, head)
		}
		reached = w.End
	}
	return nil
}
