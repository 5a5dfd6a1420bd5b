package tabletest

import (
	"errors"
	"slices"
	"testing"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// events reads pages of two events until it is done or fails. It returns them in
// the form that write takes.
func (s *scene) events(view *table.View[string], from log.Position, through log.EventID) ([]string, error) {
	s.t.Helper()
	const limit = 2
	var told []string
	for {
		page, err := view.Events(s.ctx, from, through, limit)
		if err != nil {
			return told, err
		}
		if len(page.Events) > limit {
			s.t.Errorf("a page has %d events, and the limit is %d", len(page.Events), limit)
		}
		for _, event := range page.Events {
			switch {
			case isFiller(event.Key):
			case event.Deleted:
				told = append(told, event.Key)
			default:
				told = append(told, event.Key+"="+event.Value)
			}
		}
		if from = page.Next; page.Done {
			return told, nil
		}
	}
}

func pagesHaveNoSilentGap(t *testing.T, b Backend) {
	s := newScene(t, b, log.CreateOptions{})
	first := s.write("a=1")
	through := s.write("b=1 c=1 d=1", "c", "e=1", "d=2")
	s.write("f=1")
	view := s.open(s.log, table.Options{})
	all := []string{"a=1", "b=1", "c=1", "d=1", "c", "e=1", "d=2"}
	starts := []log.Position{{}, first.Position()}
	for i, from := range starts {
		if got, err := s.events(view, from, through); err != nil || !slices.Equal(got, all[i:]) {
			t.Errorf("before compaction the pages gave %q and %v, want %q", got, err, all[i:])
		}
	}

	// A log that keeps its history beside the compacted form may still tell it all.
	b.Compact(t, s.log)
	for i, from := range starts {
		got, err := s.events(view, from, through)
		whole := err == nil && slices.Equal(got, all[i:])
		cut := errors.Is(err, table.ErrCompacted) && len(got) <= len(all[i:]) && slices.Equal(got, all[i:i+len(got)])
		if !whole && !cut {
			t.Errorf("after compaction the pages gave %q and %v, want %q, or its start and ErrCompacted", got, err, all[i:])
		}
	}

	if b.Trim != nil {
		b.Trim(t, s.log)
	}
	for i, from := range starts {
		got, err := s.events(view, from, through)
		if kept := all[i:2]; !errors.Is(err, table.ErrCompacted) || len(got) > len(kept) || !slices.Equal(got, kept[:len(got)]) {
			t.Errorf("with the history gone the pages gave %q and %v, want at most %q and ErrCompacted", got, err, kept)
		}
	}

	last := s.write("g=1")
	if got, err := s.events(view, last.Position(), s.write("h=1", "g")); err != nil || !slices.Equal(got, []string{"h=1", "g"}) {
		t.Errorf("past the compacted part the pages gave %q and %v", got, err)
	}
}
