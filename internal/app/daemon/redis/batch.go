package redis

import (
	"bytes"
	"errors"

	"github.com/tabled/tabled/log"
)

// addToBatch holds a write back until a command comes that cannot share its patch, or the input ends.
func (c *conn) addToBatch(k call) {
	if len(c.batch) > 0 {
		first := c.batch[0].args[0]
		if prefix := first[:bytes.IndexByte(first, ':')+1]; len(prefix) == 0 || !bytes.HasPrefix(k.args[0], prefix) || len(c.batch) == maxBatched {
			c.finishBatch()
		}
	}
	c.batch = append(c.batch, k)
}

func (c *conn) finishBatch() {
	if len(c.batch) > 0 {
		c.writeBatch(c.batch, false)
		clear(c.batch)
		c.batch = c.batch[:0]
	}
}

// writeBatch stores writes together, or else each half, so that one's refusal is not the
// others'. It reports whether the table has turned out to refuse even one key's exact DEL.
func (c *conn) writeBatch(calls []call, countsFromView bool) bool {
	err := c.commit(write{calls: calls, countsFromView: countsFromView})
	if len(calls) > 1 && err != nil && !errors.Is(err, log.ErrUnknownOutcome) && !isOutage(err) {
		half := len(calls) / 2
		countsFromView = c.writeBatch(calls[:half], countsFromView)
		if len(c.out.buf) >= flushBytes {
			c.flush()
		}
		return c.writeBatch(calls[half:], countsFromView)
	}
	// The log takes no conditions, or the keys span partitions.
	if k := calls[0]; k.keys == allAreKeys && !countsFromView && errors.Is(err, log.ErrRefused) && !errors.Is(err, log.ErrUnknownOutcome) {
		err = c.commit(write{calls: calls, countsFromView: true})
		countsFromView = err == nil && len(k.args) == 1
	}
	if err != nil {
		for range calls {
			c.out.failure(err)
		}
	}
	return countsFromView
}

// isOutage reports whether an error is the table's, and so would be any write's.
func isOutage(err error) bool {
	for _, c := range codes {
		if errors.Is(err, c.err) {
			return true
		}
	}
	return false
}
