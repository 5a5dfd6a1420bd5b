package backend

import (
	"context"
	"time"
)

// yieldAfter is how long a command may print while others wait for its tables.
// From then on it may be waiting for its reader, who may be one of them.
const yieldAfter = 200 * time.Millisecond

// Session is a command's connections to its tables, one after another: a daemon may
// take a directory or leave it while the command runs.
type Session struct {
	// Connection is the last one, or nil before the first.
	*Connection
	// Dial makes the next.
	Dial func(context.Context) (*Connection, error)

	open  bool
	yield *time.Timer // from the connection's first output
}

// Reconnect closes the tables, and opens them where they are now.
func (s *Session) Reconnect(ctx context.Context) error {
	if err := s.Close(); err != nil {
		return err
	}
	connection, err := s.Dial(ctx)
	if err == nil {
		s.Connection, s.open = connection, true
	}
	return err
}

// Printing is called before each write to standard output.
func (s *Session) Printing() {
	if s.yield == nil && s.open {
		s.yield = time.AfterFunc(yieldAfter, s.Yield)
	}
}

// Close closes the connection, if that is open.
func (s *Session) Close() error {
	if s.yield != nil {
		s.yield.Stop()
	}
	if s.yield = nil; !s.open {
		return nil
	}
	s.open = false
	return s.Connection.Close()
}
