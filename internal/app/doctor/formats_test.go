package doctor

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tabled/tabled/format/debezium"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

const placeholder = "__debezium_unavailable_value"

var asDebezium = debezium.Mapping(debezium.Options{})

func event(op, before, after string) string {
	return fmt.Sprintf(`{"before":%s,"after":%s,"source":{"connector":"postgresql"},"op":%q}`, before, after, op)
}

func inserted(row string) string { return event("c", "null", row) }

func withSchema(kind string, id int) string {
	return fmt.Sprintf(`{"schema":{"type":"struct","fields":[{"type":%q,"field":"id"}]},"payload":{"id":%d}}`, kind, id)
}

// logOf writes what [record] reads, a second apart. The key "-" is none.
func logOf(t *testing.T, texts ...string) log.Log {
	t.Helper()
	lg := open(t, log.CreateOptions{})
	for i, text := range texts {
		r := record(text, int64(i+1))
		if string(r.Key) == "-" {
			r.Key = nil
		}
		write(t, lg, 0, r)
	}
	return lg
}

func says(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q lacks %q", text, part)
		}
	}
}

func TestPlaceholdersCountOnlyInSurvivingRows(t *testing.T) {
	const text, inBytes = `"__debezium_unavailable_value"`, `"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="`
	lg := logOf(t,
		`{"id":1}=`+inserted(`{"id":1,"bio":`+text+`}`),
		`{"id":2}=`+inserted(`{"id":2,"photo":`+inBytes+`}`),
		`{"id":3}={"id":3,"tags":[`+text+`]}`,
		`{"id":4}=`+inserted(`{"id":4,"bio":`+text+`}`), `{"id":4}=`+event("u", `{"bio":`+text+`}`, `{"id":4,"bio":"mended"}`),
		`{"id":5}=`+inserted(`{"id":5,"bio":`+text+`}`), `{"id":5}`,
		`{"id":6}=`+inserted(`{"id":6,"bio":"asks what __debezium_unavailable_value is"}`))
	for _, report := range []Report{finds(t, lg, Options{}, ToastPlaceholders, FormatNotSet), findsAs(t, asDebezium, lg, Options{}, ToastPlaceholders)} {
		says(t, report.Findings[0].Problem, "3 rows", `column "bio"`, `column "photo"`, `column "tags"`)
		says(t, report.Findings[0].Cure, "REPLICA IDENTITY FULL")
	}
	findsAs(t, debezium.Mapping(debezium.Options{Placeholder: "gone"}), logOf(t, `{"id":1}={"id":1,"bio":"gone"}`), Options{}, ToastPlaceholders)
	report := finds(t, logOf(t, "k=\x00\x00\x00\x00\x01\x38"+placeholder), Options{}, ToastPlaceholders, FormatNotSet)
	says(t, report.Findings[1].Cure, "--format registry --registry URL")
}

func TestMixedKeyShapes(t *testing.T) {
	row := "=" + inserted(`{"id":1}`)
	for _, c := range []struct{ older, newer, want string }{
		{withSchema("int32", 1), withSchema("int64", 2), `are JSON with a schema of "id int64", but older ones are JSON with a schema of "id int32" (1 value)`},
		{withSchema("int32", 1), strings.Replace(withSchema("int32", 2), `"field"`, `"default":0,"field"`, 1), "another name, default or option"},
		{withSchema("int32", 1), `{"id":2}`, `are JSON of "id", but`},
		{`{"id":1}`, `{"user_id":2}`, `"user_id", but older ones are JSON of "id"`},
		{`{"id":1}`, `{"id":"2"}`, `"id text", but`},
		{`{"b":1,"a":1}`, `{"a":2,"b":2}`, `"a, b", but older ones are JSON of "b, a"`},
		{`{"id":1}`, "2", "are plain, but"},
		{"\x00\x00\x00\x00\x01\x02", "\x00\x00\x00\x00\x02\x04", "schema ID 2, but older ones are schema ID 1"},
	} {
		lg := logOf(t, c.older+row, c.newer+row)
		says(t, finds(t, lg, Options{}, MixedKeyShapes, FormatNotSet).Findings[0].Problem, c.want)
		if c.older == `{"b":1,"a":1}` {
			says(t, findsAs(t, asDebezium, lg, Options{}, MixedKeyShapes).Findings[0].Cure, "--key-columns a,b")
		} else if c.older[0] != 0 {
			says(t, findsAs(t, asDebezium, lg, Options{}, MixedKeyShapes).Findings[0].Problem, c.want)
		}
		// Once the older shape has no value left, it does no harm.
		finds(t, logOf(t, c.older+row, c.older, c.newer+row), Options{}, FormatNotSet)
	}
}

