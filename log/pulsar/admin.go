package pulsar

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tabled/tabled/log"
)

const (
	// maxAdminCalls is how many partitions are asked about at once.
	maxAdminCalls = 4
	// maxAdminReads is how many GET requests all the logs of a client have under way.
	maxAdminReads = 16
	maxAdminIdle  = 25 * time.Second
	maxReplyBytes = 64 * mib
)

// adminClient calls the admin API.
type adminClient struct {
	base        string
	timeout     time.Duration
	credentials *credentials
	transport   *http.Transport
	reads       chan struct{} // has an element for each GET request under way
	answers     atomic.Int64
}

func newAdminClient(cfg Config, credentials *credentials) *adminClient {
	return &adminClient{
		base: cfg.AdminURL, timeout: cfg.Timeout, credentials: credentials, reads: make(chan struct{}, maxAdminReads),
		transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, TLSClientConfig: cfg.TLS.Clone(), TLSHandshakeTimeout: cfg.Timeout,
			MaxIdleConnsPerHost: maxAdminReads, IdleConnTimeout: maxAdminIdle,
		},
	}
}

func (a *adminClient) close() { a.transport.CloseIdleConnections() }

// getJSON reads a resource of a topic or a partition, such as "internalStats".
// An empty reply leaves out as it is.
func (a *adminClient) getJSON(ctx context.Context, fullTopic, resource string, out any) error {
	return a.do(ctx, http.MethodGet, fullTopic, resource, nil, out)
}

// do makes one request about a topic. body is JSON, or nil.
func (a *adminClient) do(ctx context.Context, method, fullTopic, resource string, body []byte, out any) error {
	name, _, _ := strings.Cut(resource, "?")
	return a.request(ctx, method, adminPath(fullTopic)+"/"+resource, fmt.Sprintf("%s %s of topic %q", method, name, fullTopic), body, out)
}

// waitToRead waits for a GET request's turn, for as long as the API answers those before it.
// If many tables asked at once, the broker would answer none in time.
func (a *adminClient) waitToRead(ctx context.Context) error {
	for {
		answers := a.answers.Load()
		select {
		case a.reads <- struct{}{}:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(a.timeout):
			if a.answers.Load() == answers {
				return context.DeadlineExceeded
			}
		}
	}
}

// request gives up after the timeout, unless it makes a change and ctx has a
// deadline of its own. action is for errors.
func (a *adminClient) request(ctx context.Context, method, path, action string, body []byte, out any) error {
	if method == http.MethodGet {
		if err := a.waitToRead(ctx); err != nil {
			return transportError(a.peer(), err)
		}
		defer func() { <-a.reads }()
	}
	if _, set := ctx.Deadline(); !set || method == http.MethodGet {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, a.timeout)
		defer cancel()
	}
	req, err := http.NewRequestWithContext(ctx, method, a.base+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	if method == http.MethodPut && strings.HasSuffix(path, "/partitions") {
		req.Header.Set("Content-Type", "application/vnd.partitioned-topic-metadata+json") // which takes properties too
	}
	req.Header.Set("Accept", "application/json")
	res, err := (&http.Client{Transport: a, CheckRedirect: checkRedirect}).Do(req)
	if err != nil {
		return transportError(a.peer(), err)
	}
	defer res.Body.Close()
	a.answers.Add(1)
	reply, err := io.ReadAll(io.LimitReader(res.Body, maxReplyBytes))
	if err != nil {
		return transportError(a.peer(), err)
	}
	if res.StatusCode >= http.StatusMultipleChoices {
		return &statusError{res.StatusCode, a.refusal(res.StatusCode, reply, action)}
	}
	if out != nil && len(reply) > 0 && json.Unmarshal(reply, out) != nil {
		return fmt.Errorf("%s gave a reply that is not Pulsar's when asked to %s; check the admin URL", a.peer(), action)
	}
	return nil
}

// RoundTrip adds the token to each hop, since a broker redirects a request to
// the topic's owner, and an http.Client would drop the header on the way.
func (a *adminClient) RoundTrip(req *http.Request) (*http.Response, error) {
	token, err := a.credentials.token(req.Context())
	if err != nil {
		return nil, err
	}
	if token != "" {
		req = req.Clone(req.Context())
		req.Header.Set("Authorization", "Bearer "+token)
	}
	return a.transport.RoundTrip(req)
}

func checkRedirect(req *http.Request, via []*http.Request) error {
	if via[len(via)-1].URL.Scheme == "https" && req.URL.Scheme != "https" {
		return fmt.Errorf("%w: %s redirects to an address without TLS, which would expose the credentials; correct the address that it advertises", log.ErrDenied, via[0].URL.Host)
	}
	if len(via) >= 10 {
		return errors.New("too many redirects")
	}
	return nil
}

func (a *adminClient) peer() string { return "the Pulsar admin API at " + a.base }

func (a *adminClient) refusal(status int, reply []byte, request string) error {
	var body struct{ Reason string }
	_ = json.Unmarshal(reply, &body)
	// A failure of the broker's comes with a stack trace.
	reason, _, _ := strings.Cut(strings.Join(strings.Fields(a.credentials.redact(body.Reason)), " "), "Stacktrace:")
	switch {
	case status == http.StatusUnauthorized && reason == "":
		// The authentication filter answers before the API, and gives no reason.
		return a.credentials.errRejected(a.peer())
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fmt.Errorf("%w: this role lacks the permission to %s; use a role that administers the tenant", log.ErrDenied, request)
	case status == http.StatusNotFound && reason == "":
		return fmt.Errorf("%s does not know how to %s; check the admin URL", a.peer(), request)
	case status == http.StatusNotFound:
		return fmt.Errorf("%w: cannot %s (%.200q); check the name, the tenant and the namespace", log.ErrNotFound, request, reason)
	case isPassing(status):
		return fmt.Errorf("%w: cannot %s at present (status %d, %.200q)", log.ErrUnavailable, request, status, reason)
	}
	return fmt.Errorf("%s refused to %s (status %d, %.200q)", a.peer(), request, status, reason)
}

func isPassing(status int) bool {
	return status >= http.StatusInternalServerError || status == http.StatusTooManyRequests
}

// statusError is a refusal by the admin API, as opposed to a failure to reach it.
type statusError struct {
	status int
	error
}

func (e *statusError) Unwrap() error { return e.error }

// statusOf returns the HTTP status behind err, or 0.
func statusOf(err error) int {
	if refusal, ok := errors.AsType[*statusError](err); ok {
		return refusal.status
	}
	return 0
}
