package extsort

import (
	"bytes"
	"encoding/binary"
	"slices"
)

const (
	pairHeader = 8 // the lengths of the key and the value
	entryBytes = 16

	prefetchPairs = 32
	prefetchBytes = 2 << 10
	cacheLine     = 64
)

// Chunk collects pairs for a [Sorter].
type Chunk struct {
	sorter  *Sorter
	data    []byte
	index   []entry
	scratch []entry
	// shared is what all keys start with. The prefixes of the first outdated entries
	// are from when it was longer.
	shared   []byte
	outdated int
	touched  byte // keeps the compiler from dropping prefetch's loads
	err      error
}

// entry stands for a pair while it is sorted.
type entry struct {
	prefix uint64
	at     int // of the pair in the chunk's data
}

// Add copies a pair into the chunk.
func (c *Chunk) Add(key, value []byte) {
	if size := pairHeader + len(key) + len(value); cap(c.data)-len(c.data) < size {
		// Small tables stay small, and large ones copy little on the way up.
		c.data = slices.Grow(c.data, size+max(min(7*len(c.data), c.sorter.chunkBytes-len(c.data)), minChunkBytes))
	}
	if len(c.index) == 0 {
		c.shared, c.outdated = append(c.shared[:0], key...), 0
	} else if n := CommonPrefix(c.shared, key); n < len(c.shared) {
		c.shared, c.outdated = c.shared[:n], len(c.index)
	}
	// The prefix is taken now, while the processor's cache has the key.
	c.index = append(c.index, entry{prefixOf(key[len(c.shared):]), len(c.data)})
	c.data = appendPair(c.data, key, value)
}

// Full reports that the chunk should be returned before more is added.
func (c *Chunk) Full() bool {
	return len(c.data)+entryBytes*len(c.index) >= c.sorter.chunkBytes
}

func (c *Chunk) sort() {
	c.scratch = slices.Grow(c.scratch[:0], len(c.index))[:len(c.index)]
	setPrefixes(c.data, c.index[:c.outdated], len(c.shared))
	sortByPrefix(c.data, c.index, c.scratch, len(c.shared))
}

// drain emits the sorted pairs, one for each key, and empties the chunk.
func (c *Chunk) drain(emit func(key, value []byte)) {
	var spare [2][]byte
	for i, warm := 0, 0; i < len(c.index); {
		if i >= warm {
			warm = min(i+prefetchPairs, len(c.index))
			c.prefetch(c.index[i:warm])
		}
		first := c.index[i]
		key, value, _ := cutPair(c.data[first.at:])
		for i++; i < len(c.index) && c.index[i].prefix == first.prefix; i++ {
			nextKey, next, _ := cutPair(c.data[c.index[i].at:])
			if !bytes.Equal(key, nextKey) {
				break
			}
			value = c.sorter.opts.Combine(spare[0][:0], value, next)
			spare[0], spare[1] = spare[1], value
		}
		emit(key, value)
	}
	c.data, c.index = c.data[:0], c.index[:0]
}

// prefetch touches pairs that are about to be copied. They lie all over the
// chunk, and these loads miss the cache together instead of one by one.
func (c *Chunk) prefetch(entries []entry) {
	data, touched := c.data, c.touched
	for _, e := range entries {
		touched += data[e.at] + data[min(e.at+cacheLine, len(data)-1)] + data[min(e.at+2*cacheLine, len(data)-1)]
	}
	c.touched = touched
}

func appendPair(dst, key, value []byte) []byte {
	dst = binary.LittleEndian.AppendUint64(dst, uint64(len(key))|uint64(len(value))<<32)
	return append(append(dst, key...), value...)
}

func cutPair(data []byte) (key, value, rest []byte) {
	lengths := binary.LittleEndian.Uint64(data)
	keyEnd := pairHeader + int(uint32(lengths))
	end := keyEnd + int(lengths>>32)
	return data[pairHeader:keyEnd], data[keyEnd:end], data[end:]
}

func keyAt(data []byte, at int) []byte {
	n := int(binary.LittleEndian.Uint32(data[at:]))
	return data[at+pairHeader : at+pairHeader+n]
}
