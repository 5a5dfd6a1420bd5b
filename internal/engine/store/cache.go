package store

import (
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

// Cache is the memory that the generations of one store, or of several, keep rows in.
// It holds none while no generation is open.
type Cache struct {
	bytes int
	// hotRoom is what is left for hot rows, and directRoom for direct readers.
	hotRoom, directRoom atomic.Int64

	mu     sync.Mutex
	users  int
	blocks *pebble.Cache
}

// NewCache returns a cache of a size in bytes.
func NewCache(bytes int) *Cache {
	c := &Cache{bytes: bytes}
	c.hotRoom.Store(int64(bytes / hotShare))
	c.directRoom.Store(int64(bytes / directShare))
	return c
}

func (c *Cache) acquire() *pebble.Cache {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.users++; c.users == 1 {
		// Memtables are charged to the cache.
		c.blocks = pebble.NewCache(int64(c.bytes-c.bytes/hotShare) + 2*memTableBytes)
	}
	return c.blocks
}

func (c *Cache) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.users--; c.users == 0 {
		c.blocks.Unref()
	}
}

// lendToDirect takes memory from Pebble's blocks until giveBack is called, or returns
// nil if direct readers have their share already.
func (c *Cache) lendToDirect(blocks *pebble.Cache, size int) (giveBack func()) {
	if c.directRoom.Add(-int64(size)) < 0 {
		c.directRoom.Add(int64(size))
		return nil
	}
	release := blocks.Reserve(size)
	return sync.OnceFunc(func() {
		release()
		c.directRoom.Add(int64(size))
	})
}
