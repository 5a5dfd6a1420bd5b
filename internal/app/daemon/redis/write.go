package redis

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/logio/backoff"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

var errWatchedKeyChanged = errors.New("a watched key has changed")

// write is some commands that are stored as one patch.
type write struct {
	calls   []call
	watched map[string]table.Condition
	// atomic and countsFromView are as a draft has them.
	atomic, countsFromView bool
}

// prefix returns that of all the write's keys.
func (w write) prefix() (string, error) {
	var keys [][]byte
	for _, k := range w.calls {
		keys = slices.AppendSeq(keys, k.eachKey())
	}
	for key := range w.watched {
		keys = append(keys, []byte(key))
	}
	var first string
	for i, key := range keys {
		prefix, _, err := splitKey(key)
		if err != nil {
			return "", err
		}
		if i == 0 {
			first = string(prefix)
		} else if string(prefix) != first {
			return "", errNotAtomic(fmt.Sprintf("the keys lie in the tables %.80q and %.80q", first, prefix))
		}
	}
	return first, nil
}

// open returns the write's table once it is ready, since a write must become visible.
func (c *conn) open(ctx context.Context, w write) (*servedTable, catalog.Writer, error) {
	tables := c.server.tables
	prefix, err := w.prefix()
	if err != nil {
		return nil, nil, err
	}
	name, err := tables.nameOf(prefix)
	if err == nil && !slices.ContainsFunc(w.calls, func(k call) bool { return k.has(makesTable) }) {
		_, err = tables.find(ctx, prefix)
	}
	if err != nil {
		return nil, nil, err
	}
	writer, err := tables.cfg.Catalog.Writer(ctx, name)
	if errors.Is(err, log.ErrNotFound) {
		return nil, nil, errNoTable(prefix)
	} else if err != nil {
		return nil, nil, err
	}
	t, err := tables.find(ctx, prefix)
	return t, writer, err
}

// commit runs a write until no other comes between its reads and its patch. It leaves a reply
// for each command once the patch is stored and visible, and none if it fails.
func (c *conn) commit(w write) (err error) {
	ctx, cancel := c.patiently()
	defer cancel()
	start := len(c.out.buf)
	defer func() {
		if err != nil {
			c.out.buf = c.out.buf[:start]
		}
	}()
	t, writer, err := c.open(ctx, w)
	if err != nil {
		return err
	}
	var release func()
	for retry := (backoff.Backoff{Min: time.Millisecond, Max: 100 * time.Millisecond}); ; {
		c.out.buf = c.out.buf[:start]
		d, err := c.prepare(ctx, t, w)
		if err != nil {
			return err
		}
		if len(d.conditions) > 0 && release == nil {
			if release, err = takeTurns(ctx, t.turns, maps.Keys(d.conditions)); err != nil {
				return fmt.Errorf("other writes of the key came first, and nothing was stored: %w", err)
			}
			defer release()
			continue // what was read is from before the turn
		}
		if err = c.store(d, writer); !errors.Is(err, table.ErrConflict) || errors.Is(err, log.ErrUnknownOutcome) {
			return err
		}
		if cause := backoff.Sleep(ctx, rand.N(retry.Next())); cause != nil {
			return fmt.Errorf("%w: %w", cause, err)
		}
		if err := t.reader.Refresh(ctx); err != nil {
			return err
		}
	}
}

// prepare runs a write's commands against a new draft.
func (c *conn) prepare(ctx context.Context, t *servedTable, w write) (*draft, error) {
	d := &draft{ctx: ctx, table: t, now: c.now(), written: map[string]row{}, atomic: w.atomic, countsFromView: w.countsFromView}
	for key, seen := range w.watched {
		if r, err := d.get([]byte(key)); err != nil {
			return nil, err
		} else if r.condition() != seen {
			return nil, errWatchedKeyChanged
		}
	}
	c.draft = d
	defer func() { c.draft = nil }()
	if err := c.runEach(w.calls); err != nil {
		return nil, err
	}
	if c.tracksReads {
		for key, r := range d.read {
			c.trackDeadline([]byte(t.prefix+":"+key), r)
		}
	}
	return d, d.bindToOnePartition()
}

// runEach leaves a reply for each command, unless a table fails.
func (c *conn) runEach(calls []call) error {
	c.beginReply()
	for _, k := range calls {
		start := len(c.out.buf)
		if err := k.run(c, k.args); errors.As(err, new(replyError)) {
			c.out.buf = c.out.buf[:start]
			c.out.failure(err)
		} else if err != nil {
			return err
		}
		if c.out.overflowed {
			return errLongReply
		}
	}
	return nil
}

// store has even a draft that changes nothing checked, since the view that it read may lag.
func (c *conn) store(d *draft, writer catalog.Writer) error {
	patch, meta, err := d.patch()
	if err != nil || len(d.written)+len(d.conditions) == 0 {
		return err
	}
	position, err := writer.Patch(d.ctx, patch, d.conditions, meta)
	if errors.As(err, new(*table.PartialError)) {
		return fmt.Errorf("%w: %w", log.ErrUnknownOutcome, err)
	} else if err != nil {
		return err
	}
	if err := d.table.reader.WaitFor(d.ctx, position); err != nil {
		return fmt.Errorf("%w: the write is in the log, and reads do not show it yet: %w", log.ErrUnknownOutcome, err)
	}
	c.server.hub.wrote(d.table.prefix, maps.Keys(d.written))
	return nil
}
