package providertest

import (
	"errors"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/tabled/tabled/statestore"
	"github.com/tabled/tabled/table"
)

const writers = 8

var cases = []struct {
	name string
	run  func(*subject)
}{
	{"SetIsReadAndListed", func(s *subject) {
		s.wantComponents()
		s.wrote(s.component.Set(s.Context(), statestore.Local, values{"a": "1"}))
		s.wantState(0, values{"a": "1"})
		s.wantComponents(name)
	}},
	{"ReplaceOfTheLatestWins", func(s *subject) {
		s.wantState(unset, nil)
		version := s.wrote(s.component.Set(s.Context(), statestore.Local, values{"a": "1", "b": "1"}))
		s.replace(version, values{"a": "2"})
	}},
	{"ReplaceOfAnOlderVersionFails", func(s *subject) {
		s.replace(unset, values{"a": "1"})
		s.wrote(s.component.Set(s.Context(), statestore.Local, values{"a": "2"}))
		s.wantConflict(0)
		s.wantState(1, values{"a": "2"})
	}},
	{"EmptySetKeepsAVersion", func(s *subject) {
		s.replace(unset, values{"a": "1"})
		s.wrote(s.component.Set(s.Context(), statestore.Local, values{}))
		s.wantState(1, nil)
	}},
	{"ClearKeepsAVersion", func(s *subject) {
		s.replace(unset, values{"a": "1"})
		s.wrote(s.component.Clear(s.Context(), statestore.Local))
		s.wantState(1, nil)
		s.wantConflict(unset)
	}},
	{"ReplaceOfUnsetCreates", func(s *subject) { s.replace(unset, values{"a": "1"}) }},
	{"UnsetHasNoOtherVersion", func(s *subject) {
		s.wantConflict(4)
		s.wantConflict(0)
		s.wantState(unset, nil)
	}},
	{"FirstCreatorWins", func(s *subject) {
		s.replace(unset, values{})
		s.wantConflict(unset)
		s.wantState(0, nil)
	}},
	{"FirstUpdaterWins", func(s *subject) {
		s.replace(unset, values{"a": "0"})
		s.replace(0, values{"a": "1"})
		s.wantConflict(0)
		s.wantState(1, values{"a": "1"})
	}},
	{"RemoveUnsets", removeUnsets},
	{"RemovedIsNotListed", func(s *subject) {
		remover := need[statestore.Remover](s)
		s.replace(unset, values{"a": "1"})
		s.wrote(unset, remover.Remove(s.Context(), name, 0))
		s.wantComponents()
	}},
	{"ComponentsAreApart", func(s *subject) {
		s.replace(unset, values{"a": "1"})
		for _, other := range []string{name + "2", name + "/a", name[:4]} {
			s.wrote(s.provider.Replace(s.Context(), other, unset, values{"a": "2", "b": "2"}))
		}
		s.wantState(0, values{"a": "1"})
	}},
	{"TextIsKept", func(s *subject) {
		s.replace(unset, values{"": "no key", "no value": "", "a/b %41 \"é\"\n": " 世界\t"})
	}},
	{"Patch", func(s *subject) {
		s.wrote(s.component.Patch(s.Context(), statestore.Local, statestore.Patch{"a": new("1"), "b": new("1"), "c": new("1"), "x": nil}))
		s.wantState(0, values{"a": "1", "b": "1", "c": "1"})
		version := s.wrote(s.component.Patch(s.Context(), statestore.Local, statestore.Patch{"a": nil, "b": new(""), "x": nil}))
		if version != 1 {
			s.Errorf("the second patch made version %d; want 1", version)
		}
		s.wantState(1, values{"b": "", "c": "1"})
	}},
	{"RacingReplacesHaveOneWinner", racingReplaces},
	{"RacingPatchesAllSurvive", racingPatches},
}

func removeUnsets(s *subject) {
	remover := need[statestore.Remover](s)
	s.replace(unset, values{"a": "0"})
	s.replace(0, values{"a": "1"})
	if err := remover.Remove(s.Context(), name, 0); !errors.Is(err, table.ErrConflict) {
		s.Fatalf("Remove of an older version gave error %v; want table.ErrConflict", err)
	}
	s.wantState(1, values{"a": "1"})
	s.wrote(unset, remover.Remove(s.Context(), name, 1))
	s.wantState(unset, nil)
	s.wantConflict(1)
	version := s.wrote(s.provider.Replace(s.Context(), name, unset, values{"b": "2"}))
	if version <= 1 {
		s.Fatalf("version %d is used again after a removal, so an old Replace could win", version)
	}
	s.wantState(version, values{"b": "2"})
}

func racingReplaces(s *subject) {
	for version := unset; version < 5; version++ {
		var racers sync.WaitGroup
		var wins, winner atomic.Int64
		for i := range writers {
			racers.Go(func() {
				if _, err := s.provider.Replace(s.Context(), name, version, values{"winner": strconv.Itoa(i)}); err == nil {
					wins.Add(1)
					winner.Store(int64(i))
				} else if !errors.Is(err, table.ErrConflict) {
					s.Error(err)
				}
			})
		}
		racers.Wait()
		if wins.Load() != 1 {
			s.Fatalf("%d replaces of version %d won; want 1", wins.Load(), version)
		}
		s.wantState(version+1, values{"winner": strconv.FormatInt(winner.Load(), 10)})
	}
}

func racingPatches(s *subject) {
	var racers sync.WaitGroup
	want := values{}
	for i := range writers {
		key := strconv.Itoa(i)
		want[key] = key
		racers.Go(func() {
			if _, err := s.component.Patch(s.Context(), statestore.Local, statestore.Patch{key: &key}); err != nil {
				s.Error(err)
			}
		})
	}
	racers.Wait()
	s.wantState(writers-1, want)
}
