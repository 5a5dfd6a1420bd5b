package doctor

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/tabled/tabled/internal/testkit/sampletest"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// sample returns a log with a dump's records, each in its own partition.
func sample(t *testing.T, name string) log.Log {
	t.Helper()
	dump, err := os.ReadFile(sampletest.Path(t, "debezium/"+name+".jsonl"))
	must(t, err)
	lg := open(t, log.CreateOptions{Partitions: 3})
	for line := range bytes.Lines(dump) {
		var l struct {
			Partition    int
			TS           int64
			Headers      []string
			Key, Payload *string
		}
		must(t, json.Unmarshal(line, &l))
		r := log.Record{Time: time.UnixMilli(l.TS)}
		if l.Key != nil {
			r.Key = []byte(*l.Key)
		}
		if l.Payload != nil {
			r.Value = []byte(*l.Payload)
		}
		for pair := range slices.Chunk(l.Headers, 2) {
			r.Headers = append(r.Headers, log.Header{Key: pair[0], Value: []byte(pair[1])})
		}
		write(t, lg, l.Partition, r)
	}
	return lg
}

func TestSamples(t *testing.T) {
	for name, want := range map[string]struct {
		raw, mapped []string
		count       int64 // of the first finding with the format
	}{
		"withschema.customers":       {[]string{ToastPlaceholders, FormatNotSet}, []string{ToastPlaceholders}, 2},
		"noschema.customers":         {[]string{ToastPlaceholders, FormatNotSet}, []string{ToastPlaceholders}, 2},
		"unwrap.customers":           {[]string{ToastPlaceholders, FormatNotSet}, []string{ToastPlaceholders}, 2},
		"withschema.types":           {[]string{ToastPlaceholders, FormatNotSet}, []string{ToastPlaceholders}, 1},
		"withschema.lines":           {raw: []string{FormatNotSet}},
		"noschema.lines":             {raw: []string{FormatNotSet}},
		"tuned.customers":            {raw: []string{FormatNotSet}},
		"tuned.types":                {raw: []string{FormatNotSet}},
		"keyless.nopk":               {[]string{NoPrimaryKey}, []string{NoPrimaryKey}, 4},
		"keyless.trunc":              {[]string{Truncated, FormatNotSet}, []string{Truncated}, 1},
		"withschema.ren":             {[]string{MixedKeyShapes, FormatNotSet}, []string{MixedKeyShapes, TwoSources}, 3},
		"withschema.widen":           {[]string{MixedKeyShapes, FormatNotSet}, []string{MixedKeyShapes, TwoSources}, 3},
		"withschema.widen.compacted": {[]string{MixedKeyShapes, FormatNotSet}, []string{MixedKeyShapes, TwoSources}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			lg := sample(t, name)
			findsAs(t, table.Mapping{}, lg, Options{}, want.raw...)
			report := findsAs(t, asDebezium, lg, Options{}, want.mapped...)
			if want.mapped != nil && report.Findings[0].Count != want.count {
				t.Errorf("counted %d, want %d", report.Findings[0].Count, want.count)
			}
		})
	}
}

func TestSamplesAreRepaired(t *testing.T) {
	for name, sources := range map[string]int64{"withschema.ren": 2, "withschema.widen": 2, "withschema.widen.compacted": 1} {
		t.Run(name, func(t *testing.T) {
			lg := sample(t, name)
			before, _ := foldAs(t, asDebezium, lg)
			// Row 3 is still under its old key.
			report := findsAs(t, asDebezium, lg, repair, MixedKeyShapes)
			if after, _ := foldAs(t, asDebezium, lg); report.DeletedSources != sources || !maps.Equal(before, after) {
				t.Errorf("deleted %d sources, want %d, and turned %q into %q", report.DeletedSources, sources, before, after)
			}
		})
	}
}
