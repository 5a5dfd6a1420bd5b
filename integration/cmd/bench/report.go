package main

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// result is all the runs of one trial.
type result struct {
	name string
	runs []figures
}

func (r result) medians() figures {
	all := map[string][]float64{}
	for _, run := range r.runs {
		for name, value := range run {
			all[name] = append(all[name], value)
		}
	}
	medians := figures{}
	for name, values := range all {
		slices.Sort(values)
		medians[name] = (values[(len(values)-1)/2] + values[len(values)/2]) / 2
	}
	return medians
}

func (f figures) String() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(f)) {
		parts = append(parts, number(f[name])+" "+name)
	}
	return strings.Join(parts, ", ")
}

// number prints three digits or more, and no exponent.
func number(value float64) string {
	decimals := 0
	for size := math.Abs(value); size > 0 && size < 100 && decimals < 9; size *= 10 {
		decimals++
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}

// spread returns the least and the greatest ratio of a figure to another result's in the same round.
func (r result) spread(base result, figure string) (least, most float64) {
	least = math.Inf(1)
	for round, run := range r.runs {
		ratio := run[figure] / base.runs[round][figure]
		least, most = min(least, ratio), max(most, ratio)
	}
	return least, most
}

// report prints each median, with its ratio to the first result's and that ratio's spread.
func report(out io.Writer, title string, results []result) error {
	every := figures{}
	for _, r := range results {
		maps.Copy(every, r.medians())
	}
	columns := slices.Sorted(maps.Keys(every))
	rows := [][]string{append([]string{"contender"}, columns...)}
	for i, r := range results {
		row, medians, base := []string{r.name}, r.medians(), results[0].medians()
		for _, column := range columns {
			switch value, ok := medians[column]; {
			case !ok:
				row = append(row, "")
			case i == 0 || base[column] == 0:
				row = append(row, number(value))
			default:
				least, most := r.spread(results[0], column)
				row = append(row, fmt.Sprintf("%s (%.2fx, %.2f to %.2f)", number(value), value/base[column], least, most))
			}
		}
		rows = append(rows, row)
	}
	return printTable(out, title, rows)
}

func summarize(out io.Writer, verdicts []verdict) error {
	rows := [][]string{{"what", "tabled", "beside", "theirs", "result", "target", ""}}
	met := 0
	for _, v := range verdicts {
		mark := "MISSED"
		if v.met {
			mark = "met"
			met++
		}
		rows = append(rows, []string{v.what, number(v.ours) + " " + v.unit, v.peer, number(v.theirs) + " " + v.unit, v.result, v.target, mark})
	}
	return printTable(out, fmt.Sprintf("%d of %d targets met", met, len(verdicts)), rows)
}

func printTable(out io.Writer, title string, rows [][]string) error {
	var text strings.Builder
	text.WriteString("\n" + title + "\n")
	for _, row := range rows {
		text.WriteString(strings.Join(row, "\t") + "\n")
	}
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	if _, err := io.WriteString(table, text.String()); err != nil {
		return err
	}
	return table.Flush()
}
