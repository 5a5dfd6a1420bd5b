package extsort

import (
	"bytes"
	"encoding/binary"
	"slices"
)

const (
	// prefixBytes of a key go into a prefix. Its last byte is the key's length,
	// capped at one more, which tells "a" from "a\x00".
	prefixBytes = 7
	// Below this many entries, counting costs more than comparing.
	radixThreshold = 48
)

// sortEntries sorts entries whose keys agree in their first depth bytes. It
// leaves equal keys with equal prefixes.
//
// Each round skips what all the keys share, sorts by the next few bytes without
// touching the keys again, and repeats for the groups that still tie. No shape
// of key makes that much slower than another.
func sortEntries(data []byte, entries, scratch []entry, depth int) {
	if len(entries) < radixThreshold {
		slices.SortFunc(entries, func(a, b entry) int {
			return bytes.Compare(keyAt(data, a.at)[depth:], keyAt(data, b.at)[depth:])
		})
		return
	}
	shared := keyAt(data, entries[0].at)[depth:]
	for i := len(entries) - 1; i > 0 && len(shared) > 0; i-- {
		shared = shared[:CommonPrefix(shared, keyAt(data, entries[i].at)[depth:])]
	}
	depth += len(shared)
	setPrefixes(data, entries, depth)
	sortByPrefix(data, entries, scratch, depth)
}

func setPrefixes(data []byte, entries []entry, depth int) {
	for i := range entries {
		entries[i].prefix = prefixOf(keyAt(data, entries[i].at)[depth:])
	}
}

// sortByPrefix is sortEntries for one or more entries that have their prefixes at that depth.
func sortByPrefix(data []byte, entries, scratch []entry, depth int) {
	var counts [8][256]uint32
	for _, e := range entries {
		for digit := range counts {
			counts[digit][byte(e.prefix>>(8*digit))]++
		}
	}
	radixSort(entries, scratch[:len(entries)], &counts)

	for len(entries) > 0 {
		n := 1
		for n < len(entries) && entries[n].prefix == entries[0].prefix {
			n++
		}
		if n > 1 && byte(entries[0].prefix) > prefixBytes {
			sortEntries(data, entries[:n], scratch, depth+prefixBytes)
		}
		entries = entries[n:]
	}
}

// radixSort orders entries by prefix, given how often each digit occurs.
func radixSort(entries, scratch []entry, counts *[8][256]uint32) {
	from, to := entries, scratch
	for digit := range counts {
		next, shift := &counts[digit], 8*digit
		if int(next[byte(from[0].prefix>>shift)]) == len(from) {
			continue
		}
		var sum uint32
		for b, n := range next {
			next[b], sum = sum, sum+n
		}
		for _, e := range from {
			b := byte(e.prefix >> shift)
			to[next[b]] = e
			next[b]++
		}
		from, to = to, from
	}
	if &from[0] != &entries[0] {
		copy(entries, from)
	}
}

// prefixOf returns a number that orders keys as far as their first bytes do.
func prefixOf(key []byte) uint64 {
	if len(key) > prefixBytes {
		return binary.BigEndian.Uint64(key)&^0xff | (prefixBytes + 1)
	}
	prefix := uint64(len(key))
	for i, b := range key {
		prefix |= uint64(b) << (8 * (prefixBytes - i) & 63)
	}
	return prefix
}

// CommonPrefix returns how many bytes a and b share at their start.
func CommonPrefix[S string | []byte](a, b S) (n int) {
	most := min(len(a), len(b))
	for n+8 <= most && string(a[n:n+8]) == string(b[n:n+8]) {
		n += 8
	}
	for n < most && a[n] == b[n] {
		n++
	}
	return n
}