func TestARepairLeavesNoOlderShape(t *testing.T) {
	row := "=" + inserted(`{"id":1}`)
	findsAs(t, asDebezium, logOf(t, withSchema("int32", 1)+row, withSchema("int64", 2)+row, withSchema("int64", 1)), repair)
}

func TestOrdinaryTablesRaiseNoAlarm(t *testing.T) {
	number := func(n uint64) string { return string(binary.BigEndian.AppendUint64(nil, n)) }
	for name, texts := range map[string][]string{
		"keys of all kinds": {`{"a":1}=1`, `{"b":"x"}=2`, "plain=3", `[1]=4`, "{=5", "\x00=6", "\x00\x00\x00\x00\x01a=7", "\x00\x00\x00\x00\x02a=8"},
		"numbers":           {number(1<<24) + "=" + number(1798178884128), number(2<<24) + "=" + number(1798178884129)},
		"settings":          {`connector-a={"properties":{"unavailable.value.placeholder":"` + placeholder + `"}}`, "note=see " + placeholder},
		"one event of many": {"a=1", "b=2", "c=" + inserted(`{"id":1}`)},
	} {
		t.Run(name, func(t *testing.T) { finds(t, logOf(t, texts...), Options{}) })
	}
	const framed = "=\x00\x00\x00\x00\x01T"
	finds(t, logOf(t, number(1)+framed, number(1<<24)+framed, number(2<<24)+framed), Options{}, FormatNotSet)
	findsAs(t, asDebezium, logOf(t, `{"a":1,"b":"x"}=`+inserted(`{"a":1}`), `{"a":2,"b":null}=`+inserted(`{"a":2}`)), Options{})
}

func TestRecordsThatGiveNoRow(t *testing.T) {
	lg := logOf(t, "-="+inserted(`{"a":1}`), "-="+event("t", "null", "null"))
	for _, m := range []table.Mapping{{}, asDebezium} {
		report := findsAs(t, m, lg, Options{}, Truncated, NoPrimaryKey)
		says(t, report.Findings[0].Problem, "TRUNCATE", "0:1")
		says(t, report.Findings[1].Cure, "primary key")
	}
}

// reversed is a registry in whose wire format a value is its JSON, backwards.
type reversed struct{}

func (reversed) Key(context.Context, log.Record) ([]byte, bool, error) { return nil, false, nil }

func (reversed) Value(_ context.Context, r log.Record) ([]byte, bool, error) {
	return []byte(backwards(string(r.Value))), true, nil
}

func backwards(text string) string {
	b := []byte(text)
	slices.Reverse(b)
	return string(b)
}

func TestWhatOnlyTheFormatCanRead(t *testing.T) {
	lg := logOf(t, "-="+backwards(event("t", "null", "null")), "-="+backwards(inserted(`{"a":1}`)),
		"1="+backwards(inserted(`{"id":1,"bio":"`+placeholder+`"}`)))
	findsAs(t, debezium.Mapping(debezium.Options{Registry: reversed{}}), lg, Options{}, Truncated, ToastPlaceholders, NoPrimaryKey)
}

func TestAFaultIsNotJudgedByItsWords(t *testing.T) {
	byColumn := debezium.Mapping(debezium.Options{KeyColumns: []string{"TRUNCATED_AT"}})
	findsAs(t, byColumn, logOf(t, "-="+inserted(`{"a":1}`)), Options{}, MappingStops)

	quoting := table.Mapping{Map: func(_ context.Context, r log.Record) (table.Mapped, error) {
		return table.Mapped{Key: r.Key, Err: fmt.Errorf("cannot read %q", r.Value)}, nil
	}}
	findsAs(t, quoting, logOf(t, "k=unchanged TOAST"), Options{}, UnreadableRows)
}

func TestAMappingsErrors(t *testing.T) {
	faulty := table.Mapping{Map: func(_ context.Context, r log.Record) (table.Mapped, error) {
		switch string(r.Value) {
		case "bad":
			return table.Mapped{Key: r.Key, Err: errors.New("no\x1b good")}, nil
		case "panic":
			panic("boom")
		case "down":
			return table.Mapped{}, log.ErrUnavailable
		case "skip":
			return table.Mapped{}, nil
		}
		return table.Mapped{Key: r.Key, Value: r.Value}, nil
	}}
	report := findsAs(t, faulty, logOf(t, "a=bad", "b=bad", "b=good", "c=panic", "d=skip"), Options{}, MappingStops, UnreadableRows)
	says(t, report.Findings[0].Problem, "0:3", "boom")
	says(t, report.Findings[1].Problem, "1 row,", `"a" ("no\x1b good")`)
	if _, err := Examine(t.Context(), Table{Log: logOf(t, "a=down"), Mapping: faulty}, Options{}); !errors.Is(err, log.ErrUnavailable) {
		t.Errorf("with the registry down: %v", err)
	}
}

