package main

import (
	"encoding/xml"
	"slices"
	"testing"
)

func TestChartHasBarsOnOneScale(t *testing.T) {
	c := &cluster{title: "Kafka <4>", topics: map[string]topic{"unique": {workload: workloads["unique"]}}}
	drawn := drawChart([]coldStart{{c, "unique", map[string]figures{streams: {wallFigure: 10}, ours: {wallFigure: 1}}}})
	var svg struct {
		Texts []string `xml:"text"`
		Rects []struct {
			Width float64 `xml:"width,attr"`
		} `xml:"rect"`
	}
	if err := xml.Unmarshal([]byte(drawn), &svg); err != nil {
		t.Fatalf("%v in:\n%s", err, drawn)
	}
	// The first is the background.
	if len(svg.Rects) != 3 || svg.Rects[2].Width != 10*svg.Rects[1].Width || !slices.Contains(svg.Texts, "10.00 s") {
		t.Errorf("want our bar, then one ten times as long:\n%s", drawn)
	}
}
