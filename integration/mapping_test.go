package integration

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

func TestMappingFaultsOnKafka(t *testing.T) {
	t.Parallel()
	testMappingFaults(t, kafkaHarness(sharedKafka(t)).Create)
}

func TestMappingFaultsOnPulsar(t *testing.T) {
	t.Parallel()
	testMappingFaults(t, pulsarHarness(sharedPulsar(t)).Create)
}

// A backend must neither take a mapping's fault for its own, nor skip the batch.
func testMappingFaults(t *testing.T, create func(*testing.T, log.CreateOptions) func() log.Log) {
	ctx, lg := patientContext(t), create(t, log.CreateOptions{Partitions: 2})()
	t.Cleanup(func() { _ = lg.Close() })
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	want := map[string]string{}
	write := func(prefix, last string) {
		t.Helper()
		records := []log.Record{{Key: []byte(prefix + "1"), Value: []byte("plain")}, {Key: []byte(prefix + "2"), Value: []byte(last)}}
		_, err := lg.Append(ctx, 1, records, nil)
		must(err)
	}
	var allowed atomic.Int64 // the highest schema that can be fetched
	errFatal := errors.New("no way on")
	mapping := table.Mapping{Map: func(_ context.Context, r log.Record) (table.Mapped, error) {
		switch value := string(r.Value); {
		case value == "fatal":
			return table.Mapped{}, errors.Join(errFatal, log.ErrStale)
		case value == fmt.Sprint("schema ", allowed.Load()+1):
			return table.Mapped{}, fmt.Errorf("%w: no %s", log.ErrUnavailable, value)
		}
		return table.Mapped{Key: []byte(strings.ToUpper(string(r.Key))), Value: r.Value}, nil
	}}

	write("a", "schema 1")
	view, err := table.Start(ctx, lg, table.String(), table.Options{Mapping: mapping})
	must(err)
	t.Cleanup(func() { _ = view.Close() })
	awaitError := func(text string) {
		t.Helper()
		for !strings.Contains(view.Status().Error, text) {
			must(ctx.Err())
			time.Sleep(10 * time.Millisecond)
		}
	}
	checkRows := func() {
		t.Helper()
		got := map[string]string{}
		must(view.ForEach(ctx, func(key, value string) error { got[key] = value; return nil }))
		if !maps.Equal(got, want) || view.Status().Rebuilds != 0 {
			t.Fatalf("the view has %v, want %v; status %+v", got, want, view.Status())
		}
	}
	awaitError("no schema 1")
	allowed.Store(1)
	must(view.Refresh(ctx))
	want["A1"], want["A2"] = "plain", "schema 1"
	checkRows()

	write("b", "schema 2")
	awaitError("no schema 2")
	checkRows()
	allowed.Store(2)
	must(view.Refresh(ctx))
	want["B1"], want["B2"] = "plain", "schema 2"
	checkRows()

	write("c", "fatal")
	if err := view.Refresh(ctx); !errors.Is(err, errFatal) || errors.Is(err, log.ErrStale) {
		t.Errorf("Refresh of a stopped view: %v", err)
	}
	checkRows()
}
