package promise

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// longJump carries a clock past every deadline, or before them all.
const longJump = 2 * longTTL

// clock is a view's or a sweeper's clock. It shows the true time until it is made to jump.
type clock struct {
	mu    sync.Mutex
	skews []time.Duration // all that it has had
	held  bool
}

func newClock() *clock { return &clock{skews: []time.Duration{0}} }

func (c *clock) now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Now().Add(c.skews[len(c.skews)-1])
}

// jump reports whether the clock moved.
func (c *clock) jump(skew time.Duration) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held || skew == c.skews[len(c.skews)-1] {
		return false
	}
	c.skews = append(c.skews, skew)
	return true
}

// hold keeps the clock true until it is released.
func (c *clock) hold() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.skews, c.held = append(c.skews, 0), true
}

func (c *clock) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held = false
}

// begin is called before a read, and what it returns after it.
func (c *clock) begin() (end func() Times) {
	c.mu.Lock()
	defer c.mu.Unlock()
	began, first := time.Now(), len(c.skews)-1
	return func() Times {
		c.mu.Lock()
		defer c.mu.Unlock()
		now, skews := time.Now(), c.skews[first:]
		return Times{Earliest: began.Add(slices.Min(skews)).UnixMilli(), Latest: now.Add(slices.Max(skews)).UnixMilli(), True: now.UnixMilli()}
	}
}

// jumpClocks moves clocks both ways until the run is ending, and leaves them true.
func (r *Run) jumpClocks(choice *rand.Rand, clocks []*clock) bool {
	for sleep(r.ending, r.upTo(choice, 20)) {
		short := r.upTo(choice, 40)
		skews := []time.Duration{0, 0, 0, short, -short, longJump, -longJump}
		if clocks[choice.IntN(len(clocks))].jump(skews[choice.IntN(len(skews))]) {
			r.record(func() { r.counts.Jumps++ })
		}
	}
	for _, c := range clocks {
		c.jump(0)
	}
	return true
}
