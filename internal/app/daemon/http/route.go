package http

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/log"
)

// access is what a route asks of its caller.
type access int

const (
	reads access = iota
	writes
	public
	peers
)

// route is what a handler's types do not say.
type route struct {
	id, method, path, summary string
	access                    access
	// conditional marks a write that honours If-Match and If-None-Match.
	conditional bool
	// long lifts the limit on time. watch does too, and counts among the watchers.
	long, watch bool
	status      int // of an answer with no body
	// takes and gives describe the bodies that the handler reads or writes itself.
	takes *huma.RequestBody
	gives map[string]*huma.MediaType
}

// call is one request, as handlers find it in their context.
type call struct {
	w     *pacedWriter
	r     *http.Request
	query url.Values
	body  []byte
	held  int64 // of the limit on all answers
	// awaited is what the request waits for at present, which a timeout names.
	awaited string
}

func await(ctx context.Context, what string) { callOf(ctx).awaited = what }

type callKey struct{}

func callOf(ctx context.Context) *call { return ctx.Value(callKey{}).(*call) }

// setPosition sets the header on whatever answer follows, an error too.
func setPosition(ctx context.Context, position log.Position) {
	callOf(ctx).w.Header().Set(api.PositionHeader, position.String())
}

// handle serves a route, and adds it to the OpenAPI document. [input] says how In
// is filled. Out is sent as JSON, unless it is a [rawBody] or the route has a status.
func handle[In, Out any](s *Server, rt route, handler func(context.Context, *In) (*Out, error)) {
	input := inputOf[In](s.document.Components.Schemas)
	describe[Out](s, rt, input)
	serve := func(ctx context.Context, c *call) error {
		in := new(In)
		if err := input.read(c, reflect.ValueOf(in).Elem()); err != nil {
			return badRequest(err)
		}
		out, err := handler(ctx, in)
		switch raw, isRaw := any(out).(*rawBody); {
		case err != nil:
			return err
		case rt.status != 0:
			c.w.WriteHeader(rt.status)
		case !isRaw:
			c.w.Header().Set("Content-Type", jsonType)
			return writeJSON(c.w, out)
		case raw != nil:
			raw.send(c.w)
		}
		return nil
	}
	s.routes.HandleFunc(rt.method+" "+rt.path, func(w http.ResponseWriter, r *http.Request) {
		if err := s.admit(rt, w.(*pacedWriter), r, serve); err != nil {
			writeProblem(w, api.ProblemOf(err))
		}
	})
}

// rawBody is an answer that is encoded already. A handler that has streamed its
// answer returns nil.
type rawBody struct {
	contentType string
	data        []byte
}

const shortBodyBytes = 1 << 10

func (b *rawBody) send(w *pacedWriter) {
	header := w.Header()
	header["Content-Type"] = []string{b.contentType}
	// net/http adds the length of a short body itself, and more cheaply.
	if len(b.data) == 0 || len(b.data) > shortBodyBytes {
		header["Content-Length"] = []string{strconv.Itoa(len(b.data))}
	}
	w.WriteHeader(http.StatusOK)
	w.writeLast(b.data)
}

// admit calls serve if the request is allowed and within the limits.
func (s *Server) admit(rt route, w *pacedWriter, r *http.Request, serve func(context.Context, *call) error) (err error) {
	if err := s.authorize(r, rt.access); err != nil {
		return err
	}
	c := &call{w: w, r: r, awaited: "the log to answer"}
	ctx := context.WithValue(r.Context(), callKey{}, c)
	if rt.access == public { // a busy daemon is still alive
		return s.explain(ctx, serve(ctx, c))
	}
	if c.query, err = parseQuery(r.URL.RawQuery); err != nil {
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
	return s.explain(ctx, serve(ctx, c))
}

// explain is [Server.problem] for an error that may be nil.
func (s *Server) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	return s.problem(ctx, err)
}

func badRequest(err error) error { return fmt.Errorf("%w: %w", api.ErrBadRequest, err) }

// problem turns a handler's error into an answer, and logs the daemon's own
// faults. It leaves out their text, which may quote a key.
func (s *Server) problem(ctx context.Context, err error) *api.Problem {
	if errors.Is(err, context.Canceled) { // by the drain, or the client is gone
		err = fmt.Errorf("the request was %w: %w", log.ErrClosed, err)
	}
	problem := api.ProblemOf(err)
	switch c := callOf(ctx); problem.Status {
	case http.StatusInternalServerError, http.StatusInsufficientStorage:
		s.logger.Error("request failed", "route", c.r.Pattern, "table", c.r.PathValue("table"), "code", problem.Code)
	case http.StatusGatewayTimeout:
		problem.Detail = fmt.Sprintf("timed out waiting for %s: %s", c.awaited, problem.Detail)
	}
	return problem
}

func writeProblem(w http.ResponseWriter, problem *api.Problem) {
	header := w.Header()
	switch problem.Status {
	case http.StatusUnauthorized:
		header.Set("WWW-Authenticate", `Bearer realm="tabled"`)
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		header.Set("Retry-After", "1")
	}
	header.Set("Content-Type", api.ProblemType)
	w.WriteHeader(problem.Status)
	_ = writeJSON(w, problem) // a problem always has JSON
}

// writeJSON fails only if the body has no JSON. A failed write means that the
// client is gone.
func writeJSON[T any](w io.Writer, body T) error {
	text, err := api.Marshal(body)
	if err == nil {
		_, _ = w.Write(append(text, '\n'))
	}
	return err
}
