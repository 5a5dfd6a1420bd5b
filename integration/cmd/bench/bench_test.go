package main

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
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
		_, err := measure(contender).trial(name, topic{contents: of("a", "1", "b", "2")}).run(t.Context(), t.TempDir())
		if (err == nil) != c.ok {
			t.Errorf("%s: error %v", name, err)
		}
	}
}

func TestTrialsAlternateAndGiveMedians(t *testing.T) {
	var out strings.Builder
	var order string
	taking := func(name string, seconds ...float64) trial {
		return trial{name, func(context.Context, string) (figures, error) {
			f := figures{wallFigure: seconds[0]}
			order, seconds = order+name, seconds[1:]
			return f, nil
		}}
	}
	b := &bench{plan: plan{runs: 3}, dir: t.TempDir(), out: &out}
	medians, err := b.alternate(t.Context(), "title", taking("a", 9, 1, 2), taking("b", 7, 6, 30))
	if err != nil || order != "abbaab" || medians["a"][wallFigure] != 2 || !strings.Contains(out.String(), "7.00 (3.50x, 0.78 to 15.00)") {
		t.Errorf("alternate = %v, %v in the order %s:\n%s", medians, err, order, &out)
	}
}

func TestSummaryMarksMissedTargets(t *testing.T) {
	var out strings.Builder
	b := &bench{}
	b.judgeSpeed("near", figures{wallFigure: 1}, "peer", figures{wallFigure: 5.99}, 6)
	b.judgeSpeed("there", figures{wallFigure: 1}, "peer", figures{wallFigure: 6}, 6)
	err := summarize(&out, b.verdicts)
	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	if err != nil || lines[0] != "1 of 2 targets met" || !strings.HasSuffix(lines[2], "MISSED") || !strings.HasSuffix(lines[3], "met") {
		t.Errorf("summarize = %v:\n%s", err, &out)
	}
}
