package debezium_test

import (
	"encoding/json"
	"math"
	"testing"
	"time"

	"github.com/tabled/tabled/format/debezium"
)

// decodes checks that each text gives its value, which survives being encoded
// where it can be, and that the bad ones are refused.
func decodes[T comparable](t *testing.T, good map[string]T, bad ...string) {
	t.Helper()
	for text, want := range good {
		var got, again T
		if err := json.Unmarshal([]byte(text), &got); err != nil || got != want {
			t.Errorf("%s = %v, %v; want %v", text, got, err, want)
		}
		if data, err := json.Marshal(got); err == nil && (json.Unmarshal(data, &again) != nil || again != want) {
			t.Errorf("%s is encoded as %s", text, data)
		}
	}
	for _, text := range bad {
		var got T
		if json.Unmarshal([]byte(text), &got) == nil {
			t.Errorf("%s = %v, want an error", text, got)
		}
	}
}

func TestTime(t *testing.T) {
	midnight := time.Date(2024, 2, 29, 0, 0, 0, 0, time.UTC)
	decodes(t, map[string]debezium.Time{
		`null`:                    {},
		`"2024-02-29"`:            {Time: midnight},
		`"2024-02-29Z"`:           {Time: midnight},
		`"2024-02-29T00:00:01.5"`: {Time: midnight.Add(1500 * time.Millisecond)},
		`"2024-02-29T01:00:00Z"`:  {Time: midnight.Add(time.Hour)},
		`"0044-03-15 BC"`:         {Time: time.Date(-43, 3, 15, 0, 0, 0, 0, time.UTC)},
		`"12345-06-07"`:           {Time: time.Date(12345, 6, 7, 0, 0, 0, 0, time.UTC)},
		`"infinity"`:              {Inf: 1},
		`"-infinity"`:             {Inf: -1},
	}, `""`, `19724`, `"2023-02-29"`, `"x-01-01"`)
}

func TestDuration(t *testing.T) {
	decodes(t, map[string]debezium.Duration{
		`"01:02:03.5"`:        debezium.Duration(3723500 * time.Millisecond),
		`"01:00:00Z"`:         debezium.Duration(time.Hour),
		`"-838:00:00"`:        debezium.Duration(-838 * time.Hour),
		`"3 days"`:            debezium.Duration(72 * time.Hour),
		`"-1 days +02:00:00"`: debezium.Duration(-22 * time.Hour),
	}, `""`, `5`, `"1 mon"`, `"200000 days"`)
}

func TestFloat(t *testing.T) {
	decodes(t, map[string]debezium.Float{
		`null`:                0,
		`1.5`:                 1.5,
		`"1234.56"`:           1234.56,
		`"Infinity"`:          debezium.Float(math.Inf(1)),
		`"NEGATIVE_INFINITY"`: debezium.Float(math.Inf(-1)),
	}, `"AeJA"`, `true`)
	var f debezium.Float
	if err := json.Unmarshal([]byte(`"NaN"`), &f); err != nil || !math.IsNaN(float64(f)) {
		t.Errorf("NaN = %v, %v", f, err)
	}
	if data, err := json.Marshal(f); string(data) != `"NaN"` {
		t.Errorf("NaN is encoded as %s, %v", data, err)
	}
}
