package registry_test

import (
	"context"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/tabled/tabled/format/debezium"
	"github.com/tabled/tabled/format/registry"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
	"github.com/tabled/tabled/table"
)

func TestTombstoneWithoutItsHeaderWarns(t *testing.T) {
	s := newServer(t)
	id := s.add(t, "keys", sr.TypeAvro, intKey)
	headers := []log.Header{s.guidHeader("__key_schema_id", "keys", "")}
	d := open(t, registry.Config{URL: s.url})
	same := table.Mapping{Map: func(_ context.Context, r log.Record) (table.Mapped, error) {
		return table.Mapped{Key: r.Key, Value: r.Value}, nil
	}}
	for _, mapping := range []table.Mapping{d.Mapping(), debezium.Mapping(debezium.Options{Registry: d}), d.Mapping().Then(same)} {
		t.Run(mapping.Name, func(t *testing.T) {
			ctx, dir := t.Context(), t.TempDir()
			lg := must(embedded.Open(ctx, embedded.Config{Dir: t.TempDir()}))
			defer lg.Close()
			start := func(dir string) *table.View[string] {
				return must(table.Open(ctx, lg, table.String(), table.Options{Dir: dir, Mapping: mapping}))
			}
			check := func(path string, v *table.View[string], want bool) {
				t.Helper()
				defer v.Close()
				err := v.Refresh(ctx)
				got := slices.ContainsFunc(v.Status().Warnings, func(w log.Warning) bool { return w.Code == "missed-deletes" })
				if got != want || err != nil {
					t.Errorf("%s: the warning is %t, want %t; %v", path, got, want, err)
				}
			}
			must(lg.Append(ctx, 0, []log.Record{
				{Key: []byte(long(42)), Headers: headers, Value: []byte(`{"id":42}`)},
				{Key: []byte(long(43)), Headers: headers},
				{Key: framed(id, long(44))},
				{Key: []byte("plain"), Value: []byte(`{"id":"plain"}`)},
			}, nil))
			check("tombstones that name their schema", start(dir), false)
			live := start("")
			must(lg.Append(ctx, 0, []log.Record{{Key: []byte(long(42))}}, nil))
			check("live", live, true)
			check("warm", start(dir), true)
			check("warm again", start(dir), true)
			check("cold", start(""), true)
		})
	}
}
