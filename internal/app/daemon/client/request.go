package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/log"
)

const maxProblemBytes = 1 << 20

type request struct {
	method, path string
	query        url.Values
	ifMatch      string
	body         []byte
	// writes makes a request that gets no answer one of unknown outcome.
	writes bool
	// idleTimeout is how long the daemon may be silent. Zero means usualIdleTimeout.
	idleTimeout time.Duration
	// err is why the request cannot be sent.
	err error
}

func withBody[T any](req request, body T) request {
	if req.body, req.err = api.Marshal(body); len(req.body) > api.MaxBodyBytes {
		req.err = fmt.Errorf("%w: it takes %d bytes as JSON, and a daemon's limit is %d; send less at once", log.ErrTooLarge, len(req.body), api.MaxBodyBytes)
	}
	return req
}

// call sends a request whose answer is JSON.
func call[T any](ctx context.Context, c *Catalog, req request) (T, error) {
	var answer, none T
	body, err := c.open(ctx, req, "application/json")
	if err != nil {
		return none, err
	}
	defer body.Close()
	data, err := io.ReadAll(body)
	if err == nil {
		err = json.Unmarshal(data, &answer)
	}
	if err != nil {
		return none, c.unanswered(ctx, req.writes, err)
	}
	return answer, nil
}

// do sends a request whose answer is only its status.
func (c *Catalog) do(ctx context.Context, req request) error {
	body, err := c.open(ctx, req, "")
	if err != nil {
		return err
	}
	return body.Close()
}

// open sends a request, and returns the body of a success. Unless contentType
// is empty, the body must have it.
func (c *Catalog) open(ctx context.Context, req request, contentType string) (_ io.ReadCloser, err error) {
	p := newIdleTimer(ctx, cmp.Or(req.idleTimeout, usualIdleTimeout))
	defer func() {
		if p.timer.Stop(); err != nil {
			_ = p.Close() // the error says more
		}
	}()
	// A daemon that is stopping drops the requests that it has not begun. One whose
	// body it never asked for is surely not stored.
	asksFirst := c.opts.Direct && req.writes && len(req.body) > 0
	var sent atomic.Bool
	trace := &httptrace.ClientTrace{
		GotConn:        func(httptrace.GotConnInfo) { sent.CompareAndSwap(false, !asksFirst) },
		Got100Continue: func() { sent.Store(true) },
	}
	outgoing, err := c.build(httptrace.WithClientTrace(p.ctx, trace), req)
	if err != nil {
		return nil, err
	}
	if asksFirst {
		outgoing.Header.Set("Expect", "100-continue")
	}
	response, err := c.client.Do(outgoing) //nolint:bodyclose // closing p does
	if err != nil {
		return nil, c.unanswered(ctx, req.writes && sent.Load(), err)
	}
	p.body = response.Body
	got := response.Header.Get("Content-Type")
	// A web server that answers every path with a page must not pass for a daemon.
	if response.StatusCode/100 == 2 && strings.HasPrefix(got, contentType) && !strings.HasPrefix(got, "text/html") {
		return p, nil
	}
	return nil, c.failure(req, response)
}

func (c *Catalog) build(ctx context.Context, req request) (*http.Request, error) {
	if req.err != nil {
		return nil, req.err
	}
	outgoing, err := http.NewRequestWithContext(ctx, req.method, c.base+req.path, bytes.NewReader(req.body))
	if err != nil {
		return nil, err
	}
	outgoing.URL.RawQuery = req.query.Encode()
	if req.body != nil {
		outgoing.Header.Set("Content-Type", "application/json")
	}
	if req.ifMatch != "" {
		outgoing.Header.Set("If-Match", req.ifMatch)
	}
	if c.opts.Token != nil {
		token, err := c.opts.Token(ctx)
		if err != nil {
			return nil, err
		}
		outgoing.Header.Set("Authorization", "Bearer "+token)
	}
	return outgoing, nil
}

// failure returns the error that an answer stands for.
func (c *Catalog) failure(req request, response *http.Response) error {
	data, _ := io.ReadAll(io.LimitReader(response.Body, maxProblemBytes)) // what is cut short fails to parse
	problem := new(api.Problem)
	switch {
	case json.Unmarshal(data, problem) == nil && problem.Code != "" && problem.Detail != "":
		return problem
	case bytes.Contains(data, []byte("HTTP request to an HTTPS server")):
		return fmt.Errorf("%s speaks TLS; write https://", c.base)
	case response.StatusCode < http.StatusInternalServerError:
		return fmt.Errorf("%s does not answer as a tabled daemon does (HTTP %d); check --log", c.base, response.StatusCode)
	}
	// A proxy may have passed the request on before it failed.
	kind := log.ErrUnavailable
	if req.writes {
		kind = log.ErrUnknownOutcome
	}
	return fmt.Errorf("%w: %s answered HTTP %d in place of the daemon; check that `tabled serve` runs there", kind, c.base, response.StatusCode)
}

// unanswered explains why an answer did not come, or did not come whole.
func (c *Catalog) unanswered(ctx context.Context, mayHaveWritten bool, err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // its own text has the whole query
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case mayHaveWritten:
		return fmt.Errorf("%w: the daemon at %s did not answer: %w", log.ErrUnknownOutcome, c.base, cmp.Or(ctx.Err(), err))
	case ctx.Err() != nil:
		return ctx.Err()
	case untrusted:
		return fmt.Errorf("%w: %s: %w; check --tls-ca and --tls-server-name", log.ErrDenied, c.base, err)
	case errors.Is(err, http.ErrSchemeMismatch):
		return fmt.Errorf("%s does not speak TLS; write http://", c.base)
	}
	return fmt.Errorf("%w: the daemon at %s: %w; check that `tabled serve` runs there", log.ErrUnavailable, c.base, err)
}
