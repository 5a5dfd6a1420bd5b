package process

import (
	"bytes"
	"context"
	"iter"
	"strconv"
	"time"

	"github.com/tabled/tabled/internal/engine/apply"
	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/internal/engine/panics"
	"github.com/tabled/tabled/internal/engine/store"
	"github.com/tabled/tabled/log"
)

// Context is a processor's access to the commit in progress.
type Context struct {
	processor *Processor
	run       *run
}

// Record returns the log's name and the record being processed, if there is one.
func (c *Context) Record() (topic string, id log.EventID, ok bool) {
	if !c.run.hasRecord {
		return "", id, false
	}
	return c.run.commit.Before.Name, c.run.record.ID, true
}

// Get returns a copy of a value of the processor's state, or nil.
func (c *Context) Get(key string) ([]byte, error) {
	value, err := c.run.commit.Txn.Get(store.Derived, Key(c.processor.Name, key))
	return bytes.Clone(value), err
}

// Set keeps a value, or deletes the key if that is nil.
func (c *Context) Set(key string, value []byte) {
	c.run.commit.Txn.Set(store.Derived, Key(c.processor.Name, key), value)
}

// Scan yields a range of the processor's state.
func (c *Context) Scan(b store.Bounds) iter.Seq2[store.Entry, error] {
	return Scan(c.run.ctx, c.run.commit.Txn.Scan, c.processor.Name, b)
}

// Forward calls the downstream processors.
func (c *Context) Forward(u Update) error { return c.run.process(c.processor.Downstream, u) }

// Schedule has fn called at an interval, if the commit is made.
func (c *Context) Schedule(every time.Duration, fn func(*Context, time.Time) error) (cancel func()) {
	every = max(every, time.Millisecond)
	s := &schedule{processor: c.processor, every: every, due: time.Now().Add(every), fn: fn}
	c.run.schedules = append(c.run.schedules, s)
	return func() { s.canceled.Store(true) }
}

// Key returns where a key of a processor's state is stored. It starts with the name's
// length, so that no keyspace is a prefix of another.
func Key(name, key string) string { return strconv.Itoa(len(name)) + ":" + name + key }

// Scan yields a range of a processor's state, from the Scan of a snapshot or a commit.
func Scan(ctx context.Context, scan func(context.Context, store.Space, store.Bounds) iter.Seq2[store.Entry, error], name string, b store.Bounds) iter.Seq2[store.Entry, error] {
	prefix := Key(name, "")
	within := store.Bounds{From: prefix + b.From, To: store.Prefix(prefix).To, Reverse: b.Reverse}
	if b.To != "" {
		within.To = prefix + b.To
	}
	return func(yield func(store.Entry, error) bool) {
		for entry, err := range scan(ctx, store.Derived, within) {
			if err == nil {
				entry.Key = entry.Key[len(prefix):]
			}
			if !yield(entry, err) {
				return
			}
		}
	}
}

// run is the processors' share of one commit.
type run struct {
	ctx       context.Context
	commit    *apply.Commit
	record    Record
	hasRecord bool
	err       error       // the first, which an upstream processor cannot swallow
	schedules []*schedule // they start only if the commit is made
}

// call runs a function of a processor's.
func (r *run) call(p *Processor, fn func(*Context) error) error {
	err := func() (err error) {
		defer panics.Catch(&err)
		return fn(&Context{p, r})
	}()
	if err != nil && r.err == nil {
		failure := &Error{name: p.Name, err: err}
		if r.err = failure; r.hasRecord {
			failure.Record = new(r.record)
		}
	}
	return r.err
}

func (r *run) process(processors []Processor, u Update) error {
	for i := range processors {
		if p := &processors[i]; p.Process != nil {
			if err := r.call(p, func(c *Context) error { return p.Process(c, u) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// change shows the processors one change of a row.
func (r *run) change(processors []Processor, c *apply.Change) error {
	u := Update{Key: c.Key, Old: readablePayload(c.Old), Value: readablePayload(c.New)}
	if u.Old == nil && u.Value == nil {
		return nil
	}
	r.record, r.hasRecord = Record{c.Key, c.Cause}, true
	return r.process(processors, u)
}

func readablePayload(c cell.Cell) []byte {
	if c.Live() {
		if value, failed := c.Payload(); !failed {
			return value
		}
	}
	return nil
}
