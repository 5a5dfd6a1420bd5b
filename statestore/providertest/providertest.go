// Package providertest checks a [statestore.Provider] against its contract.
//
//	func TestProvider(t *testing.T) {
//		providertest.Run(t, func(t *testing.T) statestore.Provider { return newEmptyProvider(t) })
//	}
package providertest

import (
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/tabled/tabled/statestore"
	"github.com/tabled/tabled/table"
)

// Run runs each case as a subtest, on an empty provider that open returns. A
// case that needs an optional interface is skipped if the provider lacks it.
func Run(t *testing.T, open func(t *testing.T) statestore.Provider) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			provider := open(t)
			store, err := statestore.Open(t.Context(), statestore.Config{LocalProvider: provider})
			if err != nil {
				t.Fatal(err)
			}
			defer store.Close()
			c.run(&subject{t, provider, store.Component(name)})
		})
	}
}

const (
	name  = "component"
	unset = statestore.Unset
)

type values = map[string]string

// subject is a provider under test.
type subject struct {
	*testing.T
	provider  statestore.Provider
	component *statestore.Component // for the calls that the store builds on the provider
}

// need returns the provider as an optional interface, or skips the case.
func need[I any](s *subject) I {
	s.Helper()
	optional, ok := s.provider.(I)
	if !ok {
		s.Skip("the provider lacks this optional interface")
	}
	return optional
}

func (s *subject) wantState(version int64, want values) {
	s.Helper()
	got, err := s.provider.Get(s.Context(), name)
	if err != nil || got.Version != version || !maps.Equal(got.Values, want) {
		s.Fatalf("Get = version %d, %q, error %v; want version %d, %q", got.Version, got.Values, err, version, want)
	}
}

func (s *subject) wantComponents(want ...string) {
	s.Helper()
	got, err := need[statestore.Lister](s).Components(s.Context())
	if err != nil || !slices.Equal(slices.Sorted(slices.Values(got)), want) {
		s.Fatalf("Components = %q, %v; want %q", got, err, want)
	}
}

// replace expects to win, and to make the next version.
func (s *subject) replace(version int64, v values) {
	s.Helper()
	if got, err := s.provider.Replace(s.Context(), name, version, maps.Clone(v)); err != nil || got != version+1 {
		s.Fatalf("Replace of version %d = %d, %v; want %d", version, got, err, version+1)
	}
	s.wantState(version+1, v)
}

func (s *subject) wantConflict(version int64) {
	s.Helper()
	if _, err := s.provider.Replace(s.Context(), name, version, values{"loser": "1"}); !errors.Is(err, table.ErrConflict) {
		s.Fatalf("Replace of version %d gave error %v; want table.ErrConflict", version, err)
	}
}

// wrote expects a write to have succeeded, and returns its version.
func (s *subject) wrote(version int64, err error) int64 {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
	return version
}
