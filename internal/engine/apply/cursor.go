package apply

import (
	"time"

	"github.com/tabled/tabled/log"
)

// Goal is the log's end at one time.
type Goal struct {
	End  log.Position
	AsOf time.Time
}

// reachedBy reports whether a reader holds all of a partition up to the goal.
// A log that was truncated since no longer has that end, and only time tells.
func (g Goal) reachedBy(partition int, c *cursor) bool {
	return c.exact && (c.next.Compare(g.End.Offset(partition)) >= 0 || c.asOf.After(g.AsOf))
}

// cursor is where a reader stands in one partition.
type cursor struct {
	next       log.Offset
	checkpoint string
	begun      bool // a batch has come
	exact      bool // false until the log has said otherwise
	asOf       time.Time
}

func (c *cursor) advance(b *log.Batch) {
	c.next, c.checkpoint, c.begun, c.exact = b.Next, b.Checkpoint, true, b.Exact
	if b.Exact && b.AsOf.After(c.asOf) {
		c.asOf = b.AsOf
	}
}
