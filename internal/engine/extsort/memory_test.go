package extsort

import (
	"fmt"
	"testing"
)

func TestMemoryFollowsTheKeysWithoutAFile(t *testing.T) {
	const budget, keys, rounds = 64 << 10, 1000, 100
	s := New(Options{Budget: budget, Combine: func(dst, a, b []byte) []byte { return append(dst, a[0]+b[0]) }})
	for i := range keys * rounds {
		c, err := s.Borrow()
		if err != nil {
			t.Fatal(err)
		}
		c.Add(fmt.Append(nil, i%keys), []byte{1})
		s.Return(c)
	}
	ranges, err := s.Finish(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	held, seen := 0, 0
	for _, r := range s.runs {
		held += cap(r.data)
	}
	for _, r := range ranges {
		if err := r.Each(t.Context(), func(_, value []byte) error { seen += int(value[0]); return nil }); err != nil {
			t.Fatal(err)
		}
	}
	if held > budget || seen != keys*rounds {
		t.Errorf("the runs hold %d bytes and %d pairs; want at most %d and %d", held, seen, budget, keys*rounds)
	}
}
