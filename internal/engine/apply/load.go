package apply

import (
	"context"
	"crypto/rand"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/tabled/tabled/internal/engine/extsort"
	"github.com/tabled/tabled/internal/engine/store"
	"github.com/tabled/tabled/log"
)

// Load feeds a log, from its start, to a sorter, and then makes a generation of it.
// Its methods may be called for different partitions at once.
type Load struct {
	applier      *Applier
	loader       *store.Loader
	giveBack     func() // its memory budget
	info         log.Info
	goal         Goal
	allowPartial bool
	partitions   []loadedPartition
	behind       atomic.Int64 // partitions that are not at the goal
}

type loadedPartition struct {
	cursor
	tally
	start   log.Offset // of the partition, when the read began
	partial bool       // it had lost records by then
	cell    []byte
}

// NewLoad starts a load, which the caller closes. It may be called from any goroutine.
func (a *Applier) NewLoad(s *store.Store, info log.Info, goal Goal, allowPartial bool) (*Load, error) {
	budget, giveBack := a.TakeBudget()
	loader, err := s.NewLoader(budget)
	if err != nil {
		giveBack()
		return nil, err
	}
	a.Mapping.Fills.keepFor(info.ID)
	l := &Load{applier: a, loader: loader, giveBack: giveBack, info: info, goal: goal, allowPartial: allowPartial, partitions: make([]loadedPartition, info.Partitions)}
	for i := range l.partitions {
		l.partitions[i].explaining = a.Routing.Candidates.All()
	}
	l.behind.Store(int64(len(a.Routing.Subset.Of(info))))
	return l, nil
}

// Close removes the load's temporary files.
func (l *Load) Close() {
	l.loader.Close()
	l.giveBack()
}

// AtGoal reports whether every partition is. One can leave it again, by meeting a gap.
func (l *Load) AtGoal() bool { return l.behind.Load() == 0 }

// Next returns how far a partition has been read.
func (l *Load) Next(partition int) log.Offset { return l.partitions[partition].next }

// Position returns how far all have.
func (l *Load) Position() log.Position {
	position := log.Start(l.info.ID)
	for _, i := range l.applier.Routing.Subset.Of(l.info) {
		position = position.With(i, l.partitions[i].next, l.partitions[i].checkpoint)
	}
	return position
}

// Add adds a batch. After a [*MappingError], it has added none of it.
func (l *Load) Add(ctx context.Context, b *log.Batch) (err error) {
	p := &l.partitions[b.Partition]
	if LostUnread(l.info, b, p.next) {
		if p.partial = true; !l.allowPartial {
			return errPartial(l.info, b)
		}
	}
	if !p.begun {
		p.start = b.Start
	}
	p.explaining = l.applier.Routing.Candidates.Narrow(p.explaining, b.Records, b.Partition, len(l.partitions))
	if l.applier.Mapping.Map == nil {
		err = l.addUnmapped(ctx, b, p)
	} else {
		err = l.addMapped(ctx, b, p)
	}
	if err != nil {
		return err
	}
	before := l.goal.reachedBy(b.Partition, &p.cursor)
	p.advance(b)
	if after := l.goal.reachedBy(b.Partition, &p.cursor); after && !before {
		l.behind.Add(-1)
	} else if before && !after {
		l.behind.Add(1)
	}
	return nil
}

// AddUpTo is [Load.Add], but stops at a limit if the partition is exact there.
func (l *Load) AddUpTo(ctx context.Context, b *log.Batch, limit log.Offset) error {
	p, cut := &l.partitions[b.Partition], *b
	if b.Exact && !b.Compacted && p.exact && p.next.Compare(limit) <= 0 && b.Next.Compare(limit) > 0 {
		n := sort.Search(len(b.Records), func(i int) bool { return b.Records[i].Offset.Compare(limit) >= 0 })
		cut.Records, cut.Next, cut.Checkpoint = b.Records[:n], limit, p.checkpoint
	}
	return l.Add(ctx, &cut)
}

// addUnmapped adds a batch straight to the sorter, since no record can fail.
func (l *Load) addUnmapped(ctx context.Context, b *log.Batch, p *loadedPartition) error {
	return l.sort(len(b.Records), func(i int) (key, c []byte) {
		key, p.cell, _ = l.applier.Mapping.appendCell(ctx, p.cell[:0], b.Partition, &b.Records[i], &p.tally)
		return key, p.cell
	})
}

// mappedRows holds a batch's rows until all of it is mapped. The sorter takes nothing
// back, and compaction may change the batch before a retry reads it again.
type mappedRows struct {
	data []byte
	rows []mappedRow
}

// mappedRow is where a row's cell starts, and where it and then its key end.
type mappedRow struct{ start, cell, key int }

var mappedRowsPool = sync.Pool{New: func() any { return new(mappedRows) }}

func (l *Load) addMapped(ctx context.Context, b *log.Batch, p *loadedPartition) error {
	m, _ := mappedRowsPool.Get().(*mappedRows)
	defer mappedRowsPool.Put(m)
	m.data, m.rows = m.data[:0], m.rows[:0]
	seen := p.tally
	for i := range b.Records {
		key, data, err := l.applier.Mapping.appendCell(ctx, m.data, b.Partition, &b.Records[i], &seen)
		if err != nil {
			return err
		}
		if key != nil {
			m.rows = append(m.rows, mappedRow{len(m.data), len(data), len(data) + len(key)})
			data = append(data, key...)
			m.data = data
		}
	}
	p.tally = seen
	return l.sort(len(m.rows), func(i int) (key, c []byte) {
		return m.data[m.rows[i].cell:m.rows[i].key], m.data[m.rows[i].start:m.rows[i].cell]
	})
}

// sort gives the sorter n rows, but for those with a nil key.
func (l *Load) sort(n int, row func(i int) (key, c []byte)) error {
	for i := 0; i < n; {
		chunk, err := l.loader.Rows.Borrow()
		if err != nil {
			return err
		}
		for ; i < n && !chunk.Full(); i++ {
			if key, c := row(i); key != nil {
				chunk.Add(key, c)
			}
		}
		l.loader.Rows.Return(chunk)
	}
	return nil
}

// Sorted ends a load that is only to be compared, and returns its cells.
func (l *Load) Sorted(ctx context.Context) ([]extsort.Range, error) { return l.loader.Rows.Finish(ctx) }

// Finish makes the load the store's current generation, which the caller releases.
// old is the one that it replaces, or nil.
func (l *Load) Finish(ctx context.Context, old *store.Generation) (*store.Generation, error) {
	a := l.applier
	state := &store.State{
		Position: l.Position(), AsOf: l.goal.AsOf, Fingerprint: a.Fingerprint, Name: l.info.Name, Load: rand.Text(),
		Partitioners: a.Routing.Candidates.String(), RoutedOver: l.info.Partitions, Explaining: uint32(a.Routing.Candidates.All()),
	}
	for i := range l.partitions {
		p := &l.partitions[i]
		state.Partial = state.Partial || p.partial
		if p.addTo(state); p.start != (log.Offset{}) {
			state.Start = state.Start.With(i, p.start, "")
		}
	}
	if err := a.Mapping.Fills.learn(state); err != nil {
		return nil, err
	}
	if a.Routing.Note(state); old != nil {
		state.Seq = old.State().Seq + 1
	}
	for _, stage := range a.Stages {
		if stage.Load != nil {
			stage.Load(l.loader)
		}
	}
	return l.loader.Finish(ctx, state, func(g *store.Generation) error {
		if err := a.startStages(ctx, g, true); err != nil {
			return err
		}
		return g.Flush()
	})
}
