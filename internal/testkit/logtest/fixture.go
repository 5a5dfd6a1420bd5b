package logtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tabled/tabled/log"
)

// patience bounds a case. Only a case that fails waits so long.
const patience = 90 * time.Second

var errEnough = errors.New("read enough")

// fixture is one open log. Its methods end the test on an error, except read.
type fixture struct {
	log.Log
	t    *testing.T
	ctx  context.Context
	open func() log.Log
}

func newFixture(t *testing.T, h Harness, opts log.CreateOptions) *fixture {
	t.Helper()
	f := &fixture{t: t, open: h.Create(t, opts)}
	f.Log = f.open()
	t.Cleanup(f.close)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	f.ctx = ctx
	return f
}

func (f *fixture) close() {
	if err := f.Close(); err != nil {
		f.t.Errorf("Close: %v", err)
	}
}

func (f *fixture) restart() {
	f.close()
	f.Log = f.open()
}

func (f *fixture) info() log.Info {
	f.t.Helper()
	info, err := f.Info(f.ctx)
	if err != nil {
		f.t.Fatalf("Info: %v", err)
	}
	return info
}

func (f *fixture) end() log.Position {
	f.t.Helper()
	end, err := f.End(f.ctx)
	if err != nil {
		f.t.Fatalf("End: %v", err)
	}
	return end
}

func (f *fixture) append(partition int, records ...log.Record) log.EventID {
	f.t.Helper()
	id, err := f.Append(f.ctx, partition, records, nil)
	if err != nil {
		f.t.Fatalf("Append: %v", err)
	}
	return id
}

// read is Read with what every batch must obey checked on the way. It calls fn
// under a lock, with a copy of the batch.
func (f *fixture) read(ctx context.Context, from log.Position, partitions []int, fn func(log.Batch) error) error {
	var mu sync.Mutex
	at := from
	return f.Read(ctx, from, partitions, func(b *log.Batch) error {
		mu.Lock()
		defer mu.Unlock()
		if partitions != nil && !slices.Contains(partitions, b.Partition) {
			return fmt.Errorf("a read of partitions %v got partition %d", partitions, b.Partition)
		}
		floor := at.Offset(b.Partition)
		for _, r := range b.Records {
			if r.Offset.Compare(floor) < 0 {
				return fmt.Errorf("partition %d gave offset %v, want %v or later", b.Partition, r.Offset, floor)
			}
			floor = r.Offset.Next()
		}
		if b.Next.Compare(floor) < 0 {
			return fmt.Errorf("partition %d gave Next %v, want %v or later", b.Partition, b.Next, floor)
		}
		if b.AsOf.After(time.Now()) {
			return fmt.Errorf("partition %d gave AsOf %v, in the future", b.Partition, b.AsOf)
		}
		at = at.With(b.Partition, b.Next, b.Checkpoint)
		own := *b
		own.Records = cloneRecords(b.Records)
		return fn(own)
	})
}

// tryCatchUp reads until each partition is exact, at or past the present end.
func (f *fixture) tryCatchUp(from log.Position, partitions []int) (batches, error) {
	f.t.Helper()
	end := f.end()
	behind := map[int]bool{}
	for partition := range end.Offsets() {
		if partitions == nil || slices.Contains(partitions, partition) {
			behind[partition] = true
		}
	}
	var got batches
	err := f.read(f.ctx, from, partitions, func(b log.Batch) error {
		got = append(got, b)
		if b.Exact && b.Next.Compare(end.Offset(b.Partition)) >= 0 {
			delete(behind, b.Partition)
		}
		if len(behind) == 0 {
			return errEnough
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		return got, nil
	}
	return got, fmt.Errorf("the read ended with partitions %v short of an exact end: %w", behind, err)
}

func (f *fixture) catchUp(from log.Position, partitions ...int) batches {
	f.t.Helper()
	got, err := f.tryCatchUp(from, partitions)
	if err != nil {
		f.t.Fatal(err)
	}
	return got
}

func (f *fixture) all() batches { f.t.Helper(); return f.catchUp(log.Position{}) }

// tail starts a read from the start, and returns its batches and its outcome.
func (f *fixture) tail() (<-chan log.Batch, <-chan error) {
	out, outcome := make(chan log.Batch, 1024), make(chan error, 1)
	ctx, cancel := context.WithCancel(f.ctx)
	var wg sync.WaitGroup
	wg.Go(func() {
		defer close(out)
		outcome <- f.read(ctx, log.Position{}, nil, func(b log.Batch) error {
			select {
			case out <- b:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	})
	f.t.Cleanup(func() { cancel(); wg.Wait() })
	return out, outcome
}

// wantRecords checks the keys and values of one partition, written as "key=value".
func (f *fixture) wantRecords(got batches, partition int, want ...string) {
	f.t.Helper()
	if texts := describeAll(got.records(partition)); !slices.Equal(texts, want) {
		f.t.Errorf("partition %d gave %q, want %q", partition, texts, want)
	}
}

type batches []log.Batch

// records returns a partition's records, without filler.
func (bs batches) records(partition int) []log.Record {
	var records []log.Record
	for _, b := range bs {
		for _, r := range b.Records {
			if b.Partition == partition && !bytes.HasPrefix(r.Key, []byte(FillerPrefix)) {
				records = append(records, r)
			}
		}
	}
	return records
}

// position returns where a reader that has seen bs resumes, by way of its token.
func (bs batches) position(t *testing.T, logID string) log.Position {
	t.Helper()
	at := log.Start(logID)
	for _, b := range bs {
		at = at.With(b.Partition, b.Next, b.Checkpoint)
	}
	at, err := log.ParsePosition(at.String())
	if err != nil {
		t.Fatal(err)
	}
	return at
}

func put(key, value string) log.Record { return log.Record{Key: []byte(key), Value: []byte(value)} }
func tombstone(key string) log.Record  { return log.Record{Key: []byte(key)} }

func cloneRecords(records []log.Record) []log.Record {
	records = slices.Clone(records)
	for i := range records {
		r := &records[i]
		r.Key, r.Value, r.Headers = bytes.Clone(r.Key), bytes.Clone(r.Value), slices.Clone(r.Headers)
		for j, h := range r.Headers {
			r.Headers[j] = log.Header{Key: strings.Clone(h.Key), Value: bytes.Clone(h.Value)}
		}
	}
	return records
}

// describe tells records apart by key, value and headers, and nil from empty.
func describe(r log.Record) string {
	text := show(r.Key) + "=" + show(r.Value)
	for _, h := range r.Headers {
		text += " " + show([]byte(h.Key)) + ":" + show(h.Value)
	}
	return text
}

func describeAll(records []log.Record) []string {
	var texts []string
	for _, r := range records {
		texts = append(texts, describe(r))
	}
	return texts
}

func show(b []byte) string {
	switch {
	case b == nil:
		return "<nil>"
	case len(b) > 64:
		return fmt.Sprintf("<%d bytes, CRC %08x>", len(b), crc32.ChecksumIEEE(b))
	}
	return string(b)
}
