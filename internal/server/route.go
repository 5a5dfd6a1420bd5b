package server

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/tabled/tabled/internal/api"
	"github.com/tabled/tabled/log"
)

// access is what a route asks of its caller.
type access int

const (
	reads access = iota
	writes
	public
)

// route is what a handler's types do not say.
type route struct {
	id, method, path, summary string
	access                    access
	// conditional marks a write that honours If-Match and If-None-Match.
	conditional bool
	// long lifts the limit on time. watch does too, and counts among the watchers.
	long, watch bool
	status      int // zero means 200
	// takes and gives describe the bodies that the handler reads or writes itself.
	takes *huma.RequestBody
	gives map[string]*huma.MediaType
	// shortcut, unless nil, stands in for the handler when a request has no query.
	// It comes after the same guard and limits, and saves huma's parsing.
	shortcut func(context.Context) (*huma.StreamResponse, error)
}

// call is one request, as handlers find it in their context.
type call struct {
	w    *pacedWriter
	r    *http.Request
	body []byte
	held int64 // of the limit on all answers
}

// offerBody gives huma the body that was read.
func (c *call) offerBody() {
	c.r.Header.Set("Content-Type", jsonType) // curl -d calls every body a form
	if c.r.ContentLength != 0 {
		c.r.Body = io.NopCloser(bytes.NewReader(c.body))
	}
}

type callKey struct{}

func callOf(ctx context.Context) *call { return ctx.Value(callKey{}).(*call) }

// setPosition sets the header on whatever answer follows, an error too.
func setPosition(ctx context.Context, position log.Position) {
	callOf(ctx).w.Header().Set(api.PositionHeader, position.String())
}

// reply is an answer in JSON.
type reply[T any] struct{ Body T }

// handle serves a route, and adds it to the OpenAPI document.
func handle[In, Out any](s *Server, rt route, handler func(context.Context, *In) (*Out, error)) {
	op := rt.operation()
	op.Middlewares = huma.Middlewares{func(ctx huma.Context, next func(huma.Context)) {
		r, w := humago.Unwrap(ctx)
		serve := func(admitted context.Context) {
			if rt.shortcut == nil || r.URL.RawQuery != "" {
				callOf(admitted).offerBody()
				next(huma.WithContext(ctx, admitted))
			} else if out, err := rt.shortcut(admitted); err != nil {
				writeProblem(w, s.problem(admitted, err))
			} else {
				out.Body(ctx)
			}
		}
		if err := s.admit(rt, w.(*pacedWriter), r, serve); err != nil {
			writeProblem(w, api.ProblemOf(err))
		}
	}}
	huma.Register(s.api, op, func(ctx context.Context, in *In) (*Out, error) {
		out, err := handler(ctx, in)
		if err == nil {
			return out, nil
		}
		problem := s.problem(ctx, err)
		describeProblem(callOf(ctx).w.Header(), problem)
		return nil, problem
	})
}

// admit calls serve if the request is allowed and within the limits.
func (s *Server) admit(rt route, w *pacedWriter, r *http.Request, serve func(context.Context)) error {
	if err := s.authorize(r, rt.access); err != nil {
		return err
	}
	c := &call{w: w, r: r}
	ctx := context.WithValue(r.Context(), callKey{}, c)
	if rt.access == public { // a busy daemon is still alive
		serve(ctx)
		return nil
	}
	if err := checkQuery(r.URL.RawQuery); err != nil {
		return err
	}
	if err := checkConditions(rt, r.Header); err != nil {
		return err
	}
	slots, limit, kind := s.load.requests, s.limits.requests, "requests"
	if rt.watch {
		slots, limit, kind = s.load.watchers, s.limits.watchers, "watchers"
	}
	if !slots.TryAcquire(1) {
		return fmt.Errorf("%w with its limit of %d %s; try again shortly, or run another daemon", api.ErrBusy, limit, kind)
	}
	defer slots.Release(1)

	var err error
	if c.body, err = s.readBody(w, r); err != nil {
		return err
	}
	defer func() {
		if len(c.body) > 0 || c.held > 0 {
			s.load.bodyBytes.Release(int64(len(c.body)))
			s.load.answerBytes.Release(c.held)
		}
	}()

	if !rt.long && !rt.watch {
		limited := &lazyDeadline{Context: ctx, deadline: time.Now().Add(s.limits.work)}
		defer limited.cancel()
		ctx = limited
	}
	serve(ctx)
	return nil
}

func badRequest(err error) error { return fmt.Errorf("%w: %w", api.ErrBadRequest, err) }

// problem turns a handler's error into an answer, and logs the daemon's own
// faults. It leaves out their text, which may quote a key.
func (s *Server) problem(ctx context.Context, err error) *api.Problem {
	if errors.Is(err, context.Canceled) { // by the drain, or the client is gone
		err = fmt.Errorf("the request was %w: %w", log.ErrClosed, err)
	}
	problem := api.ProblemOf(err)
	if r := callOf(ctx).r; problem.Status == http.StatusInternalServerError {
		s.logger.Error("request failed", "route", r.Pattern, "table", r.PathValue("table"), "code", problem.Code)
	}
	return problem
}

func describeProblem(header http.Header, problem *api.Problem) {
	switch problem.Status {
	case http.StatusUnauthorized:
		header.Set("WWW-Authenticate", `Bearer realm="tabled"`)
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		header.Set("Retry-After", "1")
	}
}

func writeProblem(w http.ResponseWriter, problem *api.Problem) {
	describeProblem(w.Header(), problem)
	w.Header().Set("Content-Type", api.ProblemType)
	w.WriteHeader(problem.Status)
	_ = writeJSON(w, problem) // a problem always has JSON
}

// writeJSON fails only if the body has no JSON. A failed write means that the
// client is gone, which huma would take for a fault and panic.
func writeJSON[T any](w io.Writer, body T) error {
	text, err := api.Marshal(body)
	if err == nil {
		_, _ = w.Write(append(text, '\n'))
	}
	return err
}
