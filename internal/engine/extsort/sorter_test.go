package extsort_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tabled/tabled/internal/engine/extsort"
	"github.com/tabled/tabled/log"
)

func sum(dst, a, b []byte) []byte {
	return binary.BigEndian.AppendUint64(dst, binary.BigEndian.Uint64(a)+binary.BigEndian.Uint64(b))
}

func spillTo(t *testing.T) *os.File {
	file, err := os.Create(filepath.Join(t.TempDir(), "spill"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	return file
}

// fill adds n pairs, and returns the sum of the values of each key.
func fill(t *testing.T, s *extsort.Sorter, n int, key func(i int) string) map[string]uint64 {
	sums := map[string]uint64{}
	for i := range n {
		c, err := s.Borrow()
		if err != nil {
			t.Fatal(err)
		}
		k := key(i)
		c.Add([]byte(k), binary.BigEndian.AppendUint64(nil, uint64(i)))
		sums[k] += uint64(i)
		s.Return(c)
	}
	return sums
}

func TestEveryShapeOfKeySorts(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	shapes := map[string]func(i int) string{
		"sequential":  func(i int) string { return fmt.Sprintf("%09d", i) },
		"descending":  func(i int) string { return fmt.Sprintf("%09d", 1e6-i) },
		"random":      func(int) string { return string(binary.BigEndian.AppendUint64(nil, rng.Uint64())) },
		"long prefix": func(i int) string { return strings.Repeat("ab"[i%2:][:1], 100) + fmt.Sprint(rng.IntN(5000)) },
		"one key":     func(int) string { return "hot" },
		"zeros":       func(int) string { return strings.Repeat("\x00", rng.IntN(20)) },
		"extremes": func(int) string {
			return strings.Repeat("\xff", rng.IntN(12)) + strings.Repeat("\x00", rng.IntN(12)) + "ab"[:rng.IntN(3)]
		},
	}
	for name, shape := range shapes {
		for _, budget := range []int{16 << 10, 256 << 10, 64 << 20} {
			t.Run(fmt.Sprint(name, "/", budget), func(t *testing.T) {
				file := spillTo(t)
				s := extsort.New(extsort.Options{Budget: budget, Combine: sum, Spill: func() (extsort.File, error) { return file, nil }})
				want := fill(t, s, 10000, shape)
				ranges, err := s.Finish(t.Context())
				if err != nil {
					t.Fatal(err)
				}
				var keys []string
				for _, r := range ranges {
					err := r.Each(t.Context(), func(key, value []byte) error {
						if got := binary.BigEndian.Uint64(value); got != want[string(key)] {
							t.Errorf("%q = %d, want %d", key, got, want[string(key)])
						}
						keys = append(keys, string(key))
						return nil
					})
					if err != nil {
						t.Fatal(err)
					}
				}
				if !slices.Equal(keys, slices.Sorted(maps.Keys(want))) {
					t.Errorf("got %d keys, want %d in order", len(keys), len(want))
				}
				mustFit, mustSpill := budget > 1<<20 || len(want) == 1, budget < 1<<20 && len(want) > 1000
				if spilled := s.Spilled() > 0; spilled && mustFit || !spilled && mustSpill {
					t.Errorf("spilled = %v with a budget of %d", spilled, budget)
				}
			})
		}
	}
}

func TestDamagedRunIsAnError(t *testing.T) {
	file := spillTo(t)
	s := extsort.New(extsort.Options{Budget: 256 << 10, Combine: sum, Spill: func() (extsort.File, error) { return file, nil }})
	fill(t, s, 10000, func(i int) string { return fmt.Sprint(i) })
	ranges, err := s.Finish(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if _, err := file.WriteAt([]byte("damage"), s.Spilled()-10); err != nil {
		t.Fatal(err)
	}
	for _, r := range ranges {
		err = errors.Join(err, r.Each(t.Context(), func(_, _ []byte) error { return nil }))
	}
	if !errors.Is(err, log.ErrCorrupt) {
		t.Errorf("got %v, want ErrCorrupt", err)
	}
}
