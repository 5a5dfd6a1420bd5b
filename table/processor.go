package table

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/tabled/tabled/internal/store"
	"github.com/tabled/tabled/log"
)

// Processor keeps state that is derived from a view's rows, in a keyspace of its
// own. The state is committed with the rows, so the two always agree, also
// after a crash. Read it with [View.Query].
//
// A load starts the state afresh and shows the processor each row once, in key
// order. So only state that follows from the current rows, such as a sum or an
// index, is the same in every view.
//
// All of a view's processors run on one goroutine, which also applies the log.
// They must be quick, and must not wait for the view. An error or a panic undoes
// the commit: a view that is not ready fails, and one that is retries and says
// so in its status.
type Processor struct {
	// Name is unique in the view, and names the keyspace.
	Name string
	// Version is any text of yours. When it changes, the view is loaded afresh.
	Version string
	// Init, unless nil, is called when the view starts and before each later
	// load, which also cancels the processor's schedules.
	Init func(*ProcessorContext) error
	// Process, unless nil, is called for each change of a row, or in a
	// downstream processor for each update that is forwarded to it.
	Process func(*ProcessorContext, Update) error
	// Downstream are the processors that [ProcessorContext.Forward] calls.
	Downstream []Processor
}

// Update is a key's value before and after a change. Nil means absent. The bytes
// are lent for the call, and must not be changed.
type Update struct {
	Key        string
	Old, Value []byte
}

// RecordMetadata tells where a record is in the log.
type RecordMetadata struct {
	Topic     string
	Partition int
	Offset    log.Offset
}

// ProcessorContext is a processor's access to the commit in progress. It is
// valid until the call that it was passed to returns.
type ProcessorContext struct {
	processor *Processor
	run       *processorRun
}

// RecordMetadata returns where the record being processed came from. It returns
// false in Init and in a scheduled call, also in the processors that those
// forward to.
func (c *ProcessorContext) RecordMetadata() (RecordMetadata, bool) {
	return c.run.record, c.run.hasRecord
}

// Get returns a value of the processor's state, as this commit has left it.
func (c *ProcessorContext) Get(key string) (value []byte, ok bool, err error) {
	value, err = c.run.txn.Get(store.Derived, derivedKey(c.processor.Name, key))
	return bytes.Clone(value), value != nil, err
}

// Set stores a copy of a value. A nil value is stored as an empty one.
func (c *ProcessorContext) Set(key string, value []byte) {
	c.run.txn.Set(store.Derived, derivedKey(c.processor.Name, key), append([]byte{}, value...))
}

// Delete removes a key from the processor's state.
func (c *ProcessorContext) Delete(key string) {
	c.run.txn.Set(store.Derived, derivedKey(c.processor.Name, key), nil)
}

// Scan yields a range of the processor's state, as it is when the loop starts.
func (c *ProcessorContext) Scan(r Range) iter.Seq2[Entry, error] {
	return derivedEntries(c.processor.Name, c.run.txn.Scan(c.run.ctx, store.Derived, derivedBounds(c.processor.Name, r)))
}

// Forward calls each downstream processor with an update, now. An error there
// undoes the commit, whatever the caller does with it.
func (c *ProcessorContext) Forward(u Update) error { return c.run.process(c.processor.Downstream, u) }

// Schedule has fn called at an interval of the wall clock, of at least a
// millisecond, each time in a commit of its own. The first call comes after one
// interval, calls that are missed are skipped, and none is made while the view
// is not following its log. cancel may be called from any goroutine.
func (c *ProcessorContext) Schedule(every time.Duration, fn func(c *ProcessorContext, now time.Time) error) (cancel func()) {
	every = max(every, time.Millisecond)
	s := &schedule{processor: c.processor, every: every, due: time.Now().Add(every), fn: fn}
	c.run.schedules = append(c.run.schedules, s)
	return func() { s.canceled.Store(true) }
}

type schedule struct {
	processor *Processor
	every     time.Duration
	due       time.Time
	fn        func(*ProcessorContext, time.Time) error
	canceled  atomic.Bool
}

// processorRun is the processors' share of one commit.
type processorRun struct {
	ctx       context.Context
	txn       *store.Txn
	record    RecordMetadata
	hasRecord bool
	err       error       // the first, which an upstream processor cannot swallow
	schedules []*schedule // they start only if the commit is made
}

// call runs a function of a processor's.
func (r *processorRun) call(p *Processor, fn func(*ProcessorContext) error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("processor %q panicked: %v", p.Name, cause)
		}
		r.err = cmp.Or(r.err, err)
		err = r.err
	}()
	if err := fn(&ProcessorContext{p, r}); err != nil {
		return &processorError{p.Name, err}
	}
	return nil
}

// processorError does not unwrap to the log's errors, which the view would take
// for its own log's.
type processorError struct {
	name string
	err  error
}

func (e *processorError) Error() string { return fmt.Sprintf("processor %q: %v", e.name, e.err) }

func (e *processorError) Is(target error) bool {
	return !slices.Contains([]error{log.ErrClosed, log.ErrStale, log.ErrUnavailable, log.ErrNotFound}, target) && errors.Is(e.err, target)
}

func (r *processorRun) process(processors []Processor, u Update) error {
	for i := range processors {
		if p := &processors[i]; p.Process != nil {
			if err := r.call(p, func(c *ProcessorContext) error { return p.Process(c, u) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// eachProcessor yields processors and all that are downstream of them.
func eachProcessor(processors []Processor) iter.Seq[*Processor] {
	return func(yield func(*Processor) bool) {
		for i := range processors {
			if !yield(&processors[i]) {
				return
			}
			for p := range eachProcessor(processors[i].Downstream) {
				if !yield(p) {
					return
				}
			}
		}
	}
}

func validateProcessors(processors []Processor) error {
	names := map[string]bool{"": true}
	for p := range eachProcessor(processors) {
		if names[p.Name] {
			return fmt.Errorf("a processor is named %q; give each a name of its own", p.Name)
		}
		names[p.Name] = true
	}
	return nil
}

func processorFingerprint(processors []Processor) (text string) {
	for _, p := range processors {
		text += fmt.Sprintf(" processor=%q,%q(%s)", p.Name, p.Version, processorFingerprint(p.Downstream))
	}
	return text
}

// derivedKey starts with the name's length, so that no keyspace is a prefix of
// another.
func derivedKey(name, key string) string { return strconv.Itoa(len(name)) + ":" + name + key }
