package redis

import (
	"context"
	"errors"
	"fmt"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// replyError is an error in a command itself, with its code in front. Unlike a failure of
// the table, it leaves the other commands of a transaction to go on.
type replyError string

func (e replyError) Error() string { return string(e) }

const (
	errSyntax     replyError = "ERR syntax error"
	errNotInteger replyError = "ERR value is not an integer or out of range"
	errOverflow   replyError = "ERR increment or decrement would overflow"
	errNotHash    replyError = "WRONGTYPE the row's value is not a JSON object, so it is no hash; read it with GET"
	errNoAuth     replyError = "NOAUTH Authentication required. Give a token as the password."
	errWrongToken replyError = "WRONGPASS the password is not one of the daemon's tokens"
)

var errLongReply = errors.New("the reply would pass the limit on its size; ask for less at a time")

func errorf(format string, args ...any) error { return replyError(fmt.Sprintf(format, args...)) }

func errArity(name string) error {
	return errorf("ERR wrong number of arguments for '%s' command", name)
}

func errNotAtomic(why string) error {
	return fmt.Errorf("%w: %s, so this would not be atomic, and nothing was stored", log.ErrRefused, why)
}

// codes are in order of precedence. Clients retry after some, so an unknown
// outcome must not pass for its cause.
var codes = []struct {
	err  error
	code string
}{
	{log.ErrUnknownOutcome, "UNCERTAIN"},
	{table.ErrNotReady, "LOADING"},
	{table.ErrBehind, "STALE"},
	{log.ErrUnavailable, "UNAVAILABLE"},
	{log.ErrClosed, "UNAVAILABLE"},
	{context.DeadlineExceeded, "UNAVAILABLE"},
}

func errorText(err error) string {
	if own, ok := errors.AsType[replyError](err); ok {
		return string(own)
	}
	for _, c := range codes {
		if errors.Is(err, c.err) {
			return c.code + " " + err.Error()
		}
	}
	if errors.As(err, new(*table.KeyError)) {
		return "UNREADABLE " + err.Error()
	}
	return "ERR " + err.Error()
}
