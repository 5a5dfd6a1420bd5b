package rowio

import (
	"context"
	"fmt"
	"os"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/internal/engine/extsort"
)

// sorter sorts and merges cells for one goroutine, in a temporary file once they
// outgrow its budget.
type sorter struct {
	sorter *extsort.Sorter
	file   *os.File
}

func newSorter(budget int) *sorter {
	s := new(sorter)
	s.sorter = extsort.New(extsort.Options{Budget: budget, Combine: cell.Merge, Spill: s.spill})
	return s
}

func (s *sorter) spill() (extsort.File, error) {
	file, err := os.CreateTemp("", "tabled-dump-")
	if err != nil {
		return nil, fmt.Errorf("%w; set TMPDIR to a directory with room for the dump", err)
	}
	// Where an open file can be removed, not even a kill leaves it behind.
	_ = os.Remove(file.Name())
	s.file = file
	return file, nil
}

func (s *sorter) add(key, value []byte) error {
	chunk, err := s.sorter.Borrow()
	if err != nil {
		return err
	}
	chunk.Add(key, value)
	s.sorter.Return(chunk)
	return nil
}

// each lends fn each key with its cell, in order.
func (s *sorter) each(ctx context.Context, fn func(key, value []byte) error) error {
	ranges, err := s.sorter.Finish(ctx)
	for i := 0; err == nil && i < len(ranges); i++ {
		err = ranges[i].Each(ctx, fn)
	}
	return err
}

// close may be called more than once.
func (s *sorter) close() error {
	if s.sorter != nil {
		s.sorter.Abandon()
	}
	file := s.file
	if *s = (sorter{}); file == nil {
		return nil
	}
	defer os.Remove(file.Name())
	return file.Close()
}
