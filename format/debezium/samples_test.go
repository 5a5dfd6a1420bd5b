package debezium_test

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tabled/tabled/format/debezium"
	"github.com/tabled/tabled/internal/testkit/sampletest"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

func sampleLines(t *testing.T, name string) []string {
	t.Helper()
	data, err := os.ReadFile(sampletest.Path(t, name))
	must(t, err)
	return strings.Split(strings.TrimSpace(string(data)), "\n")
}

// dump reads what kcat -J printed.
func dump(t *testing.T, name string) (records topic) {
	t.Helper()
	for _, line := range sampleLines(t, "debezium/"+name+".jsonl") {
		entry := gjson.Parse(line)
		text := func(name string) string {
			if v := entry.Get(name); v.Type == gjson.String {
				return v.Str
			}
			return none
		}
		r, partition := record(text("key"), text("payload")), entry.Get("partition").Int()
		r.Time = time.UnixMilli(entry.Get("ts").Int())
		records[partition] = append(records[partition], r)
	}
	return records
}

// selected returns the database's own rows by key, respelled in the two ways that
// are documented: bytea in base64, and UTC as Z.
func selected(t *testing.T, name string, keyColumns ...string) map[string]string {
	t.Helper()
	rows := map[string]string{}
	for _, line := range sampleLines(t, "debezium/select/"+name+".jsonl") {
		var parts []string
		for _, column := range keyColumns {
			parts = append(parts, gjson.Get(line, column).String())
		}
		line = regexp.MustCompile(`\\\\x[0-9a-f]*`).ReplaceAllStringFunc(line, func(bytea string) string {
			raw, err := hex.DecodeString(bytea[3:])
			must(t, err)
			return base64.StdEncoding.EncodeToString(raw)
		})
		var row bytes.Buffer
		must(t, json.Compact(&row, []byte(strings.ReplaceAll(line, `+00:00"`, `Z"`))))
		rows[debezium.Key(parts...)] = row.String()
	}
	return rows
}

// except replaces text in one row of the database's, where the log differs.
func except(t *testing.T, rows map[string]string, key string, oldAndNew ...string) map[string]string {
	t.Helper()
	for i := 0; i < len(oldAndNew); i += 2 {
		if !strings.Contains(rows[key], oldAndNew[i]) {
			t.Fatalf("row %s has no %s", key, oldAndNew[i])
		}
		rows[key] = strings.Replace(rows[key], oldAndNew[i], oldAndNew[i+1], 1)
	}
	return rows
}

func TestPostgreSQLSamples(t *testing.T) {
	const big = "9007199254740993"
	// Rows that were not touched since ADD COLUMN lack the column.
	customers := func() map[string]string {
		rows := selected(t, "customers", "id")
		for _, key := range []string{"1", "45", "50", "52"} {
			except(t, rows, key, `,"tier":"basic"`, "")
		}
		return rows
	}
	// At its defaults the connector sends placeholders, and a default for NULL.
	untuned := except(t, customers(), "46", `"tier":null`, `"tier":"basic"`)
	untuned["50"], untuned["52"] = `error: …column "bio"`, `error: …column "bio"`
	types := except(t, selected(t, "types", "id"), big, `"def":null`, `"def":"dflt"`)
	types["2"] = `error: …column "tb"`
	// Without a schema, strings stay as the connector sent them.
	tunedTypes := except(t, selected(t, "types", "id"), "2", `2.00`, `"2.00"`)
	except(t, tunedTypes, big, `1234.56`, `"1234.56"`, `1.5`, `"1.5"`, `03:04:05.123456"`, `03:04:05.123456Z"`,
		`"2024-01-02"`, `"2024-01-02Z"`, `{"a":[true,null],"b":1}`, `"{\"a\": [true, null], \"b\": 1}"`)
	// The cleaner purged the tombstone, and kept the row under its narrower key.
	zombie := selected(t, "widen", "id")
	zombie["2"] = `{"id":2,"v":"before"}`

	want := map[string]result{
		"noschema.customers":         {rows: untuned},
		"withschema.customers":       {rows: untuned},
		"unwrap.customers":           {rows: untuned},
		"tuned.customers":            {rows: customers()},
		"noschema.lines":             {rows: selected(t, "lines", "ord", "line")},
		"withschema.lines":           {rows: selected(t, "lines", "ord", "line")},
		"withschema.types":           {rows: types},
		"tuned.types":                {rows: tunedTypes},
		"withschema.ren":             {rows: except(t, selected(t, "ren", "ren_id"), "3", "ren_id", "id"), twoSources: 2},
		"withschema.widen":           {rows: selected(t, "widen", "id"), twoSources: 2},
		"withschema.widen.compacted": {rows: zombie, twoSources: 1},
		"keyless.nopk":               {stopped: "…none of the 4 records"},
		"keyless.trunc":              {stopped: "…truncated"},
	}
	files, err := filepath.Glob(filepath.Join(sampletest.Path(t, "debezium"), "*.jsonl"))
	must(t, err)
	if len(files) != len(want) {
		t.Errorf("there are %d samples, and %d are tested", len(files), len(want))
	}
	for name, want := range want {
		t.Run(name, func(t *testing.T) { fold(t, dump(t, name), plain).check(t, want) })
	}
	t.Run("keyless.nopk by column", func(t *testing.T) {
		fold(t, dump(t, "keyless.nopk"), debezium.Options{KeyColumns: []string{"a"}}).
			check(t, result{rows: selected(t, "nopk", "a")})
	})
}

func TestSampleTypesDecode(t *testing.T) {
	type row struct {
		ID    int64
		N, NV json.Number
		TS, D debezium.Time
		TZ    time.Time
		B     []byte
		Arr   []string
		F     debezium.Float
	}
	for _, name := range []string{"withschema.types", "tuned.types"} {
		lg := newLog(t)
		dump(t, name).appendTo(t, lg)
		view, err := table.Open(t.Context(), lg, table.JSON[row](), table.Options{Mapping: debezium.Mapping(plain)})
		must(t, err)
		got, _, err := view.Get("9007199254740993")
		must(t, err)
		must(t, view.Close())
		ts := time.Date(2024, 1, 2, 3, 4, 5, 123456000, time.UTC)
		if got.ID != 9007199254740993 || got.N != "1234.56" || got.NV != "1.5" || !got.TS.Time.Equal(ts) ||
			!got.D.Time.Equal(ts.Truncate(24*time.Hour)) || !got.TZ.Equal(ts.Add(-2*time.Hour)) ||
			string(got.B) != "\x00\xff\x10" || strings.Join(got.Arr, " ") != "a b" || !math.IsNaN(float64(got.F)) {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestMySQLSample(t *testing.T) {
	var values []log.Record
	want := map[string]string{}
	for _, line := range sampleLines(t, "debezium-mysql.jsonl") {
		values = append(values, record(none, line))
		if id := gjson.Get(line, "after.id"); id.Int() >= 101 && id.Int() <= 110 {
			want[id.Raw] = gjson.Get(line, "after").Raw
		}
	}
	if len(want) != 10 {
		t.Fatalf("the sample has %d of the ids 101 to 110", len(want))
	}
	fold(t, topic{values}, byID).check(t, result{rows: want})
	fold(t, topic{values}, plain).check(t, result{stopped: "…none of the 16 records"})
}
