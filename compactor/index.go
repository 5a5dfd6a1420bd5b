package compactor

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
)

const (
	chunkBits   = 18
	chunkBytes  = 1 << chunkBits
	entryHeader = 12 // the offset, and the length of the key that follows
	slotBytes   = 8
)

// index maps keys to their latest offsets. It holds whole keys, so equal hashes
// cost only time. Unlike a Go map it knows its size, and has no pointer a key.
type index struct {
	seed   maphash.Seed
	slots  []slot // open addressing; a power of two, at most 3/4 full
	keys   int
	chunks [][]byte
	bytes  int // of the entries in chunks
}

type slot struct {
	hash  uint32 // zero in a free slot
	entry uint32 // the chunk, and in the low chunkBits the place in it
}

func newIndex() *index { return &index{seed: maphash.MakeSeed(), slots: make([]slot, 16)} }

// size counts the slots thrice, for the moment at which they double.
func (x *index) size() int { return x.bytes + 3*slotBytes*len(x.slots) }

func (x *index) hash(key []byte) uint32 { return max(1, uint32(maphash.Bytes(x.seed, key))) }

// find returns the slot and the entry of key, or a free slot and nil.
func (x *index) find(key []byte, hash uint32) (*slot, []byte) {
	for i := hash; ; i++ {
		s := &x.slots[i&uint32(len(x.slots)-1)]
		if s.hash == 0 {
			return s, nil
		}
		if s.hash == hash {
			entry := x.chunks[s.entry>>chunkBits][s.entry%chunkBytes:]
			if bytes.Equal(key, entry[entryHeader:][:binary.LittleEndian.Uint32(entry[8:])]) {
				return s, entry
			}
		}
	}
}

// latest returns the offset last set for key, or -1.
func (x *index) latest(key []byte) int64 {
	if _, entry := x.find(key, x.hash(key)); entry != nil {
		return int64(binary.LittleEndian.Uint64(entry))
	}
	return -1
}

// set returns the offset that key had before, or -1.
func (x *index) set(key []byte, offset int64) int64 {
	hash := x.hash(key)
	s, entry := x.find(key, hash)
	if entry != nil {
		previous := int64(binary.LittleEndian.Uint64(entry))
		binary.LittleEndian.PutUint64(entry, uint64(offset))
		return previous
	}
	size, last := entryHeader+len(key), len(x.chunks)-1
	if last < 0 || len(x.chunks[last])+size > chunkBytes {
		x.chunks = append(x.chunks, make([]byte, 0, max(size, chunkBytes)))
		last++
	}
	chunk := x.chunks[last]
	*s = slot{hash, uint32(last)<<chunkBits | uint32(len(chunk))}
	chunk = binary.LittleEndian.AppendUint64(chunk, uint64(offset))
	chunk = binary.LittleEndian.AppendUint32(chunk, uint32(len(key)))
	x.chunks[last] = append(chunk, key...)
	x.bytes += size
	if x.keys++; x.keys > len(x.slots)/4*3 {
		x.grow()
	}
	return -1
}

func (x *index) grow() {
	old := x.slots
	x.slots = make([]slot, 2*len(old))
	mask := uint32(len(x.slots) - 1)
	for _, s := range old {
		if s.hash == 0 {
			continue
		}
		i := s.hash & mask
		for x.slots[i].hash != 0 {
			i = (i + 1) & mask
		}
		x.slots[i] = s
	}
}
