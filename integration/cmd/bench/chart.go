package main

import (
	"errors"
	"fmt"
	"html"
	"os"
	"strings"
)

// chartRows are the contenders that the chart shows, in order.
var chartRows = []struct{ contender, label string }{
	{ours, "tabled"},
	{franzGo, "franz-go into a map (not durable)"},
	{streamsEager, "Kafka Streams, tuned, no fetch wait"},
	{streams, "Kafka Streams, tuned"},
	{gokaView, "Goka"},
	{goTableView, "Go TableView (not durable)"},
	{javaTableView, "Java TableView (not durable)"},
}

func (b *bench) writeChart() error {
	if b.chart == "" {
		return nil
	}
	var standard []coldStart
	for _, c := range b.coldStarts {
		if !c.cluster.distant && (c.workload == "unique" || c.workload == "churn") {
			standard = append(standard, c)
		}
	}
	if standard == nil {
		return errors.New("there is nothing to chart: run the suite kafka or pulsar")
	}
	return os.WriteFile(b.chart, []byte(drawChart(standard)), 0o644)
}

// drawChart returns an SVG with a bar for each contender, all on one scale. It
// has a background of its own, as an image cannot tell a light page from a dark.
func drawChart(starts []coldStart) string {
	const width, barsAt, longestBar, rowHeight = 720, 264, 380, 24
	var slowest float64
	for _, start := range starts {
		for _, f := range start.medians {
			slowest = max(slowest, f[wallFigure])
		}
	}
	var body strings.Builder
	y := 28
	for _, start := range starts {
		y += rowHeight * 3 / 2
		heading := fmt.Sprintf("%s, %s: %s", start.cluster.title, start.workload, start.cluster.topics[start.workload].workload)
		fmt.Fprintf(&body, `<text x="16" y="%d" font-weight="600">%s</text>`+"\n", y, html.EscapeString(heading))
		for _, row := range chartRows {
			f, ok := start.medians[row.contender]
			if !ok {
				continue
			}
			y += rowHeight
			length, color := longestBar*f[wallFigure]/slowest, "#8c959f"
			if row.contender == ours {
				color = "#0969da"
			}
			fmt.Fprintf(&body, `<text x="%d" y="%d" text-anchor="end">%s</text>`, barsAt-8, y, row.label)
			fmt.Fprintf(&body, `<rect x="%d" y="%d" width="%.1f" height="16" rx="2" fill="%s"/>`, barsAt, y-13, length, color)
			fmt.Fprintf(&body, `<text x="%.1f" y="%d">%.2f s</text>`+"\n", barsAt+length+6, y, f[wallFigure])
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>%[3]s</title>
<rect width="%[1]d" height="%[2]d" rx="8" fill="#f6f8fa"/>
<text x="16" y="28" font-size="16" font-weight="600">%[3]s</text>
%[4]s</svg>
`, width, y+20, "Cold start: seconds until the table can be read", &body)
}
