package write

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tabled/tabled/internal/engine"
	"github.com/tabled/tabled/internal/engine/errs"

	"github.com/tabled/tabled/log"
)

// placer gives records their partitions, for one write or a stretch of a pipeline.
//
// Under mixed routing it asks a view where each key is. A put goes to the partition
// whose record wins, and a delete to each that holds a value. No tombstone goes to
// any other: a consumer that applies records as they arrive might meet it after a
// later put.
type placer struct {
	*routing
	view *engine.View // nil unless the routing is mixed
	// placed is the keys' sources after the records that the view may not have yet.
	// They keep their order, so that a key's later records follow in one partition.
	placed map[string][]source
	// rivals are the records in other partitions that a key's write had to beat.
	rivals map[string][]log.EventID
}

// source is a key's latest record in one partition.
type source struct {
	id   log.EventID
	time time.Time
	live bool
}

// newPlacer returns a placer that knows of every write acknowledged before the call.
func (w *Writer) newPlacer(ctx context.Context) (*placer, error) {
	for {
		asked := time.Now()
		r, err := w.route(ctx)
		if err != nil || !r.mixed {
			return &placer{routing: r}, err
		}
		view, err := w.peers.Locator(ctx, w.opts.Dir)
		if err == nil {
			err = view.Reach(ctx, r.end, asked, log.Position{})
		}
		if !errors.Is(err, errs.ErrViewClosed) { // or else another view must serve
			return &placer{routing: r, view: view}, err
		}
	}
}

// batches places records, and returns them by partition, in order.
func (p *placer) batches(records []log.Record) (batches []Batch, _ error) {
	add := func(partition int, r log.Record) error {
		i, found := slices.BinarySearchFunc(batches, partition, func(b Batch, partition int) int { return b.Partition - partition })
		if !found {
			batches = slices.Insert(batches, i, Batch{Partition: partition})
		}
		batches[i].Records = append(batches[i].Records, r)
		return nil
	}
	for _, r := range records {
		if err := p.place(string(r.Key), r, add); err != nil {
			return nil, err
		}
	}
	for _, b := range batches {
		if err := p.Validate(b.Partition, b.Records); err != nil {
			return nil, err
		}
	}
	return batches, nil
}

// place calls emit with each partition that a record must go to. A record's time
// is raised where it would lose to one that the key has in another partition.
func (p *placer) place(key string, r log.Record, emit func(partition int, r log.Record) error) error {
	if err := p.checkEncoding(&r); err != nil {
		return err
	}
	if p.view == nil {
		return emit(p.partition(key), r)
	}
	sources, err := p.sources(key)
	if err != nil {
		return err
	}
	isDelete := r.Value == nil
	r.Time = cmp.Or(r.Time, time.Now()) // or the log would choose one that placed does not know
	if len(sources) == 0 {
		sources = []source{{id: log.EventID{Partition: p.partition(key)}}}
	}
	after := slices.Clone(sources)
	var rivals []log.EventID
	for i, s := range sources {
		if isDelete && !s.live || !isDelete && i > 0 {
			continue
		}
		record := r
		for _, rival := range sources[1:] {
			if i == 0 && (rival.live || !isDelete) {
				if rivals = append(rivals, rival.id); record.Time.UnixMilli() <= rival.time.UnixMilli() {
					record.Time = rival.time.Add(time.Millisecond)
				}
			}
		}
		if err := emit(s.id.Partition, record); err != nil {
			return err
		}
		after[i] = source{log.EventID{Partition: s.id.Partition}, record.Time, !isDelete}
	}
	if p.placed == nil {
		p.placed, p.rivals = map[string][]source{}, map[string][]log.EventID{}
	}
	if p.placed[key] = after; isDelete {
		delete(p.rivals, key) // it leaves no value anywhere
	} else if len(rivals) > 0 {
		p.rivals[key] = rivals
	}
	return nil
}

// sources returns a key's sources, the winner first.
func (p *placer) sources(key string) ([]source, error) {
	if sources, ok := p.placed[key]; ok {
		return sources, nil
	}
	c, err := p.view.Cell(key)
	if c == nil {
		return nil, err
	}
	var sources []source
	for _, s := range c.Sources() {
		sources = append(sources, source{s.ID, s.Time, s.Value != nil})
	}
	return sources, nil
}

// covering returns a position from which a view shows the writes that end at
// another. Under mixed routing that takes the records that they were placed by.
func (p *placer) covering(written log.Position) log.Position {
	if !p.mixed || written.LogID() != p.end.LogID() {
		return written
	}
	for partition, end := range p.end.Offsets() {
		if end.Compare(written.Offset(partition)) > 0 {
			written = written.With(partition, end, "")
		}
	}
	return written
}

// confirm fails unless the stored puts have beaten their rivals. They lose where
// the broker puts its own time on records.
func (p *placer) confirm(ctx context.Context, written log.Position) error {
	if len(p.rivals) == 0 {
		return nil
	}
	snapshot, err := p.view.SnapshotAt(ctx, written)
	if err != nil {
		return errUnconfirmed(err)
	}
	defer snapshot.Close()
	for key, rivals := range p.rivals {
		c, err := snapshot.Cell(key)
		if err != nil {
			return errUnconfirmed(err)
		}
		if c != nil && slices.Contains(rivals, c.ID()) {
			return fmt.Errorf("%w: key %.200q is in the log, but record %v of another partition has a later time and hides it, since the broker sets records' times; "+
				"delete the key, and write it again once that time has passed", log.ErrUnknownOutcome, key, c.ID())
		}
	}
	return nil
}

func errUnconfirmed(cause error) error {
	return fmt.Errorf("%w: it is in the log, and could not be checked against the key's other partitions: %w", log.ErrUnknownOutcome, cause)
}
