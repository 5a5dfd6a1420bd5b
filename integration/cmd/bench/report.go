package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
)

// result is one contender's runs of one measurement on one topic.
type result struct {
	contender string
	measure   measure
	samples   []sample
}

func (r result) median(of func(sample) float64) float64 {
	var values []float64
	for _, s := range r.samples {
		values = append(values, of(s))
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

var columns = []struct {
	title, format string
	of            func(sample) float64
}{
	{"time", "%.2f s", func(s sample) float64 { return s.wall.Seconds() }},
	{"CPU", "%.2f s", func(s sample) float64 { return s.cpu.Seconds() }},
	{"peak memory", "%.0f MB", func(s sample) float64 { return float64(s.peakBytes) / 1e6 }},
}

// report prints each median with its ratio to ours, if we took part.
func report(out io.Writer, title string, results []result) error {
	base := slices.IndexFunc(results, func(r result) bool { return r.contender == ours })
	var text strings.Builder
	fmt.Fprintf(&text, "\n%s\ncontender", title)
	for _, c := range columns {
		text.WriteString("\t" + c.title)
	}
	text.WriteString("\ttime of each run\n")
	for i, r := range results {
		text.WriteString(r.contender)
		for _, c := range columns {
			fmt.Fprintf(&text, "\t"+c.format, r.median(c.of))
			if base >= 0 && i != base {
				fmt.Fprintf(&text, " (%.2fx)", r.median(c.of)/results[base].median(c.of))
			}
		}
		var times []string
		for _, s := range r.samples {
			times = append(times, fmt.Sprintf("%.2f", s.wall.Seconds()))
		}
		text.WriteString("\t" + strings.Join(times, " ") + "\n")
	}
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	if _, err := io.WriteString(table, text.String()); err != nil {
		return err
	}
	return table.Flush()
}
