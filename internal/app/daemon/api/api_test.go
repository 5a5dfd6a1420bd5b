package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/tabled/tabled/internal/app/rowio/jsonl"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/statestore"
	"github.com/tabled/tabled/table"
)

func carried[T any](t *testing.T, body T) (received T) {
	t.Helper()
	text, err := Marshal(body)
	if err == nil {
		err = Unmarshal(text, &received)
	}
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return received
}

func TestEachCodeGivesBackItsErrorAndIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../../../docs/http.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, kind := range kinds {
		sent := fmt.Errorf("a cause: %w", kind.err)
		got := carried(t, ProblemOf(sent))
		if got.Code != kind.code || !errors.Is(got, kind.err) || got.Error() != sent.Error() {
			t.Errorf("%s came back as %+v", kind.code, got)
		}
		if row := fmt.Sprintf("| `%s` | %d |", kind.code, kind.status); !bytes.Contains(manual, []byte(row)) {
			t.Errorf("the manual lacks %s", row)
		}
	}
}

func TestTheCodeOfAnErrorWithSeveralCauses(t *testing.T) {
	for want, err := range map[string]error{
		"unknown_outcome": &table.PartialError{Err: log.ErrTooLarge},
		"not_ready":       fmt.Errorf("%w: %w", table.ErrNotReady, context.DeadlineExceeded),
		"behind":          fmt.Errorf("%w: %w", table.ErrBehind, log.ErrUnavailable),
		"too_large":       &statestore.TooLargeError{},
		"internal":        errors.New("anything else"),
	} {
		if got := ProblemOf(err).Code; got != want {
			t.Errorf("%v has the code %s, want %s", err, got, want)
		}
	}
	resume := log.Start("id").With(1, log.OffsetAt(7), "c")
	if lag, ok := errors.AsType[*table.LagError](carried(t, ProblemOf(&table.LagError{Resume: resume}))); !ok || lag.Resume.String() != resume.String() {
		t.Errorf("a lagged watch resumes at %v", lag)
	}
}

func TestScreenRefusesOnlyHalvesOfPairs(t *testing.T) {
	for text, whole := range map[string]bool{
		`\ud83d\ude00`: true, `\uD83D\uDE00\ud83d\ude00`: true, `\\ud800`: true, `\ud7ff\ue000`: true, `\",`: true,
		`\ud83d`: false, `\uDE00`: false, `\ud83d\u0041`: false, `\\\ud800`: false, `\ud83d\ude00\ude00`: false, `\ud7ff\ud800`: false,
	} {
		if _, err := Screen([]byte(`"` + text + `"`)); (err == nil) != whole {
			t.Errorf("%s: %v", text, err)
		}
	}
	if _, err := Screen([]byte(`"\"` + strings.Repeat(",", maxItems) + `"`)); err != nil {
		t.Errorf("commas in a string: %v", err)
	}
}

func FuzzAnyBytesAreCarried(f *testing.F) {
	f.Add("", []byte{}, int64(0))
	f.Add("\xff", []byte("<\u2028\x00\ufffd"), int64(1769851800123))
	f.Add(`\ud800`, []byte{0xfe}, int64(1769851800123456)) // microseconds, taken for milliseconds
	f.Fuzz(func(t *testing.T, key string, value []byte, millis int64) {
		value = append([]byte{}, value...)
		same := func(got, want any, err error) {
			t.Helper()
			if err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("got %#v, %v, want %#v", got, err, want)
			}
		}
		row := table.Row[[]byte]{
			Key: key, Value: value, Version: log.EventID{Partition: 1, Offset: log.OffsetOf(2, 3, 4)},
			Time: time.UnixMilli(millis).UTC(), Headers: []log.Header{{Key: key}, {Key: key, Value: value}},
		}
		row.LogKey = []byte(key + "k")
		var printed Row
		var gotRow table.Row[[]byte]
		err := json.Unmarshal(jsonl.Entry{Row: row}.AppendWithMetadata(nil), &printed)
		if err == nil {
			gotRow, err = printed.Decode()
		}
		same(gotRow, row, err)

		for _, record := range []log.Record{{Key: []byte(key)}, {Key: []byte(key), Value: value, Time: row.Time, Headers: row.Headers}} {
			got, err := carried(t, RecordOf(record)).Decode()
			same(got, record, err)
		}

		patch := table.Patch[[]byte]{Set: map[string][]byte{key: value}, Delete: []string{key + "x"}}
		conditions := map[string]table.Condition{key: table.IfVersion(row.Version), key + "y": table.IfAbsent()}
		gotPatch, gotConditions, err := carried(t, PatchOf(patch, conditions)).Decode()
		same(gotPatch, patch, err)
		same(gotConditions, conditions, err)

		state := statestore.State{Version: 3, Values: map[string]string{key: string(value)}}
		var wire State
		var gotState statestore.State
		if err = json.Unmarshal(jsonl.AppendState(nil, state), &wire); err == nil {
			gotState, err = wire.Decode()
		}
		same(gotState, state, err)
	})
}

func TestARepeatedFieldIsRefused(t *testing.T) {
	for body, repeated := range map[string]bool{
		`{"rows":[],"rows":[]}`:                                                true,
		`{"rows":[], "ROWS" : []}`:                                             true,
		`{"rows":[],"r\u006fws":[]}`:                                           true,
		`{"rows":[],"rowſ":[]}`:                                                true,
		`{"rows":[{"key":"a","\u212aey":"b","value":""}]}`:                     true,
		`{"rows":[{"key":"a\\","value":"keep","value":null}]}`:                 true,
		`{"conditions":[{"key":"a"}],"rows":[],"conditions":[]}`:               true,
		`{"rows":[{"key":"key","value":"\"key\":}"},{"key":"{"}]}`:             false,
		`{"rows":[{"key":"a"}],"conditions":[{"Key":"a","version":"absent"}]}`: false,
	} {
		err := Unmarshal([]byte(body), new(Patch))
		if (err != nil) != repeated || repeated && !strings.Contains(err.Error(), "twice") {
			t.Errorf("%s: %v", body, err)
		}
	}
}
