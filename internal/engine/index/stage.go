package index

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tabled/tabled/internal/engine/apply"
	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/internal/engine/store"
)

const (
	// buildPoll is how often the stage looks whether a build has ended.
	buildPoll = 10 * time.Millisecond
	// catchUpRows bounds one step of catching up, since changes wait meanwhile.
	catchUpRows = 5_000
)

// stage keeps the indexes, and adds those that a generation lacks.
//
// An index is added in two phases. A goroutine first sorts the entries of a snapshot's rows,
// while commits only note the keys that they change. Commits then keep the index as any
// other, and the noted keys are caught up step by step. A restart begins afresh.
type stage struct {
	set    Set
	budget func() (bytes int, giveBack func())
	terms  []store.TermsFunc // by number, and nil for a free one
	build  *build            // nil unless the first phase is under way
	due    time.Time         // zero if every index is whole
	from   string            // the next of the noted keys
}

type build struct {
	cancel context.CancelFunc
	done   chan struct{}
	counts []store.Index
	err    error
}

// Stage returns the stage that keeps the indexes.
func (s Set) Stage(budget func() (bytes int, giveBack func())) apply.Stage {
	st := &stage{set: s, budget: budget}
	return apply.Stage{Load: s.load, Start: st.start, Apply: st.apply, Due: func() time.Time { return st.due }, Run: st.advance, Stop: st.stop, Restarts: true}
}

func (s Set) load(l *store.Loader) {
	var indexes []store.Index
	var terms []store.TermsFunc
	for n := range s {
		indexes, terms = append(indexes, store.Index{Name: s[n].Name, Version: s[n].Version}), append(terms, s[n].termsAs(byte(n)))
	}
	if len(s) > 0 {
		l.Index(indexes, terms)
	}
}

// start drops the stored indexes that are not wanted or not whole, and starts to build the rest.
func (s *stage) start(_ context.Context, g *store.Generation, _ bool) error {
	s.stop()
	c := apply.Begin(g)
	state := c.After
	state.Indexes = slices.Clone(state.Indexes)
	for n, stored := range state.Indexes {
		wanted := slices.ContainsFunc(s.set, func(x Index) bool { return x.number(state) == n })
		if stored != (store.Index{}) && (!wanted || stored.Building) {
			c.Txn.DropIndex(byte(n), stored)
			c.Txn.Clear(store.Pending, "")
			state.Indexes[n] = store.Index{}
		}
	}
	s.terms, s.due, s.from = make([]store.TermsFunc, maxIndexes), time.Time{}, ""
	missing := make([]store.TermsFunc, maxIndexes)
	for i := range s.set {
		x := &s.set[i]
		n := x.number(state)
		if n < 0 {
			if n = slices.Index(state.Indexes, store.Index{}); n < 0 {
				n, state.Indexes = len(state.Indexes), append(state.Indexes, store.Index{})
			}
			state.Indexes[n], missing[n], s.due = store.Index{Name: x.Name, Version: x.Version, Building: true}, x.termsAs(byte(n)), time.Now()
		}
		s.terms[n] = x.termsAs(byte(n))
	}
	if s.terms = s.terms[:len(state.Indexes)]; c.Txn.Size() == 0 && s.due.IsZero() {
		return nil
	}
	if err := c.Txn.Commit(state); err != nil || s.due.IsZero() {
		return err
	}
	snapshot, err := g.Snapshot()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	b := &build{cancel: cancel, done: make(chan struct{})}
	s.build = b
	go func() {
		defer close(b.done)
		defer snapshot.Close()
		budget, giveBack := s.budget()
		defer giveBack()
		b.counts, b.err = snapshot.BuildIndexes(ctx, budget, missing[:len(state.Indexes)])
	}()
	return nil
}

func (s *stage) stop() {
	if s.build != nil {
		s.build.cancel()
		<-s.build.done
		s.build = nil
	}
}

func (s *stage) apply(_ context.Context, c *apply.Commit) error {
	if len(s.set) == 0 {
		return nil
	}
	rows := map[string]cell.Cell{}
	for change := range c.Changes {
		if rows[change.Key] = change.New; s.build != nil {
			c.Txn.Set(store.Pending, change.Key, []byte{})
		}
	}
	return s.setTerms(c, rows, func(x store.Index) bool { return !x.Building || s.build == nil })
}

// setTerms brings some of the indexes up to date with rows.
func (s *stage) setTerms(c *apply.Commit, rows map[string]cell.Cell, chosen func(store.Index) bool) error {
	var numbers []byte
	var keys []string
	for n, x := range c.After.Indexes {
		if s.terms[n] != nil && chosen(x) {
			numbers = append(numbers, byte(n))
			for key := range rows {
				keys = append(keys, store.TermsKey(byte(n), key))
			}
		}
	}
	if _, err := c.Txn.Prefetch(store.RowTerms, keys); err != nil || len(keys) == 0 {
		return err
	}
	before := c.Txn.Size()
	c.After.Indexes = slices.Clone(c.After.Indexes)
	for key, row := range rows {
		for _, n := range numbers {
			if err := c.Txn.SetTerms(n, key, s.terms[n](nil, []byte(key), row), &c.After.Indexes[n]); err != nil {
				return err
			}
		}
		if c.Txn.Size()-before > maxIndexCommitBytes {
			return &apply.RebuildError{Cause: errors.New("more index entries changed at once than one commit can hold")}
		}
	}
	return nil
}

// advance takes the next step of adding the indexes. After a failure, start begins them afresh.
func (s *stage) advance(ctx context.Context, c *apply.Commit) (err error) {
	if b := s.build; b != nil {
		select {
		case <-b.done:
		default:
			s.due = time.Now().Add(buildPoll)
			return nil
		}
		c.After.Indexes = slices.Clone(c.After.Indexes)
		for n, counts := range b.counts {
			c.After.Indexes[n].Entries += counts.Entries
			c.After.Indexes[n].Skipped += counts.Skipped
		}
		s.stop()
		err = b.err
	}
	if c.Save = true; err == nil {
		err = s.catchUp(ctx, c)
	}
	if err != nil {
		return fmt.Errorf("build an index: %w", err)
	}
	return nil
}

func (s *stage) catchUp(ctx context.Context, c *apply.Commit) error {
	snapshot, err := c.Generation.Snapshot()
	if err != nil {
		return err
	}
	defer snapshot.Close()
	rows, more := map[string]cell.Cell{}, false
	// The step's commit is made even while the tail is ending.
	for entry, err := range snapshot.Scan(context.WithoutCancel(ctx), store.Pending, store.Bounds{From: s.from}) {
		if s.from, more = string(entry.Key), len(rows) == catchUpRows; err == nil && !more {
			rows[s.from], err = snapshot.Get(store.Rows, s.from)
		}
		if err != nil {
			return err
		} else if more {
			break
		}
	}
	if err := s.setTerms(c, rows, func(x store.Index) bool { return x.Building }); err != nil || more {
		return err
	}
	c.Txn.Clear(store.Pending, "")
	c.After.Indexes, s.due = slices.Clone(c.After.Indexes), time.Time{}
	for n := range c.After.Indexes {
		c.After.Indexes[n].Building = false
	}
	return nil
}
