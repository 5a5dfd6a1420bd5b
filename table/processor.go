package table

import (
	"iter"
	"time"

	"github.com/tabled/tabled/internal/engine/process"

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
// so in its status. Once the log has a later record of the same row, the view
// passes over the one that failed, as compaction would.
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
type ProcessorContext process.Context

func (c *ProcessorContext) inner() *process.Context { return (*process.Context)(c) }

// RecordMetadata returns where the record being processed came from. It returns
// false in Init and in a scheduled call, also in the processors that those
// forward to.
func (c *ProcessorContext) RecordMetadata() (RecordMetadata, bool) {
	topic, id, ok := c.inner().Record()
	return RecordMetadata{topic, id.Partition, id.Offset}, ok
}

// Get returns a value of the processor's state, as this commit has left it.
func (c *ProcessorContext) Get(key string) (value []byte, ok bool, err error) {
	value, err = c.inner().Get(key)
	return value, value != nil, err
}

// Set stores a copy of a value. A nil value is stored as an empty one.
func (c *ProcessorContext) Set(key string, value []byte) {
	c.inner().Set(key, append([]byte{}, value...))
}

// Delete removes a key from the processor's state.
func (c *ProcessorContext) Delete(key string) {
	c.inner().Set(key, nil)
}

// Scan yields a range of the processor's state, as it is when the loop starts.
func (c *ProcessorContext) Scan(r Range) iter.Seq2[Entry, error] {
	return entries(c.inner().Scan(r.bounds()))
}

// Forward calls each downstream processor with an update, now. An error there
// undoes the commit, whatever the caller does with it.
func (c *ProcessorContext) Forward(u Update) error {
	return c.inner().Forward(process.Update(u))
}

// Schedule has fn called at an interval of the wall clock, of at least a
// millisecond, each time in a commit of its own. The first call comes after one
// interval, calls that are missed are skipped, and none is made while the view
// is not following its log. cancel may be called from any goroutine.
func (c *ProcessorContext) Schedule(every time.Duration, fn func(c *ProcessorContext, now time.Time) error) (cancel func()) {
	return c.inner().Schedule(every, func(c *process.Context, now time.Time) error { return fn((*ProcessorContext)(c), now) })
}

func processorsForEngine(processors []Processor) (converted []process.Processor) {
	for _, p := range processors {
		q := process.Processor{Name: p.Name, Version: p.Version, Downstream: processorsForEngine(p.Downstream)}
		if p.Init != nil {
			q.Init = func(c *process.Context) error { return p.Init((*ProcessorContext)(c)) }
		}
		if p.Process != nil {
			q.Process = func(c *process.Context, u process.Update) error { return p.Process((*ProcessorContext)(c), Update(u)) }
		}
		converted = append(converted, q)
	}
	return converted
}
