package compat

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
)

func openLog(t *testing.T, cfg embedded.Config) *embedded.Log {
	t.Helper()
	cfg.ManualCompaction = true
	lg, err := embedded.Open(t.Context(), cfg)
	must(t, err)
	t.Cleanup(func() { must(t, lg.Close()) })
	return lg
}

// appendTo stores one batch, in which "a=1 b" is a value for a and a tombstone for b.
func appendTo(t *testing.T, lg log.Log, partition int, text string, more ...log.Record) {
	t.Helper()
	var records []log.Record
	for field := range strings.FieldsSeq(text) {
		key, value, set := strings.Cut(field, "=")
		r := log.Record{Key: []byte(key)}
		if set {
			r.Value = []byte(value)
		}
		records = append(records, r)
	}
	_, err := lg.Append(t.Context(), partition, append(records, more...), nil)
	must(t, err)
}

// oddRecords have every kind of key, value, header and time.
var oddRecords = []log.Record{
	{Key: []byte("headers"), Value: []byte("h"), Headers: []log.Header{
		{Key: "twice", Value: []byte("1")}, {Key: "twice", Value: []byte("2")}, {Key: "empty", Value: []byte{}}, {Key: "nil"},
	}},
	{Key: []byte("\x00\xff"), Value: []byte("\r\n\x00\xfe"), Time: time.Date(1999, 12, 31, 23, 59, 59, 123e6, time.UTC)},
	{Key: []byte("empty"), Value: []byte{}},
	{Key: []byte{}, Value: []byte("of the empty key")},
	{Value: []byte("of no key")},
}

func quote(data []byte) string {
	if data == nil {
		return "nil"
	}
	return fmt.Sprintf("%q", data)
}

func metadata(at time.Time, headers []log.Header) string {
	text := at.UTC().Format(time.RFC3339Nano)
	for _, h := range headers {
		text += " " + h.Key + ":" + quote(h.Value)
	}
	return text
}

// readOut writes out each batch from a position on, and returns where it ended.
func readOut(t *testing.T, lg log.Log, from log.Position) (string, log.Position, error) {
	t.Helper()
	end, err := lg.End(t.Context())
	must(t, err)
	var text strings.Builder
	errEnd := errors.New("the end")
	for partition, last := range end.Offsets() {
		err := lg.Read(t.Context(), from, []int{partition}, func(b *log.Batch) error {
			if from = from.With(partition, b.Next, b.Checkpoint); len(b.Records) > 0 {
				fmt.Fprintln(&text, "batch")
			}
			for _, r := range b.Records {
				fmt.Fprintf(&text, "  %d:%v %s = %s at %s\n", partition, r.Offset, quote(r.Key), quote(r.Value), metadata(r.Time, r.Headers))
			}
			if b.Next == last {
				return errEnd
			}
			return nil
		})
		if !errors.Is(err, errEnd) {
			return "", from, err
		}
		fmt.Fprintf(&text, "partition %d ends at %v\n", partition, last)
	}
	return text.String(), from, nil
}

// frozenLog has three partitions: one that is compacted, with a purged and a kept
// tombstone; one of several segments; and an empty one. It was written in two
// openings. Beside it are the positions of two readers.
func frozenLog(t *testing.T) string {
	return Dir(t, "log-1", func(dir string) {
		synctest.Test(t, func(t *testing.T) {
			cfg := embedded.Config{Dir: filepath.Join(dir, "log"), SegmentBytes: 200, IfMissing: log.CreateOptions{Partitions: 3, TombstoneRetention: time.Hour}}
			lg := openLog(t, cfg)
			keepPosition := func(name string) {
				info, err := lg.Info(t.Context())
				must(t, err)
				_, position, err := readOut(t, lg, log.Start(info.ID))
				must(t, err)
				must(t, write(filepath.Join(dir, name), []byte(position.String())))
			}
			appendTo(t, lg, 0, "a=1 b=1 purged=1 deleted=1")
			keepPosition("stale.position")
			appendTo(t, lg, 0, "purged a=2")
			time.Sleep(2 * time.Hour)
			appendTo(t, lg, 0, "deleted c=1")
			must(t, lg.Compact(t.Context()))
			keepPosition("good.position")
			must(t, lg.Close())

			lg = openLog(t, cfg)
			appendTo(t, lg, 0, "b=2 c")
			appendTo(t, lg, 1, "", oddRecords...)
			appendTo(t, lg, 1, "d=1")
			appendTo(t, lg, 1, "d=2")
		})
	})
}

func TestFrozenLog(t *testing.T) {
	dir := frozenLog(t)
	lg := openLog(t, embedded.Config{Dir: filepath.Join(dir, "log"), MustExist: true})
	info, err := lg.Info(t.Context())
	must(t, err)
	all, end, err := readOut(t, lg, log.Position{})
	must(t, err)
	good := readPosition(t, filepath.Join(dir, "good.position"))
	rest, _, err := readOut(t, lg, good)
	must(t, err)
	Expect(t, "log-1.txt", fmt.Sprintf("log %s, %d partitions, tombstones kept for %v\n%s\nfrom the position %v\n%s%s",
		info.ID, info.Partitions, info.TombstoneRetention, all, good, Position(good), rest))
	if _, _, err := readOut(t, lg, readPosition(t, filepath.Join(dir, "stale.position"))); !errors.Is(err, log.ErrStale) {
		t.Errorf("a reader that missed the purged tombstone gets %v, want ErrStale", err)
	}

	appendTo(t, lg, 0, "later=1")
	must(t, lg.Compact(t.Context()))
	if text, _, err := readOut(t, lg, end); !strings.Contains(text, `0:10 "later" = "1"`) {
		t.Errorf("after an append and a compaction, the log goes on with %q, %v", text, err)
	}
}

func TestFrozenNewerLogIsRefused(t *testing.T) {
	for _, file := range []string{"log.json", "partition-0/manifest.json", "partition-2/manifest.json"} {
		t.Run(file, func(t *testing.T) {
			cfg := embedded.Config{Dir: filepath.Join(frozenLog(t), "log")}
			Replace(t, filepath.Join(cfg.Dir, file), `"format":1`, `"format":2`)
			Untouched(t, cfg.Dir, func() {
				_, err := embedded.Open(t.Context(), cfg)
				wantNewer(t, err)
				if err := embedded.Create(t.Context(), cfg, log.CreateOptions{}); err == nil {
					t.Error("Create made a log over it")
				}
			})
		})
	}
}

func TestFrozenNewerCheckpointIsRefused(t *testing.T) {
	dir := frozenLog(t)
	from := readPosition(t, filepath.Join(dir, "good.position"))
	from = from.With(0, from.Offset(0), "2"+from.Checkpoint(0)[1:])
	_, _, err := readOut(t, openLog(t, embedded.Config{Dir: filepath.Join(dir, "log")}), from)
	wantNewer(t, err)
}

func wantNewer(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, log.ErrFormat) {
		t.Errorf("a newer format gives %v, want ErrFormat", err)
	}
}
