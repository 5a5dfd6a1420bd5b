package logtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tabled/tabled/log"
)

func appendStoresBatches(t *testing.T, h Harness) {
	f := newFixture(t, h, log.CreateOptions{Partitions: 2})
	var want, got []string
	for _, size := range []int{1, 3, 1, 500, 2} {
		var records []log.Record
		for i := range size {
			records = append(records, put(fmt.Sprint(len(want), "/", i), "v"))
		}
		want = append(want, fmt.Sprint(f.append(1, records...), describeAll(records)))
	}
	for _, b := range f.all() {
		if n := len(b.Records); n > 0 {
			got = append(got, fmt.Sprint(log.EventID{Partition: b.Partition, Offset: b.Records[n-1].Offset}, describeAll(b.Records)))
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("the batches are\n%.60q, want\n%.60q", got, want)
	}
}

func appendIgnoresOffsets(t *testing.T, h Harness) {
	f := newFixture(t, h, log.CreateOptions{})
	a, b := put("a", "1"), put("b", "2")
	a.Offset, b.Offset = log.OffsetOf(1<<40, 0, 900), log.OffsetAt(7)
	if id := f.append(0, a, b); id.Offset == b.Offset {
		t.Errorf("Append used the record's own offset, %v", id)
	}
	f.wantRecords(f.all(), 0, "a=1", "b=2")
}

func appendStoresTime(t *testing.T, h Harness) {
	f := newFixture(t, h, log.CreateOptions{})
	before := time.Now().Truncate(time.Millisecond)
	records := []log.Record{put("a", "1"), put("b", "2"), put("c", "3")}
	records[0].Time = before.Add(-time.Minute + 400*time.Microsecond)
	records[1].Time = before.Add(-time.Hour)
	f.append(0, records...)
	after := time.Now()
	got := f.all().records(0)
	if len(got) != len(records) {
		t.Fatalf("read %q", describeAll(got))
	}
	for i, r := range records[:2] {
		if want := r.Time.Truncate(time.Millisecond); !got[i].Time.Equal(want) {
			t.Errorf("record %d has the time %v, want %v", i, got[i].Time, want)
		}
	}
	if stamp := got[2].Time; stamp.Before(before) || stamp.After(after) {
		t.Errorf("a zero time was stored as %v, want between %v and %v", stamp, before, after)
	}
}

func appendBorrows(t *testing.T, h Harness) {
	f := newFixture(t, h, log.CreateOptions{})
	records := []log.Record{put("a", "1"), put("b", "2")}
	records[0].Headers = []log.Header{{Key: "h", Value: []byte("x")}}
	original := cloneRecords(records)
	f.append(0, records...)
	if !reflect.DeepEqual(records, original) {
		t.Errorf("Append changed its records to %+v", records)
	}
	clear(records[0].Key)
	clear(records[0].Value)
	clear(records[0].Headers[0].Value)
	clear(records)
	f.wantRecords(f.all(), 0, "a=1 h:x", "b=2")
}

func appendKeepsShapes(t *testing.T, h Harness) {
	f := newFixture(t, h, log.CreateOptions{})
	headed := func(key string, headers ...log.Header) log.Record {
		return log.Record{Key: []byte(key), Value: []byte("v"), Headers: headers}
	}
	text := func(key, value string) log.Header { return log.Header{Key: key, Value: []byte(value)} }
	canonical := func(r log.Record) string {
		if h.TextHeadersOnly {
			r.Headers = slices.SortedFunc(slices.Values(r.Headers), func(a, b log.Header) int { return strings.Compare(a.Key, b.Key) })
		}
		return describe(r)
	}
	var want, got []string
	for _, c := range []struct {
		record  log.Record
		refused bool
	}{
		{put("鍵 \x00\n", "\x00\xff\xfe"), false},
		{tombstone("gone"), false},
		{put("empty value", ""), h.NoEmptyValues},
		{put("", "empty key"), h.TextKeysOnly},
		{put("\xff\x00\xc3", "binary key"), h.TextKeysOnly},
		{log.Record{Value: []byte("no key")}, h.NoKeyless},
		{headed("headers", text("z", "1"), text("é", "ü"), text("a", "")), false},
		{log.Record{Key: []byte("tombstone with a header"), Headers: []log.Header{text("why", "left")}}, false},
		{headed("repeated header", text("a", "2"), text("b", "3"), text("a", "1")), h.TextHeadersOnly},
		{headed("nil header", log.Header{Key: "a"}), h.TextHeadersOnly},
		{headed("binary header", text("a", "\xff\x00")), h.TextHeadersOnly},
	} {
		// A refusal must take the good record beside it too.
		records := []log.Record{put("beside "+strconv.Itoa(len(want)), "v"), c.record}
		_, err := f.Append(f.ctx, 0, records, nil)
		switch {
		case c.refused && !errors.Is(err, log.ErrRefused):
			t.Errorf("Append(%q) = %v, want ErrRefused", describe(c.record), err)
		case !c.refused && err != nil:
			t.Errorf("Append(%q): %v", describe(c.record), err)
		case !c.refused:
			want = append(want, canonical(records[0]), canonical(records[1]))
		}
	}
	for _, r := range f.all().records(0) {
		got = append(got, canonical(r))
	}
	if !slices.Equal(got, want) {
		t.Errorf("read\n%q, want\n%q", got, want)
	}
}

// fullRecord returns a record that fills a batch, and does not compress.
func fullRecord(info log.Info) log.Record {
	r := tombstone("full")
	r.Value = make([]byte, info.MaxBatchBytes-info.Size(r))
	_, _ = rand.NewChaCha8([32]byte{}).Read(r.Value)
	return r
}

func appendAtLimits(t *testing.T, h Harness) {
	f := newFixture(t, h, log.CreateOptions{})
	headed := put("headed", "v")
	headed.Headers = []log.Header{{Key: "h"}}
	headed.Headers[0].Value = bytes.Repeat([]byte("x"), log.MaxHeaderBytes-(log.Info{}).Size(log.Record{Headers: headed.Headers}))
	records := []log.Record{fullRecord(f.info()), put(strings.Repeat("k", log.MaxKeyBytes), "v"), headed}
	for _, r := range records {
		f.append(0, r)
	}
	f.wantRecords(f.all(), 0, describeAll(records)...)
}

func appendRefuses(t *testing.T, h Harness) {
	f := newFixture(t, h, log.CreateOptions{})
	good, full := put("a", "1"), fullRecord(f.info())
	headed := put("headed", "v")
	headed.Headers = []log.Header{{Key: "h", Value: make([]byte, log.MaxHeaderBytes)}}
	for _, c := range []struct {
		name      string
		partition int
		records   []log.Record
		want      error
	}{
		{"no records", 0, nil, log.ErrRefused},
		{"a negative partition", -1, []log.Record{good}, log.ErrRefused},
		{"a partition past the last", 1, []log.Record{good}, log.ErrRefused},
		{"a long key", 0, []log.Record{good, put(strings.Repeat("k", log.MaxKeyBytes+1), "v")}, log.ErrTooLarge},
		{"long headers", 0, []log.Record{good, headed}, log.ErrTooLarge},
		{"a batch past the limit", 0, []log.Record{good, full}, log.ErrTooLarge},
	} {
		if _, err := f.Append(f.ctx, c.partition, c.records, nil); !errors.Is(err, c.want) || errors.Is(err, log.ErrUnknownOutcome) {
			t.Errorf("Append of %s = %v, want %v", c.name, err, c.want)
		}
	}
	f.append(0, put("after", "1"))
	f.wantRecords(f.all(), 0, "after=1")
}

func appendCancelled(t *testing.T, h Harness) {
	f := newFixture(t, h, log.CreateOptions{})
	f.append(0, put("first", "v"))
	outcomes := map[string]error{}
	for i := range 24 {
		// From a context that is already over to one that outlasts the write.
		ctx, cancel := context.WithTimeout(f.ctx, time.Duration(i*i*i)*time.Microsecond)
		key := strconv.Itoa(i)
		_, outcomes[key] = f.Append(ctx, 0, []log.Record{put(key, "v")}, nil)
		cancel()
	}
	f.append(0, put("last", "v"))
	stored := map[string]int{}
	for _, r := range f.all().records(0) {
		stored[string(r.Key)]++
	}
	for key, err := range outcomes {
		n := stored[key]
		if n > 1 || err == nil && n == 0 || err != nil && n == 1 && !errors.Is(err, log.ErrUnknownOutcome) {
			t.Errorf("Append of %s = %v, and it is stored %d times", key, err, n)
		}
	}
}

func appendConcurrently(t *testing.T, h Harness) {
	const writers, writes = 8, 10
	f := newFixture(t, h, log.CreateOptions{Partitions: 2})
	var ids [writers][writes]log.EventID
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			for i := range writes {
				key := fmt.Sprint(w, "/", i)
				id, err := f.Append(f.ctx, w%2, []log.Record{put(key+"a", "v"), put(key+"b", "v")}, nil)
				if err != nil || i > 0 && id.Offset.Compare(ids[w][i-1].Offset) <= 0 {
					t.Errorf("Append of %s = %v, %v, after %v", key, id, err, ids[w][:i])
				}
				ids[w][i] = id
			}
		})
	}
	wg.Wait()
	got, want := map[log.EventID]string{}, map[log.EventID]string{}
	for w := range writers {
		for i, id := range ids[w] {
			want[id] = fmt.Sprintf("[%d/%da=v %[1]d/%[2]db=v]", w, i)
		}
	}
	for _, b := range f.all() {
		if n := len(b.Records); n > 0 {
			got[log.EventID{Partition: b.Partition, Offset: b.Records[n-1].Offset}] = fmt.Sprint(describeAll(b.Records))
		}
	}
	if len(want) != writers*writes || !reflect.DeepEqual(got, want) {
		t.Errorf("read\n%v, want\n%v", got, want)
	}
}

func appendSurvivesRestart(t *testing.T, h Harness) {
	f := newFixture(t, h, log.CreateOptions{Partitions: 2})
	first := f.append(1, put("a", "1"), tombstone("b"))
	f.restart()
	if !f.end().Covers(first.Position()) {
		t.Errorf("after a restart End does not cover %v", first)
	}
	if second := f.append(1, put("c", "3")); second.Offset.Compare(first.Offset) <= 0 {
		t.Errorf("after %v and a restart, Append = %v", first, second)
	}
	f.wantRecords(f.all(), 1, "a=1", "b=<nil>", "c=3")
}
