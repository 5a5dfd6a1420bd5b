package integration

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

func TestSubsetsOnKafka(t *testing.T) {
	t.Parallel()
	testSubsets(t, kafkaHarness(sharedKafka(t)).Create)
}

func TestSubsetsOnPulsar(t *testing.T) {
	t.Parallel()
	testSubsets(t, pulsarHarness(sharedPulsar(t)).Create)
}

func testSubsets(t *testing.T, create func(*testing.T, log.CreateOptions) func() log.Log) {
	const partitions, keys = 4, 60
	ctx, lg := patientContext(t), create(t, log.CreateOptions{Partitions: partitions})()
	t.Cleanup(func() { _ = lg.Close() })
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	writer, want := table.NewWriter(lg, table.String(), table.WriterOptions{}), map[string]string{}
	for i := range keys {
		want[fmt.Sprint("key-", i)] = fmt.Sprint(i)
	}
	_, err := writer.Patch(ctx, table.Patch[string]{Set: want})
	must(err)

	subsets := [][]int{{0, 2}, {1}, {3}}
	var views []*table.View[string]
	for _, subset := range subsets {
		view, err := table.Open(ctx, lg, table.String(), table.Options{Subset: subset})
		must(err)
		t.Cleanup(func() { _ = view.Close() })
		views = append(views, view)
	}
	checkUnion := func() {
		t.Helper()
		got, rows := map[string]string{}, 0
		for _, view := range views {
			must(view.ForEach(ctx, func(key, value string) error { got[key] = value; rows++; return nil }))
		}
		if rows != len(want) || !maps.Equal(got, want) {
			t.Fatalf("the subsets have %d rows, %v, want %v", rows, got, want)
		}
	}
	checkUnion()

	// Each write is to one partition, which two of the views do not hold.
	for i := range 8 {
		key := fmt.Sprint("key-", i)
		delete(want, key)
		position, err := writer.Delete(ctx, key)
		must(err)
		for _, view := range views {
			waiting, cancel := context.WithTimeout(ctx, 30*time.Second)
			err := view.WaitFor(waiting, position)
			cancel()
			must(err)
		}
	}
	checkUnion()

	for n, view := range views {
		for i := range keys + 10 { // deleted, live and never written
			key := fmt.Sprint("key-", i)
			home := lg.Route(key, partitions)
			value, ok, err := view.Get(key)
			outside, _ := errors.AsType[*table.SubsetError](err)
			switch {
			case slices.Contains(subsets[n], home):
				if err != nil || value != want[key] || ok != (want[key] != "") {
					t.Errorf("subset %v gives %q, %v, %v for its own %s", subsets[n], value, ok, err, key)
				}
			case outside == nil || !errors.Is(err, table.ErrOutsideSubset) || outside.Key != key || outside.Partition != home:
				t.Errorf("subset %v gives %q, %v, %v for %s of partition %d", subsets[n], value, ok, err, key, home)
			}
		}
	}
}
