package promise

import (
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/tabled/tabled/log"
)

// A sweeper may get ahead of the true time by one part in sweeperGain of its life. sweeperSlack,
// in milliseconds, allows for corrections of the machine's own clock.
const (
	sweeperGain  = 10
	sweeperSlack = 1000
)

// expiration wants a read to hide a row exactly when its clock has passed the deadline, a sweeper to
// delete only the write that it found overdue, and a listener to be told that the row expired.
func expiration(t *truth) error {
	for _, s := range t.Timed.Sweeps {
		if early := s.Deadline - s.Sent; early > (s.Sent-t.Timed.Began)/sweeperGain+sweeperSlack {
			return fmt.Errorf("%q was swept %d ms before its deadline", s.Key, early)
		}
	}
	d := newDeadlines(&t.Timed)
	for i, scan := range t.Timed.Scans {
		if err := d.checkScan(scan); err != nil {
			return sight{scan.View, "scan of deadlines", i}.blame(err)
		}
	}
	for _, w := range t.Timed.Watches {
		if group, err := d.checkWatch(w); err != nil {
			return sight{w.View, "watch of deadlines, group", group}.blame(err)
		}
	}
	for _, w := range t.Watches {
		for i, g := range w.Groups {
			if n := slices.IndexFunc(g.Changes, func(c Change) bool { return c.Expired }); n >= 0 {
				return sight{w.View, "watch group", i}.blame(fmt.Errorf("%q expired, and never had a deadline", g.Changes[n].Key))
			}
		}
	}
	return nil
}

// deadlines tells what each timed key may hold at a position.
type deadlines struct {
	*Timed
	writes, acks map[string][]int   // the numbers of those that did not fail, and of those acknowledged
	sweeps       map[string][]Sweep // those that were stored, in the log's order
	sent         map[Sweep]int64    // when a key and a deadline were first swept
}

func newDeadlines(timed *Timed) *deadlines {
	d := &deadlines{timed, map[string][]int{}, map[string][]int{}, map[string][]Sweep{}, map[Sweep]int64{}}
	for i, w := range timed.Writes {
		if w.Outcome != Failed {
			d.writes[w.Key] = append(d.writes[w.Key], i+1)
		}
		if w.Outcome == Acknowledged {
			d.acks[w.Key] = append(d.acks[w.Key], i+1)
		}
	}
	for _, s := range slices.SortedFunc(slices.Values(timed.Sweeps), func(a, b Sweep) int { return a.End.Compare(b.End) }) {
		if row := (Sweep{Key: s.Key, Deadline: s.Deadline}); d.sent[row] == 0 || s.Sent < d.sent[row] {
			d.sent[row] = s.Sent
		}
		if s.End != (log.Offset{}) {
			d.sweeps[s.Key] = append(d.sweeps[s.Key], s)
		}
	}
	return d
}

// possible returns the writes of a key that may be its last between two positions, and
// whether one of them must be.
func (d *deadlines) possible(key string, from, to Offsets) (numbers []int, written bool) {
	numbers, acks := d.writes[key], d.acks[key]
	within := func(position Offsets) int {
		return sort.Search(len(acks), func(i int) bool { return d.Writes[acks[i]-1].End.Compare(position[d.Partition]) > 0 })
	}
	if n := within(to); n < len(acks) {
		numbers = numbers[:sort.SearchInts(numbers, acks[n])]
	}
	if n := within(from); n > 0 {
		return numbers[sort.SearchInts(numbers, acks[n-1]):], true
	}
	return numbers, false
}

// checkPresent judges a row that was seen between two positions, whatever the time.
func (d *deadlines) checkPresent(row Row, from, to Offsets) error {
	if numbers, _ := d.possible(row.Key, from, to); !slices.Contains(numbers, row.Write) {
		return fmt.Errorf("it has %q from write %d, want one of %v", row.Key, row.Write, numbers)
	}
	sweeps := d.sweeps[row.Key]
	next := sort.Search(len(sweeps), func(i int) bool { return sweeps[i].End.Compare(row.Version.Offset) > 0 })
	_, ended := d.possible(d.Last, from, to)
	if next < len(sweeps) && sweeps[next].End.Compare(from[d.Partition]) <= 0 || ended && d.Writes[row.Write-1].Brief {
		return fmt.Errorf("it still has %q from write %d, which was swept", row.Key, row.Write)
	}
	return nil
}

// checkAbsent wants a missing key to be overdue by the reader's clock, or to have been swept.
func (d *deadlines) checkAbsent(key string, from, to Offsets, at Times) error {
	numbers, written := d.possible(key, from, to)
	if !written || slices.ContainsFunc(numbers, func(number int) bool {
		deadline := d.Writes[number-1].Deadline
		sent, swept := d.sent[Sweep{Key: key, Deadline: deadline}]
		return deadline != 0 && (deadline <= at.Latest || swept && sent <= at.True || d.DaemonsSweep && deadline <= at.True)
	}) {
		return nil
	}
	return fmt.Errorf("it lacks %q at %+v, and none of writes %v was overdue or swept", key, at, numbers)
}

// checkRead judges the rows that a scan gave, or that a watch began with.
func (d *deadlines) checkRead(rows state, from, to Offsets, at Times) error {
	for key, row := range rows {
		if err := d.checkPresent(row, from, to); err != nil {
			return err
		}
		if deadline := d.Writes[row.Write-1].Deadline; deadline != 0 && deadline <= at.Earliest {
			return fmt.Errorf("it shows %q from write %d, %d ms after its deadline", key, row.Write, at.Earliest-deadline)
		}
	}
	for key := range d.writes {
		if _, has := rows[key]; !has {
			if err := d.checkAbsent(key, from, to, at); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *deadlines) checkScan(scan Scan) error {
	rows := state{}
	for _, row := range scan.Rows {
		if strings.HasPrefix(row.Key, timedPrefix) {
			rows[row.Key] = row
		}
	}
	if err := d.checkRead(rows, scan.Before, scan.After, scan.Times); err != nil {
		return err
	}
	for key, row := range rows {
		if want := d.Writes[row.Write-1].Deadline; row.Deadline != want {
			return fmt.Errorf("write %d of %q has the deadline %d, want %d", row.Write, key, row.Deadline, want)
		}
	}
	return nil
}

// checkWatch returns the first group that is wrong. After its first rows, no clock has a say in a watch.
func (d *deadlines) checkWatch(w *Watch) (int, error) {
	told, changed := state{}, map[string]bool{}
	for i, g := range w.Groups {
		if told.apply(g.Changes); i == 0 {
			if err := d.checkRead(told, g.Position, g.Position, g.Times); err != nil {
				return i, err
			}
			continue
		}
		for _, c := range g.Changes {
			// Only sweepers delete these keys. A tombstone that was purged has no version and no mark,
			// and a daemon tells no versions.
			changed[c.Key] = true
			if deleted := c.Write == 0; c.Expired && !deleted || deleted && !c.Expired && c.Version != (log.EventID{}) {
				return i, fmt.Errorf("the change %+v is wrongly marked", c)
			}
		}
		for key := range d.writes {
			var err error
			if row, has := told[key]; has {
				err = d.checkPresent(row, g.Position, g.Position)
			} else if changed[key] {
				err = d.checkAbsent(key, g.Position, g.Position, Times{True: g.Times.True})
			} else {
				err = d.checkAbsent(key, g.Position, g.Position, Times{Latest: w.Groups[0].Times.Latest, True: g.Times.True})
			}
			if err != nil {
				return i, err
			}
		}
	}
	return 0, nil
}
