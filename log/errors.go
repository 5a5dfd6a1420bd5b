package log

import "errors"

// Backends wrap these errors with the cause and the cure. Test for them with
// [errors.Is].
var (
	// ErrClosed means that the log, or a view of it, was closed.
	ErrClosed = errors.New("closed")
	// ErrNotFound means that the log does not exist.
	ErrNotFound = errors.New("no such table")
	// ErrExists means that a log could not be created because it exists.
	ErrExists = errors.New("table exists")
	// ErrUnavailable means that the log is out of reach. A retry may succeed.
	ErrUnavailable = errors.New("log unavailable")
	// ErrDenied means that credentials, a certificate or a permission failed.
	ErrDenied = errors.New("access denied")
	// ErrLocked means that another process owns a directory.
	ErrLocked = errors.New("directory in use")
	// ErrStale means that a position cannot be continued from: a tombstone
	// after it may be gone, or the log was truncated or is another log. Start
	// again from the beginning.
	ErrStale = errors.New("position is stale")
	// ErrRefused means that the log does not take a write as it is. Nothing
	// was stored, and a retry would fail too.
	ErrRefused = errors.New("write refused")
	// ErrTooLarge means that a write is past a size limit. It is a kind of
	// [ErrRefused].
	ErrTooLarge error = tooLargeError{}
	// ErrUnknownOutcome means that a write may or may not have been stored.
	ErrUnknownOutcome = errors.New("the write may or may not have been stored")
	// ErrCorrupt means that stored data is damaged.
	ErrCorrupt = errors.New("damaged data")
	// ErrFormat means that data is in a format that this version cannot read,
	// such as that of a newer version. The data is left untouched.
	ErrFormat = errors.New("unsupported format")
)

type tooLargeError struct{}

func (tooLargeError) Error() string { return "write too large" }
func (tooLargeError) Unwrap() error { return ErrRefused }
