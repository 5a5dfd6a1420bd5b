package fleet

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/log"
)

// A holder that has nothing to send sends a line's end at each heartbeat, so that a
// caller can soon tell one that waits from one that is paused or cut off.
const (
	heartbeat    = 500 * time.Millisecond
	silenceLimit = 3 * time.Second
)

const (
	framesType      = "application/vnd.tabled.frames"
	maxProblemBytes = 1 << 20
)

var errSilent = errors.New("it was silent for too long")

// unreachableError means that a host gave no answer of a daemon's, or only part of one.
type unreachableError struct {
	cause error
	sent  bool // the host may have got the request
}

func (e *unreachableError) Error() string { return e.cause.Error() }
func (e *unreachableError) Unwrap() error { return log.ErrUnavailable }

func newClient(config *tls.Config) *http.Client {
	return &http.Client{
		Transport: &http.Transport{
			DialContext: (&net.Dialer{Timeout: silenceLimit}).DialContext, TLSClientConfig: config, TLSHandshakeTimeout: silenceLimit,
			// A connection that was dialled and never used holds up its host's stop.
			MaxIdleConnsPerHost: 256, IdleConnTimeout: 2 * pollInterval, DisableCompression: true,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// call yields a host's answer. An error is the last item.
func (f *Fleet) call(ctx context.Context, h *host, req request) iter.Seq2[*frame, error] {
	return func(yield func(*frame, error) bool) {
		going := true
		emit := func(fr *frame) bool { going = going && yield(fr, nil); return going }
		var err error
		if h.self {
			err = f.answer(ctx, req, emit)
		} else if err = f.callPeer(ctx, h, req, emit); ctx.Err() == nil {
			h.down.Store(errors.As(err, new(*unreachableError)))
		}
		if err != nil && going {
			yield(nil, err)
		}
	}
}

func (f *Fleet) callPeer(ctx context.Context, h *host, req request, emit func(*frame) bool) error {
	body, err := f.post(ctx, h, req, silenceLimit)
	if err != nil {
		return err
	}
	defer body.Close()
	for lines := json.NewDecoder(body); ; {
		fr := new(frame)
		if err := lines.Decode(fr); err != nil {
			return &unreachableError{fmt.Errorf("its answer broke off: %w", err), true}
		}
		if fr.Last {
			_, _ = io.Copy(io.Discard, body) // so that the connection serves again
		}
		if fr.Error != nil {
			return fr.Error
		} else if !emit(fr) || fr.Last {
			return nil
		}
	}
}

// post sends a request, and returns the body of a success.
func (f *Fleet) post(ctx context.Context, h *host, req request, limit time.Duration) (io.ReadCloser, error) {
	text, err := json.Marshal(req)
	if err != nil {
		return nil, err
	}
	var sent atomic.Bool
	if req.Op == opPatch {
		ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { sent.Store(true) }})
	}
	ctx, cancel := context.WithCancelCause(ctx)
	body := &answerBody{limit: limit, cancel: cancel, timer: time.AfterFunc(limit, func() { cancel(errSilent) })}
	defer body.timer.Stop()
	path := api.PeerCallPath
	if req.Op == opWatch {
		path = api.PeerWatchPath
	}
	outgoing, err := http.NewRequestWithContext(ctx, http.MethodPost, h.url+path, bytes.NewReader(text))
	if err != nil {
		cancel(nil)
		return nil, err
	}
	if f.cfg.Token != "" {
		outgoing.Header.Set("Authorization", "Bearer "+f.cfg.Token)
	}
	if req.Op != opPatch {
		outgoing.Header["Idempotency-Key"] = nil // net/http may send it again if an idle connection had closed
	}
	response, err := f.client.Do(outgoing) //nolint:bodyclose // closing body does
	if err != nil {
		cancel(nil)
		if wrapped, ok := errors.AsType[*url.Error](err); ok {
			err = wrapped.Err
		}
		return nil, &unreachableError{err, sent.Load()}
	}
	body.body = response.Body
	if response.StatusCode == http.StatusOK && response.Header.Get("Content-Type") == framesType {
		return body, nil
	}
	defer body.Close()
	return nil, refusalOf(response.StatusCode, body)
}

func refusalOf(status int, body io.Reader) error {
	problem := new(api.Problem)
	if json.NewDecoder(io.LimitReader(body, maxProblemBytes)).Decode(problem) != nil || problem.Code == "" {
		return &unreachableError{fmt.Errorf("something else answered there, with HTTP %d", status), true}
	}
	// These are faults of the fleet's own settings, which must not pass for the caller's.
	for _, kind := range []error{api.ErrUnauthorized, api.ErrForeign, api.ErrNoRoute} {
		if errors.Is(problem, kind) {
			return &unreachableError{fmt.Errorf("it does not take this host as a peer; check its --fleet, --advertise and --peer-token-file: %s", problem.Detail), false}
		}
	}
	return problem
}

// answerBody ends a request whose host is silent. Its clock runs only while it is read.
type answerBody struct {
	body   io.ReadCloser
	limit  time.Duration
	timer  *time.Timer
	cancel context.CancelCauseFunc
}

func (b *answerBody) Read(data []byte) (int, error) {
	b.timer.Reset(b.limit)
	defer b.timer.Stop()
	return b.body.Read(data)
}

func (b *answerBody) Close() error {
	defer b.cancel(nil)
	return b.body.Close()
}

// ServePeer answers the request in a peer's body. It returns an error only if it has written nothing.
func (f *Fleet) ServePeer(ctx context.Context, body []byte, w http.ResponseWriter) error {
	var req request
	if err := json.Unmarshal(body, &req); err != nil {
		return fmt.Errorf("%w: this is no request of a peer: %w", api.ErrBadRequest, err)
	}
	out := &frameWriter{w: w}
	if req.Op == opSnapshot {
		return f.serveSnapshot(ctx, req, out)
	}
	out.mu.Lock()
	out.beat = time.AfterFunc(heartbeat, out.keepAlive)
	out.mu.Unlock()
	err := f.answer(ctx, req, out.send)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx) // which tells that the daemon is stopping
	}
	return out.finish(err)
}

// frameWriter writes an answer, and its heartbeats.
type frameWriter struct {
	mu          sync.Mutex
	w           http.ResponseWriter
	beat        *time.Timer
	begun, done bool
}

// Write is for one who has the lock, or has started no heartbeat.
func (o *frameWriter) Write(data []byte) (int, error) {
	if !o.begun {
		o.begun = true
		o.w.Header().Set("Content-Type", framesType)
	}
	return o.w.Write(data)
}

func (o *frameWriter) send(fr *frame) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	err := json.NewEncoder(o).Encode(fr)
	if err == nil && !fr.More && !fr.Last {
		err = http.NewResponseController(o.w).Flush()
	}
	return err == nil
}

func (o *frameWriter) keepAlive() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.done {
		return
	}
	if _, err := o.Write([]byte("\n")); cmp.Or(err, http.NewResponseController(o.w).Flush()) == nil {
		o.beat.Reset(heartbeat)
	}
}

func (o *frameWriter) finish(err error) error {
	o.mu.Lock()
	o.done = true
	o.beat.Stop()
	o.mu.Unlock()
	if err == nil || !o.begun {
		return err
	}
	o.send(&frame{Error: api.ProblemOf(err), Last: true})
	return nil
}
