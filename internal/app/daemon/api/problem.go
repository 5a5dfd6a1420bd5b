package api

import (
	"context"
	"errors"
	"net/http"
	"syscall"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/statestore"
	"github.com/tabled/tabled/table"
)

// ProblemType is the content type of a [Problem].
const ProblemType = "application/problem+json"

// The errors that only the HTTP API has.
var (
	// ErrBadRequest means that a request is malformed.
	ErrBadRequest = errors.New("bad request")
	// ErrUnauthorized means that the token is missing or wrong.
	ErrUnauthorized = errors.New("not let in")
	// ErrReadOnly means that the daemon, or the caller's token, may not write.
	ErrReadOnly = errors.New("read-only")
	// ErrForeign means that a request came from another origin, or by a host
	// name that the daemon does not answer to.
	ErrForeign = errors.New("foreign request")
	// ErrAbsent means that the table does not have the key.
	ErrAbsent = errors.New("no such key")
	// ErrUnreadable stands for a [*table.KeyError].
	ErrUnreadable = errors.New("unreadable row")
	// ErrNotServed means that the daemon was not told to serve the table.
	ErrNotServed = errors.New("table not served")
	// ErrNoRoute means that the API has no such path.
	ErrNoRoute = errors.New("no such route")
	// ErrMethod means that the path does not take the method.
	ErrMethod = errors.New("method not allowed")
	// ErrSlowBody means that a request's body did not arrive in time.
	ErrSlowBody = errors.New("the body came too slowly")
	// ErrBusy means that the daemon is at a limit, and did nothing.
	ErrBusy = errors.New("the daemon is busy")
)

// codeLagged stands for a [*table.LagError], and codeInternal for any error
// that has no code.
const (
	codeLagged   = "lagged"
	codeInternal = "internal"
)

// kinds pairs the codes with their errors. An error may match several, and the
// first counts: above all, an unknown outcome must not pass for its cause.
var kinds = []struct {
	code   string
	err    error
	status int
}{
	{"unknown_outcome", log.ErrUnknownOutcome, http.StatusBadGateway},
	{"bad_request", ErrBadRequest, http.StatusBadRequest},
	{"unauthorized", ErrUnauthorized, http.StatusUnauthorized},
	{"read_only", ErrReadOnly, http.StatusForbidden},
	{"foreign", ErrForeign, http.StatusForbidden},
	{"absent", ErrAbsent, http.StatusNotFound},
	{"no_index", table.ErrNoIndex, http.StatusNotFound},
	{"outside_subset", table.ErrOutsideSubset, http.StatusMisdirectedRequest},
	{"unreadable", ErrUnreadable, http.StatusUnprocessableEntity},
	{"not_served", ErrNotServed, http.StatusNotFound},
	{"no_route", ErrNoRoute, http.StatusNotFound},
	{"method_not_allowed", ErrMethod, http.StatusMethodNotAllowed},
	{"slow_body", ErrSlowBody, http.StatusRequestTimeout},
	{"busy", ErrBusy, http.StatusTooManyRequests},
	{"conflict", table.ErrConflict, http.StatusPreconditionFailed},
	{"partial", table.ErrPartial, http.StatusConflict},
	{"no_keys", table.ErrNoKeys, http.StatusConflict},
	{"mixed_keys", table.ErrMixedKeys, http.StatusConflict},
	{"not_ready", table.ErrNotReady, http.StatusServiceUnavailable},
	{"behind", table.ErrBehind, http.StatusServiceUnavailable},
	{"compacted", table.ErrCompacted, http.StatusGone},
	{"stale", log.ErrStale, http.StatusGone},
	{"too_large", log.ErrTooLarge, http.StatusRequestEntityTooLarge},
	{"refused", log.ErrRefused, http.StatusUnprocessableEntity},
	{"no_table", log.ErrNotFound, http.StatusNotFound},
	{"no_scope", statestore.ErrNoScope, http.StatusNotFound},
	{"exists", log.ErrExists, http.StatusConflict},
	{"denied", log.ErrDenied, http.StatusBadGateway},
	{"unavailable", log.ErrUnavailable, http.StatusServiceUnavailable},
	{"locked", log.ErrLocked, http.StatusServiceUnavailable},
	{"closed", log.ErrClosed, http.StatusServiceUnavailable},
	{"disk_full", syscall.ENOSPC, http.StatusInsufficientStorage},
	{"corrupt", log.ErrCorrupt, http.StatusInternalServerError},
	{"format", log.ErrFormat, http.StatusInternalServerError},
	{"unsupported", errors.ErrUnsupported, http.StatusNotImplemented},
	{"timeout", context.DeadlineExceeded, http.StatusGatewayTimeout},
}

// Problem is an error as RFC 9457 writes it. As a Go error it has the text of
// the error that it was made from, and matches the same sentinel.
type Problem struct { //nolint:errname // the RFC's name, which OpenAPI's schema takes
	Title  string `json:"title"`
	Status int    `json:"status"`
	Code   string `json:"code" doc:"The kind of error, for programs."`
	Detail string `json:"detail" doc:"The cause and the cure, for people."`

	Position log.Position `json:"position,omitzero" required:"false" doc:"Where a lagged watch resumes, or what a failed write of records did store."`
	Stored   int64        `json:"stored,omitempty" doc:"How many records a failed write of records surely stored."`
	Record   *int         `json:"record,omitempty" doc:"The index of a record that was refused. Those before it are stored, and none after."`

	Partition *int `json:"partition,omitempty" doc:"The partition of a key that is outside the daemon's subset, if the daemon can tell."`
}

// ProblemOf returns the problem that stands for an error.
func ProblemOf(err error) *Problem {
	if p, ok := errors.AsType[*Problem](err); ok {
		wrapped := *p
		wrapped.Detail = err.Error()
		return &wrapped
	}
	p := &Problem{Status: http.StatusInternalServerError, Code: codeInternal, Detail: err.Error()}
	if errors.Is(err, syscall.EDQUOT) { // to a client, a full quota is a full disk
		err = errors.Join(err, syscall.ENOSPC)
	}
	for _, kind := range kinds {
		if errors.Is(err, kind.err) {
			p.Status, p.Code = kind.status, kind.code
			break
		}
	}
	if lag, ok := errors.AsType[*table.LagError](err); ok {
		p.Status, p.Code, p.Position = http.StatusServiceUnavailable, codeLagged, lag.Resume
	}
	if outside, ok := errors.AsType[*table.SubsetError](err); ok && outside.Partition >= 0 {
		p.Partition = &outside.Partition
	}
	p.Title = http.StatusText(p.Status)
	return p
}

func (p *Problem) Error() string { return p.Detail }

// Unwrap returns the error of the problem's code, or nil if it has none.
func (p *Problem) Unwrap() error {
	if p.Code == codeLagged {
		return &table.LagError{Resume: p.Position}
	}
	for _, kind := range kinds {
		if kind.code == p.Code {
			return kind.err
		}
	}
	return nil
}
