package promise

import (
	"fmt"
	"iter"
	"slices"
	"sort"
	"strings"

	"github.com/tabled/tabled/log"
)

// truth tells, from the writes alone, what each lane holds after each write.
type truth struct {
	*History
	keys map[string]*keyStory
	live [Lanes][]int // the number of rows after each write, from write 0
	acks [Lanes][]int // the acknowledged writes
}

// keyStory is the writes of one key, in order. A delete is negative.
type keyStory struct {
	lane   int
	writes []int
}

// after returns the last entry of the story up to a write, or 0.
func (s *keyStory) after(write int) int {
	if n := sort.Search(len(s.writes), func(i int) bool { return max(s.writes[i], -s.writes[i]) > write }); n > 0 {
		return s.writes[n-1]
	}
	return 0
}

func newTruth(h *History) *truth {
	t := &truth{History: h, keys: map[string]*keyStory{}}
	for lane := range h.Lanes {
		live := map[string]bool{}
		add := func(key string, entry int) {
			if t.keys[key] == nil {
				t.keys[key] = &keyStory{lane: lane}
			}
			t.keys[key].writes = append(t.keys[key].writes, entry)
		}
		t.live[lane] = []int{0}
		for i, w := range h.Lanes[lane].Writes {
			for _, key := range w.Set {
				add(key, i+1)
				live[key] = true
			}
			for _, key := range w.Delete {
				add(key, -(i + 1))
				delete(live, key)
			}
			if w.Receipt != "" {
				add(w.Receipt, i+1)
			}
			if w.Outcome == Acknowledged {
				t.acks[lane] = append(t.acks[lane], i+1)
			}
			t.live[lane] = append(t.live[lane], len(live))
		}
	}
	return t
}

// write returns a write by its number, or an empty one if there is no such write.
func (t *truth) write(lane, number int) Write {
	if writes := t.Lanes[lane].Writes; number >= 1 && number <= len(writes) {
		return writes[number-1]
	}
	return Write{Outcome: Unknown}
}

// acknowledgedBy returns a lane's last acknowledged write within a position.
func (t *truth) acknowledgedBy(lane int, position Offsets) int {
	acks, offset := t.acks[lane], position[t.Lanes[lane].Partition]
	if n := sort.Search(len(acks), func(i int) bool { return t.write(lane, acks[i]).End.Compare(offset) > 0 }); n > 0 {
		return acks[n-1]
	}
	return 0
}

// state is a table that someone saw, without the receipts and the timed keys.
type state map[string]Row

func stateOf(rows []Row) state {
	s := state{}
	for _, row := range rows {
		if !strings.HasPrefix(row.Key, receiptPrefix) && !strings.HasPrefix(row.Key, timedPrefix) {
			s[row.Key] = row
		}
	}
	return s
}

func (s state) apply(changes []Change) {
	for _, c := range changes {
		if c.Write == 0 {
			delete(s, c.Key)
		} else {
			s[c.Key] = c.Row
		}
	}
}

// heads returns the write that a table is at in each lane.
func (t *truth) heads(s state) (heads [Lanes]int) {
	for lane := range heads {
		heads[lane] = s[t.Lanes[lane].Head].Write
	}
	return heads
}

// compare returns how a table differs from what the writes up to its heads leave.
func (t *truth) compare(s state) error {
	heads := t.heads(s)
	var rows [Lanes]int
	for key, row := range s {
		story := t.keys[key]
		if story == nil || row.Write < 0 {
			return fmt.Errorf("it has a row for %q that nobody wrote", key)
		}
		if want := story.after(heads[story.lane]); row.Write != want {
			return fmt.Errorf("at write %d it has %q from write %d (%v), want %s", heads[story.lane], key, row.Write, row.Version, describe(want))
		}
		rows[story.lane]++
	}
	for lane, head := range heads {
		if head >= 0 && head < len(t.live[lane]) && rows[lane] == t.live[lane][head] {
			continue
		}
		for key, story := range t.keys {
			if _, has := s[key]; !has && story.lane == lane && story.after(head) > 0 && strings.HasPrefix(key, rowPrefix) {
				return fmt.Errorf("at write %d it lacks %q, want %s", head, key, describe(story.after(head)))
			}
		}
	}
	return nil
}

func describe(entry int) string {
	switch {
	case entry > 0:
		return fmt.Sprint("that of write ", entry)
	case entry < 0:
		return fmt.Sprint("it deleted by write ", -entry)
	}
	return "it not yet written"
}

// compareAt is compare for a table that must hold all before one position, and
// nothing past another.
func (t *truth) compareAt(s state, from, to Offsets) error {
	for lane, head := range t.heads(s) {
		if want := t.acknowledgedBy(lane, from); head < want {
			return fmt.Errorf("its position %v is past write %d of lane %d, and its rows are at write %d", from, want, lane, head)
		}
	}
	for _, row := range s {
		if !to.covers(row.Version) {
			return fmt.Errorf("it has %q at %v, past its position %v", row.Key, row.Version, to)
		}
	}
	return t.compare(s)
}

func (o Offsets) covers(id log.EventID) bool {
	return id.Partition < len(o) && id.Offset.Compare(o[id.Partition]) < 0
}

// sight names a table that was seen. It is printed only for a broken promise.
type sight struct {
	view, what string
	number     int
}

func (s sight) blame(err error) error {
	return fmt.Errorf("%s, %s %d: %w", s.view, s.what, s.number, err)
}

// tables lends every table that a scan saw, or that a watch had told after a
// group.
func (t *truth) tables() iter.Seq2[sight, state] {
	return func(yield func(sight, state) bool) {
		for i, scan := range t.Scans {
			if scan.Err == nil && !yield(sight{scan.View, "scan", i}, stateOf(scan.Rows)) {
				return
			}
		}
		for _, w := range t.Watches {
			told := state{}
			for i, g := range w.Groups {
				if told.apply(g.Changes); !yield(sight{w.View, "watch group", i}, told) {
					return
				}
			}
		}
	}
}

// rows yields every row that anyone saw.
func (t *truth) rows() iter.Seq[Row] {
	return func(yield func(Row) bool) {
		stop := func(row Row) bool { return !yield(row) }
		if slices.ContainsFunc(t.Log, stop) {
			return
		}
		for _, scan := range t.Scans {
			if slices.ContainsFunc(scan.Rows, stop) {
				return
			}
		}
		for _, w := range t.Watches {
			for _, g := range w.Groups {
				if slices.ContainsFunc(g.Changes, func(c Change) bool { return c.Write != 0 && stop(c.Row) }) {
					return
				}
			}
		}
	}
}
