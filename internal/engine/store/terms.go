package store

import (
	"bytes"
	"encoding/binary"
	"iter"
	"strings"
)

// An entry's key is the index's number, the escaped term, termEnd and the row's
// key. termEnd sorts before every escaped byte, so entries are in the order of
// their terms and then of their keys, whatever bytes either holds.
const (
	escapedZero = "\x00\xff"
	termEnd     = "\x00\x00"
)

// Terms lists what one row is found under in one index. It is stored beside
// the row, so that the row's entries can be removed without asking for its terms
// again, which might give others.
//
// Each item is a length and the head of an entry, which is all but the row's
// key. An index's number alone means that the index skipped the row.
type Terms []byte

// Add appends a term that is not in the list yet.
func (t Terms) Add(index byte, term string) Terms {
	term = escapeTerm(term)
	t = binary.AppendUvarint(t, uint64(1+len(term)+len(termEnd)))
	return append(append(append(t, index), term...), termEnd...)
}

// Skip notes that an index cannot hold the row.
func (t Terms) Skip(index byte) Terms { return append(t, 1, index) }

// heads yields the heads of the row's entries, and adds delta to the counts for
// each item.
func (t Terms) heads(counts *Index, delta int64) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest := t; len(rest) > 0; {
			size, width := binary.Uvarint(rest)
			head := rest[width:][:size]
			if rest = rest[width+len(head):]; len(head) == 1 {
				counts.Skipped += delta
				continue
			}
			if counts.Entries += delta; !yield(head) {
				return
			}
		}
	}
}

// Index describes one index. One without a name is a number that is free.
type Index struct {
	Name    string `json:"name,omitzero"`
	Version string `json:"version,omitzero"`
	Entries int64  `json:"entries"`
	Skipped int64  `json:"skipped"`
	// Building means that it does not have every row yet.
	Building bool `json:"building,omitzero"`
}

// TermsKey returns where a row's terms in one index are.
func TermsKey(index byte, key string) string { return string([]byte{index}) + key }

// SetTerms replaces the entries of a row in one index, and updates its counts. It keeps terms.
func (t *Txn) SetTerms(index byte, key string, terms Terms, counts *Index) error {
	old, err := t.Get(RowTerms, TermsKey(index, key))
	if err != nil || bytes.Equal(old, terms) {
		return err
	}
	for head := range Terms(old).heads(counts, -1) {
		t.Set(Entries, string(head)+key, nil)
	}
	for head := range terms.heads(counts, 1) {
		t.Set(Entries, string(head)+key, []byte{})
	}
	if len(terms) == 0 {
		terms = nil
	}
	t.Set(RowTerms, TermsKey(index, key), terms)
	return nil
}

// DropIndex removes all that an index has stored, in constant time.
func (t *Txn) DropIndex(index byte, was Index) {
	prefix := string([]byte{index})
	t.Clear(Entries, prefix)
	t.Clear(RowTerms, prefix)
	t.clearedBytes += was.Entries * droppedEntryBytes
}

// droppedEntryBytes is a guess at the size of an entry with its term, for [Generation.Reclaim].
const droppedEntryBytes = 64

// TermBounds returns the bounds of an index's entries whose terms are within
// bounds. The index's number is less than 255.
func TermBounds(index byte, terms Bounds) Bounds {
	start := string([]byte{index})
	b := Bounds{From: start + escapeTerm(terms.From), To: string([]byte{index + 1}), Reverse: terms.Reverse}
	if terms.To != "" {
		b.To = start + escapeTerm(terms.To)
	}
	return b
}

// KeyBounds returns the bounds of one term's entries whose row keys are within
// bounds.
func KeyBounds(index byte, term string, keys Bounds) Bounds {
	head := string([]byte{index}) + escapeTerm(term) + termEnd
	b := Bounds{From: head + keys.From, To: Prefix(head).To, Reverse: keys.Reverse}
	if keys.To != "" {
		b.To = head + keys.To
	}
	return b
}

// SplitEntry returns the term and the row's key from the key of an entry.
func SplitEntry(entry []byte) (term, key string) {
	term, key, _ = strings.Cut(string(entry[1:]), termEnd)
	return strings.ReplaceAll(term, escapedZero, "\x00"), key
}

func escapeTerm(term string) string { return strings.ReplaceAll(term, "\x00", escapedZero) }