// folded maps log keys that differ only in case to one row.
var folded = table.Mapping{Map: func(_ context.Context, r log.Record) (table.Mapped, error) {
	return table.Mapped{Key: bytes.ToLower(r.Key), Value: r.Value}, nil
}}

func TestMappedRepairChangesNoRow(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			random, lg := rand.New(rand.NewPCG(seed, 1)), open(t, log.CreateOptions{Partitions: 3})
			for partition := range 3 {
				var records []log.Record
				for i := range 150 {
					key := []string{"ab", "Ab", "AB"}[random.IntN(3)] + strings.Repeat("\x00", random.IntN(60))
					records = append(records, record(key+[]string{"", fmt.Sprint("=", i)}[random.IntN(2)], 1+random.Int64N(4)))
				}
				write(t, lg, partition, records...)
			}
			before, status := foldAs(t, folded, lg)
			first := findsAs(t, folded, lg, Options{}, TwoSources)
			report := findsAs(t, folded, meddled{lg, func() {}}, repair, TwoSources)
			if after, _ := foldAs(t, folded, lg); !maps.Equal(before, after) || first.Rows != status.Rows {
				t.Errorf("counted %d rows of %d, and the repair turned %q into %q", first.Rows, status.Rows, before, after)
			}
			if report.Findings[0].Count >= first.Findings[0].Count {
				t.Errorf("%+v became %+v", first, report)
			}
		})
	}
}

func TestMappedRepairLastsThroughCompaction(t *testing.T) {
	lg := open(t, log.CreateOptions{Partitions: 2, TombstoneRetention: time.Millisecond})
	write(t, lg, 0, record("A=old", 1), record("B=old", 1), record("C=old", 1), record("c", 2))
	write(t, lg, 1, record("a=new", 2), record("b", 2))
	report := findsAs(t, folded, lg, repair, ShortTombstoneRetention)
	if report.DeletedSources != 3 {
		t.Errorf("deleted %d sources, want 3", report.DeletedSources)
	}
	for deadline := time.Now().Add(time.Minute); report.Records > 1 && time.Now().Before(deadline); {
		must(t, lg.Compact(t.Context()))
		report = findsAs(t, folded, lg, Options{}, ShortTombstoneRetention)
	}
	if rows, _ := foldAs(t, folded, lg); report.Records != 1 || !maps.Equal(rows, map[string]string{"a": "new@1:0"}) {
		t.Errorf("compaction left %d records and the rows %q", report.Records, rows)
	}
}

func TestRepairRefusesWhatWouldDeleteARow(t *testing.T) {
	refuses := func(m table.Mapping, lg log.Log, why ...string) {
		t.Helper()
		_, err := Examine(t.Context(), Table{Log: meddled{lg, func() { t.Error("wrote a tombstone") }}, Mapping: m}, repair)
		if !errors.Is(err, log.ErrRefused) {
			t.Fatalf("got %v, want it refused", err)
		}
		says(t, err.Error(), why...)
	}
	refuses(folded, logOf(t, "A=old", "a=new"), `"a"`, "delete the row", "new topic")

	byValue := table.Mapping{Map: func(_ context.Context, r log.Record) (table.Mapped, error) {
		if r.Value == nil {
			return table.Mapped{Key: r.Key}, nil
		}
		return table.Mapped{Key: r.Value, Value: r.Value}, nil
	}}
	lg := open(t, log.CreateOptions{Partitions: 2})
	write(t, lg, 0, record("x=row", 1))
	write(t, lg, 1, record("y=row", 2))
	refuses(byValue, lg, "does not name the row")

	// With no format, the old key seems to have two sources of its own.
	row := "=" + inserted(`{"id":1}`)
	lg = open(t, log.CreateOptions{Partitions: 2})
	write(t, lg, 0, record(`{"id":1}`+row, 1), record(`{"key":1}`+row, 3))
	write(t, lg, 1, record(`{"id":1}`+row, 2))
	refuses(table.Mapping{}, lg, "give the table's format")

	write(t, lg, 1, log.Record{Value: []byte(event("t", "null", "null"))})
	refuses(asDebezium, lg, "format stops")
}

func TestRepairKeepsAWriteUnderAnotherLogKey(t *testing.T) {
	lg := open(t, log.CreateOptions{Partitions: 2})
	write(t, lg, 0, record("A=old", 1))
	write(t, lg, 1, record("a=new", 2))
	report := findsAs(t, folded, meddled{lg, func() { write(t, lg, 0, record("a=newest", 3)) }}, repair, TwoSources)
	if rows, _ := foldAs(t, folded, lg); report.DeletedSources != 0 || rows["a"] != "newest@0:1" {
		t.Errorf("deleted %d sources and left %q", report.DeletedSources, rows)
	}
}
