package http

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/log"
)

const (
	defaultWait = 5 * time.Second
	maxWait     = time.Minute
)

// noWait has ended, so a wait under it only looks, and needs no timer.
var noWait = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// tableParam names a table.
type tableParam struct {
	Table string `path:"table"`
}

// readParams say how current a read must be.
type readParams struct {
	tableParam
	AtLeast string `query:"at_least" doc:"A position that the table must have reached, such as that of a write."`
	Fresh   bool   `query:"fresh" doc:"First catch up with all that the log has acknowledged."`
	Wait    string `query:"wait" example:"5s" doc:"How long to wait for the load, at_least and fresh, up to 1m. The default is 5s."`
}

// checkServed returns why the server has no such table to offer, or nil.
func (s *Server) checkServed(name string) error {
	if err := catalog.CheckName(name); err != nil {
		return badRequest(err)
	}
	if s.cfg.OnlyNamed && !slices.Contains(s.cfg.Tables, name) {
		return fmt.Errorf("%w: %q; name it to `tabled serve`", api.ErrNotServed, name)
	}
	return nil
}

// reader returns a table once it is loaded, and as current as was asked.
func (s *Server) reader(ctx context.Context, p readParams) (catalog.Reader, error) {
	wait, atLeast, err := p.parse()
	if err != nil {
		return nil, badRequest(err)
	}
	reader, err := s.open(ctx, p.Table)
	if err != nil {
		return nil, err
	}
	if !p.Fresh && atLeast.IsZero() && reader.Ready(noWait) == nil {
		return reader, nil
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	await(ctx, "the table to load")
	if err = reader.Ready(ctx); err == nil && p.Fresh {
		await(ctx, "the log to tell its end, which fresh=true needs")
		err = reader.Refresh(ctx)
	}
	if err == nil && !atLeast.IsZero() {
		await(ctx, "the table to reach at_least")
		err = reader.WaitFor(ctx, atLeast)
	}
	return reader, err
}

func (s *Server) open(ctx context.Context, name string) (catalog.Reader, error) {
	if err := s.checkServed(name); err != nil {
		return nil, err
	}
	await(ctx, "the table's log and view to open")
	return s.cfg.Catalog.Reader(ctx, name)
}

func (p readParams) parse() (wait time.Duration, atLeast log.Position, err error) {
	if wait = defaultWait; p.Wait != "" {
		if wait, err = time.ParseDuration(p.Wait); err != nil || wait < 0 || wait > maxWait {
			return 0, atLeast, fmt.Errorf("wait is %.40q; write a time from 0s to 1m, such as 500ms", p.Wait)
		}
	}
	atLeast, err = parsePosition("at_least", p.AtLeast)
	return wait, atLeast, err
}

func parsePosition(name, token string) (log.Position, error) {
	if token == "" {
		return log.Position{}, nil
	}
	position, err := log.ParsePosition(token)
	if err != nil {
		return position, fmt.Errorf("%s: %w", name, err)
	}
	return position, nil
}

// stamp returns the table's position, and puts it in the answer's header. Called
// after a read, it covers all that the read saw.
func stamp(ctx context.Context, reader catalog.Reader) (log.Position, error) {
	position, err := reader.Position(ctx)
	if err == nil {
		setPosition(ctx, position)
	}
	return position, err
}

type printedPosition struct {
	position log.Position
	header   []string
}

// stamp is [stamp] for reads of one row, where printing the position would cost
// as much as the row. It prints again only when the position has changed at all.
func (t *tableLoad) stamp(ctx context.Context, reader catalog.Reader) error {
	position, err := reader.Position(ctx)
	if err != nil {
		return err
	}
	last := t.lastStamp.Load()
	if last == nil || !last.position.Equal(position) {
		last = &printedPosition{position, []string{position.String()}}
		t.lastStamp.Store(last)
	}
	callOf(ctx).w.Header()[api.PositionHeader] = last.header
	return nil
}
