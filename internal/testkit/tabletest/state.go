package tabletest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/statestore"
	"github.com/tabled/tabled/table"
)

func firstStateHasOneWinner(t *testing.T, b Backend) {
	s := newScene(t, b, log.CreateOptions{})
	// race does the same in two stores, which share nothing but the log.
	var stores [2]*statestore.Store
	race := func(do func(i int) error) []error {
		errs := make([]error, len(stores))
		var wg sync.WaitGroup
		for i := range stores {
			wg.Go(func() { errs[i] = do(i) })
		}
		wg.Wait()
		return errs
	}
	errs := race(func(i int) (err error) {
		if stores[i], err = statestore.Open(s.ctx, statestore.Config{Cluster: s.log}); err == nil {
			t.Cleanup(func() { s.must("close a store", stores[i].Close()) })
		}
		return err
	})
	s.must("open the stores", errors.Join(errs...))
	want := func(name string, version int64, values rows) {
		t.Helper()
		for _, store := range stores {
			got, err := store.Component(name).Get(s.ctx, statestore.Cluster)
			if err != nil || got.Version != version || !maps.Equal(got.Values, values) {
				t.Errorf("%s is %+v, %v, want %v at version %d", name, got, err, values, version)
			}
		}
	}

	for round := range 3 {
		name := fmt.Sprint("replaced", round)
		errs := race(func(i int) error {
			_, err := stores[i].Component(name).Replace(s.ctx, statestore.Cluster, -1, rows{fmt.Sprint(i): "1"})
			return err
		})
		winner := slices.Index(errs, nil)
		if winner < 0 || !errors.Is(errs[1-winner], table.ErrConflict) {
			t.Fatalf("two replaces of unset state gave %v, want one winner and one conflict", errs)
		}
		want(name, 0, rows{fmt.Sprint(winner): "1"})

		name = fmt.Sprint("patched", round)
		s.must("patch unset state", errors.Join(race(func(i int) error {
			_, err := stores[i].Component(name).Patch(s.ctx, statestore.Cluster, statestore.Patch{fmt.Sprint(i): new("1"), "absent": nil})
			return err
		})...))
		want(name, 1, rows{"0": "1", "1": "1"})
	}
}
