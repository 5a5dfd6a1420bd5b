package write

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tabled/tabled/internal/engine"
	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/log"
)

// Conditional is one conditional write: some keys of one partition, and the view in
// which they are checked.
type Conditional struct {
	*placer
	writer *Writer
	view   *engine.View
	keys   []string
	// newKeys are those that mixed routing had to choose a partition for.
	newKeys   []string
	partition int
	reached   log.Position // the partition's end, which the view has reached
}

// Check returns why a key's cell fails a write's condition, or nil.
type Check func(key string, c cell.Cell) error

// Begin finds the partition of one or more keys, and brings a view up to the log's end.
func (w *Writer) Begin(ctx context.Context, view *engine.View, keys []string) (*Conditional, error) {
	if m := view.Options.Mapping; m.Map != nil {
		return nil, fmt.Errorf("%w: the view's rows come from mapping %q, so they cannot vouch for the log's records; check conditions in a view without one",
			log.ErrRefused, m.Label())
	}
	if err := view.WaitReady(ctx); err != nil {
		return nil, err
	}
	// Two writers that routed a key by different partition counts could both find it
	// absent, so the routing is that of this very end.
	asked, before := time.Now(), view.Health().Generation.State().Position
	end, err := w.log.End(ctx)
	if err != nil {
		return nil, err
	}
	took := time.Since(asked)
	if err := view.Reach(ctx, end, asked, before); err != nil { // a key may have a source in any partition
		return nil, err
	}
	c := &Conditional{placer: new(placer), writer: w, view: view, keys: keys}
	if c.routing, err = w.routeAt(ctx, end, time.Now().Add(-took), view); err != nil {
		return nil, err
	}
	if c.mixed {
		c.placer.view = view
	}
	if err := c.findPartition(); err != nil {
		return nil, err
	}
	c.reached = log.Start(end.LogID()).With(c.partition, end.Offset(c.partition), "")
	return c, nil
}

func (c *Conditional) findPartition() error {
	subset := c.view.Routing.Subset
	if c.mixed && subset != nil {
		return errSubsetCannotCheck(c.Name)
	}
	for i, key := range c.keys {
		partition := c.routing.partition(key)
		if c.mixed {
			switch sources, err := c.sources(key); {
			case err != nil:
				return err
			case len(sources) > 0:
				partition = sources[0].id.Partition
			default:
				c.newKeys = append(c.newKeys, key)
			}
		}
		if i > 0 && partition != c.partition {
			return fmt.Errorf("%w: keys %.200q and %.200q lie in different partitions, and a conditional write needs one; use a table of one partition",
				log.ErrRefused, c.keys[0], key)
		}
		c.partition = partition
	}
	if !subset.Holds(c.partition) {
		return fmt.Errorf("%w: %w", log.ErrRefused, c.view.Routing.Outside(c.keys[0], c.partition))
	}
	return nil
}

func errSubsetCannotCheck(name string) error {
	return fmt.Errorf("%w: no one partitioner explains the keys of %q, and a subset cannot see them all; check conditions in a view of every partition",
		log.ErrRefused, name)
}

// Cells returns the keys' cells once the view has reached a position too, and never
// from a generation that is known to be stale.
func (c *Conditional) Cells(ctx context.Context, position log.Position) ([]cell.Cell, error) {
	snapshot, err := c.view.SnapshotAt(ctx, c.reached.Merge(position))
	if err != nil {
		return nil, err
	}
	defer snapshot.Close()
	if _, known := c.view.Routing.OfRows(snapshot.State); c.view.Routing.Subset != nil && !known {
		return nil, errSubsetCannotCheck(c.Name)
	}
	cells := make([]cell.Cell, len(c.keys))
	for i, key := range c.keys {
		if cells[i], err = snapshot.Cell(key); err != nil {
			return nil, err
		}
	}
	return cells, nil
}

// Write stores records of the keys, if check passes each key on the log just before them.
// Its flags are those of [Writer.Write].
func (c *Conditional) Write(ctx context.Context, records []log.Record, expires, timed bool, check Check) (_ Result, err error) {
	defer func() { c.writer.counts.addIfConflict(err) }()
	if expires {
		if err := c.checkSweepable(); err != nil {
			return Result{}, err
		}
	}
	checkAt := func(ctx context.Context, before log.Position) error { return c.check(ctx, before, check) }
	if len(records) == 0 {
		if err := checkAt(ctx, log.Position{}); err != nil {
			return Result{}, err
		}
		return Result{Position: c.reached}, nil
	}
	if timed {
		setTime(records)
	}
	// A delete of an absent key is written too, so that the log checks the conditions.
	batches := []Batch{{Partition: c.partition, Records: slices.Clone(records)}}
	b := &batches[0]
	for i, r := range records {
		if err := c.place(string(r.Key), r, func(_ int, r log.Record) error { b.Records[i] = r; return nil }); err != nil {
			return Result{}, err
		}
	}
	if err := c.Validate(c.partition, b.Records); err != nil {
		return Result{}, err
	}
	c.writer.opts.Listeners.around(ctx, batches, func() {
		// Most conflicts show here, before the log has to do anything.
		if b.Err = checkAt(ctx, log.Position{}); b.Err == nil {
			c.writer.append(ctx, c.routing, b, checkAt)
		}
	})
	if b.Err != nil {
		return Result{}, b.Err
	}
	return resultOf(c.covering(b.Position), batches), cmp.Or(c.confirm(ctx, b.Position), c.confirmNew(ctx))
}

func (c *Conditional) check(ctx context.Context, before log.Position, check Check) error {
	if id := before.LogID(); id != "" && id != c.reached.LogID() {
		return fmt.Errorf("%w: %q was deleted and made again", log.ErrStale, c.Name)
	}
	cells, err := c.Cells(ctx, before)
	for i, found := range cells {
		if found.Contested() || found.Live() && found.ID().Partition != c.partition {
			return fmt.Errorf("%w: key %.200q has a source outside its partition, %d, so no condition can protect it; delete the key, or its other source with `tabled doctor`",
				log.ErrRefused, c.keys[i], c.partition)
		}
		if err := check(c.keys[i], found); err != nil {
			return err
		}
	}
	return err
}

// confirmNew fails if a key that was new has been stored in two partitions at once.
// Under mixed routing, two writers may choose differently for it.
func (c *Conditional) confirmNew(ctx context.Context) error {
	if len(c.newKeys) == 0 {
		return nil
	}
	if err := c.view.Refresh(ctx); err != nil {
		return errUnconfirmed(err)
	}
	for _, key := range c.newKeys {
		if found, err := c.view.Cell(key); err != nil {
			return errUnconfirmed(err)
		} else if found.Contested() {
			return fmt.Errorf("%w: key %.200q is in the log, but another writer made it in another partition at the same time; read it again", log.ErrUnknownOutcome, key)
		}
	}
	return nil
}
