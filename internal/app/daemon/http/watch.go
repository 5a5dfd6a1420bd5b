package http

import (
	"cmp"
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/internal/app/rowio/jsonl"
	"github.com/tabled/tabled/table"
)

func (s *Server) routeWatch() {
	handle(s, route{
		id: "watch", method: http.MethodGet, path: tablePath + "/watch", summary: "Stream the rows, and then each change", watch: true,
		gives: content(eventsType, textSchema("Events named row, caught_up, change and error. An id is a position to resume from.")),
	}, s.watch)
}

type watchInput struct {
	readParams
	Prefix      string `query:"prefix" doc:"What the keys start with."`
	From        string `query:"from" doc:"A position to resume from. What has changed since comes in place of the rows."`
	ChangesOnly bool   `query:"changes_only" doc:"Leave out the rows."`
	LastEventID string `header:"Last-Event-ID" doc:"As from, and stronger."`
}

func (s *Server) watch(ctx context.Context, in *watchInput) (*rawBody, error) {
	from, err := parsePosition("the place to resume from", cmp.Or(in.LastEventID, in.From))
	if err != nil {
		return nil, badRequest(err)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	paced := callOf(ctx).w
	defer context.AfterFunc(s.life, func() { paced.hurry(); cancel(errShutdown) })()
	reader, err := s.reader(ctx, in.readParams)
	if err == nil {
		_, err = stamp(ctx, reader)
	}
	if err != nil {
		return nil, cmp.Or(context.Cause(s.life), err)
	}
	events := &eventStream{w: callOf(ctx).w}
	if callOf(ctx).r.Method == http.MethodHead {
		events.beginLocked()
		return nil, nil
	}

	var heart sync.WaitGroup
	heart.Go(func() { events.beat(ctx, s.limits.heartbeat) })
	for change, failure := range reader.Watch(ctx, table.WatchOptions{Prefix: in.Prefix, From: from, ChangesOnly: in.ChangesOnly}) {
		var gone error
		var entry jsonl.Entry
		if entry, err = jsonl.EntryOf(change.Row, failure); err == nil {
			err = s.holdWhile(ctx, entry, func() { gone = events.send(change, entry) })
		}
		if err != nil || gone != nil {
			break
		}
	}
	cancel(nil)
	heart.Wait()

	if err = cmp.Or(context.Cause(s.life), err); err == nil {
		return nil, nil
	} else if !events.begun {
		return nil, err
	}
	events.fail(s.problem(ctx, err))
	return nil, nil
}

// eventStream writes server-sent events. It sends the status with the first, so
// that a watch which fails at once has an error status, and a browser does not
// try it again for ever.
type eventStream struct {
	mu     sync.Mutex
	w      http.ResponseWriter
	begun  bool
	buffer []byte
}

func (e *eventStream) beginLocked() {
	if !e.begun {
		e.begun = true
		e.w.Header().Set("Content-Type", eventsType)
		e.w.Header().Set("X-Accel-Buffering", "no") // for nginx
		e.w.WriteHeader(http.StatusOK)
	}
}

func (e *eventStream) flushLocked() error {
	e.beginLocked()
	_, err := e.w.Write(e.buffer)
	if e.buffer = e.buffer[:0]; cap(e.buffer) > 2*pieceBytes {
		e.buffer = nil // an idle watcher must not keep its largest value
	}
	return cmp.Or(err, http.NewResponseController(e.w).Flush())
}

var eventNames = map[table.ChangeKind]string{
	table.Existing: api.EventRow, table.CaughtUp: api.EventCaughtUp, table.Put: api.EventChange, table.Delete: api.EventChange,
}

func (e *eventStream) send(change table.Change[[]byte], entry jsonl.Entry) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.beginLocked()
	text := append(append(e.buffer, "event: "...), eventNames[change.Kind]...)
	if change.Kind != table.Existing {
		text = append(append(text, "\nid: "...), change.Position.String()...)
		if change.More {
			text = append(text, "\n"+api.MoreField...)
		}
	}
	e.buffer = append(entry.AppendChange(append(text, "\ndata: "...), change), '\n')
	if change.More && len(e.buffer) < pieceBytes {
		return nil
	}
	return e.flushLocked()
}

func (e *eventStream) fail(problem *api.Problem) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if data, err := api.Marshal(problem); err == nil {
		e.buffer = append(append(append(e.buffer, "event: "+api.EventError+"\ndata: "...), data...), "\n\n"...)
	}
	_ = e.flushLocked() // there is nobody left to tell
}

// beat sends a comment at an interval, which keeps proxies from closing a quiet
// stream, and lets either side find that the other is gone.
func (e *eventStream) beat(ctx context.Context, every time.Duration) {
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		e.mu.Lock()
		e.buffer = append(e.buffer, ":\n\n"...)
		_ = e.flushLocked() // a failed write ends the request's context
		e.mu.Unlock()
	}
}
