package fleet

import (
	"bytes"
	"cmp"
	"iter"
	"slices"
)

// merge yields the records of sorted streams, by term and then by key. An error is the last item.
func merge(streams []iter.Seq2[record, error], reverse bool) iter.Seq2[record, error] {
	type cursor struct {
		record
		next func() (record, error, bool)
	}
	order := func(a, b *cursor) int {
		if reverse {
			a, b = b, a
		}
		return cmp.Or(bytes.Compare(a.Term, b.Term), bytes.Compare(a.Key, b.Key))
	}
	return func(yield func(record, error) bool) {
		var open []*cursor // the next to yield is last
		advance := func(c *cursor) bool {
			r, err, ok := c.next()
			if err != nil {
				yield(record{}, err)
			} else if c.record = r; ok {
				i, _ := slices.BinarySearchFunc(open, c, func(a, b *cursor) int { return order(b, a) })
				open = slices.Insert(open, i, c)
			}
			return err == nil
		}
		for _, stream := range streams {
			next, stop := iter.Pull2(stream)
			defer stop()
			if !advance(&cursor{next: next}) {
				return
			}
		}
		for len(open) > 0 {
			c := open[len(open)-1]
			if open = open[:len(open)-1]; !yield(c.record, nil) || !advance(c) {
				return
			}
		}
	}
}

// winners yields, of the neighbouring records of each key, the one that wins.
func winners(records iter.Seq2[record, error]) iter.Seq2[record, error] {
	return func(yield func(record, error) bool) {
		var best record
		held := false
		for r, err := range records {
			switch {
			case err != nil:
				yield(record{}, err)
				return
			case held && bytes.Equal(r.Key, best.Key):
				if !r.beats(&best) {
					continue
				}
			case held && !yield(best, nil):
				return
			}
			best, held = r, true
		}
		if held {
			yield(best, nil)
		}
	}
}
