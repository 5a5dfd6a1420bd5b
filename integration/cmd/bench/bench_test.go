package main

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"
)

func TestStandardWorkloads(t *testing.T) {
	for name, keys := range map[string]int{"unique": 1000, "churn": 200} {
		table, records := map[string][]byte{}, 0
		var promised, folded digest
		for w := range workloads[name].resized(1000).all() {
			if len(w.key) != 20 || len(w.value) != 100 || !json.Valid(w.value) {
				t.Fatalf("%s: wrote %q = %q", name, w.key, w.value)
			}
			records++
			table[string(w.key)] = w.value
			if w.last {
				promised.add(w.key, w.value)
			}
		}
		for key, value := range table {
			folded.add([]byte(key), value)
		}
		if records != 1000 || len(table) != keys || promised != folded {
			t.Errorf("%s: %d records fold to %v; want 1000 records, %d keys and %v", name, records, folded, keys, promised)
		}
	}
}

func TestWrongTableIsCaught(t *testing.T) {
	of := func(fields ...string) (d digest) {
		for i := 0; i < len(fields); i += 2 {
			d.add([]byte(fields[i]), []byte(fields[i+1]))
		}
		return d
	}
	for name, c := range map[string]struct {
		got digest
		ok  bool
	}{
		"another order":  {of("b", "2", "a", "1"), true},
		"a missing row":  {of("a", "1"), false},
		"an old value":   {of("a", "1", "b", "0"), false},
		"swapped values": {of("a", "2", "b", "1"), false},
		"a moved byte":   {of("a1", "", "b", "2"), false},
	} {
		contender := func(context.Context, string, string) (sample, error) { return sample{contents: c.got}, nil }
		_, err := measureOnce(t.Context(), contender, topic{contents: of("a", "1", "b", "2")}, t.TempDir())
		if (err == nil) != c.ok {
			t.Errorf("%s: error %v", name, err)
		}
	}
}

func TestReportGivesRatiosOfMedians(t *testing.T) {
	runs := func(seconds ...int) (samples []sample) {
		for _, s := range seconds {
			samples = append(samples, sample{wall: time.Duration(s) * time.Second, cpu: time.Second, peakBytes: 5e6})
		}
		return samples
	}
	var out strings.Builder
	err := report(&out, "title", []result{{contender: "peer", samples: runs(7, 6, 30)}, {contender: ours, samples: runs(9, 1, 2)}})
	if err != nil || !strings.Contains(out.String(), "7.00 s (3.50x)") {
		t.Errorf("report = %v:\n%s", err, &out)
	}
}
