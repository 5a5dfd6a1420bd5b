package kafka

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tabled/tabled/internal/logio/batch"
	"github.com/tabled/tabled/log"
)

const (
	testLog   = "cluster/topic"
	testNonce = 11
)

// build returns the batch [base..last] that has the given records left, each
// as "offset:key=value" or, for a tombstone, "offset:key".
func build(t testing.TB, opts batch.Options, base, last int64, texts ...string) []byte {
	t.Helper()
	whole, err := batch.Append(nil, make([]log.Record, last-base+1), opts)
	if err != nil {
		t.Fatal(err)
	}
	batch.SetBaseOffset(whole, base)
	h, err := batch.ParseHeader(whole)
	if err != nil {
		t.Fatal(err)
	}
	h.LeaderEpoch = 7
	var kept []log.Record
	for _, text := range texts {
		offset, rest, _ := strings.Cut(text, ":")
		r := log.Record{Time: time.UnixMilli(1)}
		r.Key, r.Value, _ = bytes.Cut([]byte(rest), []byte("="))
		if err := r.Offset.UnmarshalText([]byte(offset)); err != nil {
			t.Fatal(err)
		}
		kept = append(kept, r)
	}
	data, err := batch.Rewrite(nil, h, kept, time.Time{})
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// partition is a broker's partition and one reader of it, on a clock of its own.
type partition struct {
	t         *testing.T
	now       time.Time
	nonce     int64
	replica   int32
	setting   retention
	stableEnd int64
	end       int64
	aborted   []abortedTransaction
	remaining tally // what a recount finds
	recounts  int

	feed    *feed
	cursor  *cursor
	records []string
	last    log.Batch
	gaps    []int64 // the Next of each batch that was marked compacted
}

func newPartition(t *testing.T, end int64) *partition {
	p := &partition{t: t, now: time.UnixMilli(1e12), nonce: testNonce, replica: 1, setting: retention{period: time.Hour}, stableEnd: end, end: end}
	p.start(log.Position{})
	return p
}

func (p *partition) start(from log.Position) {
	p.t.Helper()
	var err error
	if p.cursor, err = newCursor(0, from, testLog, p.nonce); err != nil {
		p.t.Fatal(err)
	}
	p.feed, p.records = &feed{next: p.cursor.next}, nil
}

func (p *partition) restart() { p.start(log.Position{}.With(0, p.last.Next, p.last.Checkpoint)) }

func (p *partition) grow(end int64) { p.stableEnd, p.end = end, end }

func (p *partition) retention(time.Time) (retention, error) { return p.setting, nil }

func (p *partition) recount(int, int64) (tally, error) { p.recounts++; return p.remaining, nil }

func (p *partition) plain(base, last int64, texts ...string) []byte {
	return build(p.t, batch.Options{}, base, last, texts...)
}

func (p *partition) inTransaction(producer, offset int64, text string) []byte {
	return build(p.t, batch.Options{Idempotent: true, ProducerID: producer, Transactional: true}, offset, offset, fmt.Sprint(offset, ":", text))
}

func (p *partition) marker(producer, offset int64, commit byte) []byte {
	opts := batch.Options{Idempotent: true, ProducerID: producer, Transactional: true, Control: true}
	return build(p.t, opts, offset, offset, fmt.Sprintf("%d:\x00\x00\x00%c=\x00\x00\x00\x00\x00\x00", offset, commit))
}

// respond serves one fetch.
func (p *partition) respond(batches ...[]byte) error {
	f, err := p.feed.accept(&kmsg.FetchResponseTopicPartition{
		RecordBatches: slices.Concat(batches...), AbortedTransactions: p.aborted, LastStableOffset: p.stableEnd, HighWatermark: p.end,
	}, true, p.now)
	if err != nil {
		return err
	}
	p.now = p.now.Add(time.Millisecond)
	f.replica, f.sent, f.received = p.replica, p.now, p.now
	return p.cursor.advance(&f, new(walker), p.setting, p, func(b *log.Batch) error {
		for _, r := range b.Records {
			p.records = append(p.records, fmt.Sprintf("%s=%s", r.Key, r.Value))
		}
		if p.last = *b; b.Compacted {
			p.gaps = append(p.gaps, b.Next.Int64())
		}
		return nil
	})
}

func (p *partition) serve(batches ...[]byte) {
	p.t.Helper()
	if err := p.respond(batches...); err != nil {
		p.t.Fatal(err)
	}
}

func (p *partition) want(next int64, records ...string) {
	p.t.Helper()
	if p.last.Next != log.OffsetAt(next) || p.feed.next != next || !slices.Equal(p.records, records) {
		p.t.Fatalf("read %q up to %v and fetches %d next, want %q and %d", p.records, p.last.Next, p.feed.next, records, next)
	}
}

func (p *partition) wantStale(batches ...[]byte) {
	p.t.Helper()
	before := p.last.Next
	if err := p.respond(batches...); !errors.Is(err, log.ErrStale) || p.last.Next != before {
		p.t.Fatalf("got %v and moved from %v to %v, want ErrStale and no move", err, before, p.last.Next)
	}
}

func TestEmptyBatchesInARow(t *testing.T) {
	p := newPartition(t, 6)
	p.serve(p.plain(0, 1, "0:a=1", "1:b=1"), p.plain(2, 2), p.plain(3, 4), p.plain(5, 5, "5:c=1"))
	p.want(6, "a=1", "b=1", "c=1")
}

func TestCompressedAndCleaned(t *testing.T) {
	for codec := batch.None; codec <= batch.Zstd; codec++ {
		p, opts := newPartition(t, 24), batch.Options{Compression: codec}
		p.serve(build(t, opts, 8, 15, "8:A=2", "9:B=2", "10:C=2", "11:D=2"))
		p.serve(build(t, opts, 16, 19))
		p.serve(build(t, opts, 20, 23, "20:E=4", "21:F=4", "22:G=4", "23:H=4"))
		p.want(24, "A=2", "B=2", "C=2", "D=2", "E=4", "F=4", "G=4", "H=4")
	}
}

func TestResumeAtARemovedOffset(t *testing.T) {
	p := newPartition(t, 41)
	p.serve()
	p.start(log.Position{}.With(0, log.OffsetAt(41), p.last.Checkpoint))
	p.grow(43)
	p.serve(p.plain(32, 41, "32:a=1", "40:b=1"), p.plain(42, 42, "42:c=1"))
	p.want(43, "c=1")
}

func TestResponseOfOnlyAnEmptyBatch(t *testing.T) {
	p := newPartition(t, 7)
	p.serve(p.plain(3, 5))
	p.want(6)
}

func TestAbortedRecordsAreHidden(t *testing.T) {
	p := newPartition(t, 10)
	p.aborted = []abortedTransaction{{ProducerID: 1, FirstOffset: 8}, {ProducerID: 1, FirstOffset: 2}}
	p.serve(p.inTransaction(1, 0, "k=1"), p.marker(1, 1, 1), p.inTransaction(1, 2, "k=2"), p.inTransaction(2, 3, "other=1"))
	// The response ends inside the aborted transaction, and the next lists it again.
	p.serve(p.inTransaction(1, 4, "k=3"), p.marker(1, 5, 0), p.inTransaction(1, 6, "j=1"), p.marker(1, 7, 1),
		p.inTransaction(1, 8, "j=2"), p.marker(1, 9, 0))
	p.want(10, "k=1", "other=1", "j=1")
}

func TestMarkerIsOnlyProgress(t *testing.T) {
	p := newPartition(t, 2)
	p.serve(p.inTransaction(2, 0, "k=1"), p.marker(2, 1, 1))
	p.want(2, "k=1")
	if !p.last.Exact || !p.last.AsOf.Equal(p.now) {
		t.Errorf("the marker's batch is %+v, want it exact and caught up", p.last)
	}
}

func TestMissingTailIsPassedOnlyOnEvidence(t *testing.T) {
	p := newPartition(t, 92)
	p.serve(p.plain(90, 90, "90:a=1"))
	for range 3 {
		if _, err := p.feed.accept(&kmsg.FetchResponseTopicPartition{LastStableOffset: 92}, false, p.now); err != nil || p.feed.next != 91 {
			t.Fatalf("a fetch that a limit may have emptied moved the feed to %d: %v", p.feed.next, err)
		}
	}
	for range 100 {
		p.serve()
	}
	p.want(91, "a=1")
	p.feed.empty.skipTo = 92
	p.grow(93) // written since the broker showed that no record remains, so not skipped
	p.serve()
	p.want(92, "a=1")
}

func TestOpenTransactionHoldsTheReader(t *testing.T) {
	p := newPartition(t, 3)
	p.stableEnd = 1
	p.serve(p.plain(0, 0, "0:a=1"))
	for range 3 {
		p.serve()
		if p.want(1, "a=1"); !p.last.AsOf.IsZero() || p.last.End != log.OffsetAt(3) {
			t.Fatalf("behind an open transaction, got %+v", p.last)
		}
	}
	p.grow(4)
	p.aborted = []abortedTransaction{{ProducerID: 1, FirstOffset: 1}}
	p.serve(p.inTransaction(1, 1, "x=1"), p.plain(2, 2, "2:k=1"), p.marker(1, 3, 0))
	p.want(4, "a=1", "k=1")
}

func TestCutAndDamagedBatches(t *testing.T) {
	p := newPartition(t, 2)
	second := p.plain(1, 1, "1:b=1")
	for _, cut := range []int{1, batch.HeaderSize, len(second) - 1} {
		p.start(log.Position{})
		p.serve(p.plain(0, 0, "0:a=1"), second[:cut])
		p.want(1, "a=1")
	}
	if err := p.respond(second[:len(second)-1]); !errors.Is(err, log.ErrCorrupt) {
		t.Errorf("a first batch that is cut short gave %v", err)
	}
	second[len(second)-2] ^= 1
	if err := p.respond(second); !errors.Is(err, log.ErrCorrupt) || len(p.records) != 1 {
		t.Errorf("a flipped bit gave %q and %v", p.records, err)
	}
}

func TestExactness(t *testing.T) {
	p := newPartition(t, 4)
	step := func(exact bool, data []byte) {
		t.Helper()
		if p.serve(data); p.last.Exact != exact {
			t.Errorf("at %v, Exact = %v", p.last.Next, p.last.Exact)
		}
	}
	step(true, p.plain(0, 0, "0:a=1"))
	p.grow(5) // the record that replaced offset 1 may be this new one
	step(false, p.plain(1, 2, "2:b=1"))
	p.restart()
	p.grow(9)
	step(false, p.plain(3, 3, "3:c=1"))
	step(true, p.plain(4, 4, "4:d=1"))
}

func TestCompactedMarksEachGapOnce(t *testing.T) {
	p := newPartition(t, 16)
	if err := p.cursor.checkBounds(2, 16); err != nil {
		t.Fatal(err)
	}
	p.feed.next = 2
	p.aborted = []abortedTransaction{{ProducerID: 1, FirstOffset: 3}}
	p.serve(
		p.plain(2, 2, "2:a=1"), // after the log's start
		p.inTransaction(1, 3, "a=2"), p.marker(1, 4, 0), p.inTransaction(1, 5, "b=1"), p.marker(1, 6, 1),
		p.plain(7, 8, "7:c=1"), // thinned
		p.plain(9, 9, "9:d=1"),
		p.marker(1, 11, 1), // after a removed batch
		p.plain(12, 13),    // emptied
	)
	p.feed.empty.skipTo = 16
	p.serve() // the tail is gone
	p.serve()
	if want := []int64{3, 9, 12, 14, 16}; !slices.Equal(p.gaps, want) {
		t.Errorf("the batches up to %v are marked, want %v", p.gaps, want)
	}
}

func TestStaleness(t *testing.T) {
	// Each reader has offset 0 and then meets a gap at 1, which is the
	// partition's end if it is caught up.
	for _, test := range []struct {
		name     string
		caughtUp bool
		before   func(*partition)
		between  func(*partition)
		stale    bool
	}{
		{name: "within the lease", between: func(p *partition) { p.now = p.now.Add(29 * time.Minute); p.restart() }},
		{name: "restart past the lease", stale: true, caughtUp: true, between: func(p *partition) { p.now = p.now.Add(31 * time.Minute); p.restart() }},
		{name: "pause past the lease", stale: true, caughtUp: true, between: func(p *partition) { p.now = p.now.Add(time.Hour) }},
		{name: "idle and polling", caughtUp: true, between: func(p *partition) {
			for range 100 {
				p.now = p.now.Add(time.Minute)
				p.serve()
			}
			p.restart()
		}},
		{name: "slow first read", stale: true, between: func(p *partition) { p.now = p.now.Add(time.Hour) }},
		{name: "slow first read, all still there", between: func(p *partition) { p.now, p.remaining = p.now.Add(time.Hour), p.cursor.held }},
		{name: "slow first read, too long to recount", stale: true,
			before:  func(p *partition) { p.cursor.bytes = maxRecountBytes },
			between: func(p *partition) { p.now, p.remaining = p.now.Add(time.Hour), p.cursor.held }},
		{name: "clock set back", stale: true, between: func(p *partition) { p.now = p.now.Add(-time.Hour); p.restart() }},
		{name: "retention lowered", stale: true, between: func(p *partition) { p.now, p.setting.period = p.now.Add(time.Minute), time.Second }},
		{name: "retention raised", stale: true, between: func(p *partition) { p.now, p.setting.period = p.now.Add(time.Hour), 99*time.Hour; p.restart() }},
		{name: "assumed retention, running", before: func(p *partition) { p.setting.assumedBy = p.nonce }, between: func(*partition) {}},
		{name: "assumed retention, read again", before: func(p *partition) { p.setting.assumedBy = p.nonce }, between: (*partition).restart},
		{name: "assumed retention, read again too late", stale: true, before: func(p *partition) { p.setting.assumedBy = p.nonce },
			between: func(p *partition) { p.now = p.now.Add(31 * time.Minute); p.restart() }},
		{name: "assumed retention, restarted", stale: true, before: func(p *partition) { p.setting.assumedBy = p.nonce },
			between: func(p *partition) { p.nonce++; p.restart() }},
		{name: "no checkpoint", stale: true, between: func(p *partition) { p.last.Checkpoint = ""; p.restart() }},
		{name: "another replica, during a first read", stale: true, between: func(p *partition) { p.replica = 2; p.restart() }},
		{name: "another replica, once caught up", caughtUp: true, between: func(p *partition) { p.replica = 2; p.restart() }},
	} {
		for shape, gap := range map[string]func(*partition) []byte{
			"missing batch":  func(p *partition) []byte { return p.plain(2, 2, "2:c=1") },
			"missing record": func(p *partition) []byte { return p.plain(1, 2, "2:c=1") },
			"empty batch":    func(p *partition) []byte { return p.plain(1, 2) },
			"before marker":  func(p *partition) []byte { return p.marker(1, 2, 1) },
		} {
			t.Run(test.name+"/"+shape, func(t *testing.T) {
				p := newPartition(t, 3)
				if test.caughtUp {
					p.grow(1)
				}
				if test.before != nil {
					test.before(p)
				}
				p.serve(p.plain(0, 0, "0:a=1"))
				test.between(p)
				p.grow(3)
				if test.stale {
					p.wantStale(gap(p))
				} else {
					p.serve(gap(p))
				}
			})
		}
	}
}

func TestExpiredReaderGoesOnWithoutAGap(t *testing.T) {
	p := newPartition(t, 1)
	p.serve(p.plain(0, 0, "0:a=1"))
	p.now = p.now.Add(1000 * time.Hour)
	p.restart()
	p.grow(3)
	p.serve(p.inTransaction(1, 1, "b=1"), p.marker(1, 2, 1))
	p.grow(5) // having reached the end, it has a new lease
	p.serve(p.plain(4, 4, "4:c=1"))
	p.want(5, "b=1", "c=1")
}

func TestSkippedTailIsAGap(t *testing.T) {
	p := newPartition(t, 1)
	p.serve(p.plain(0, 0, "0:a=1"))
	p.now = p.now.Add(time.Hour)
	p.grow(2)
	p.feed.empty.skipTo = 2
	p.wantStale()
}

func TestFirstValuesNeedNoLease(t *testing.T) {
	p := newPartition(t, 9)
	p.setting.period = 0
	p.serve(p.plain(1, 2, "2:gone"))
	p.serve(p.plain(4, 5, "4:a=1"), p.plain(8, 8, "8:b=1"))
	if p.want(9, "gone=", "a=1", "b=1"); p.recounts != 0 {
		t.Errorf("it made %d recounts", p.recounts)
	}
}

func TestTrailingReaderRenewsItsLease(t *testing.T) {
	p := newPartition(t, 0)
	for next := int64(0); next < 100; next += 2 {
		p.grow(next + 6)
		p.now = p.now.Add(5 * time.Minute)
		p.serve(p.plain(next, next+1, fmt.Sprint(next, ":k=v")))
	}
	if p.recounts != 0 || p.last.AsOf.After(p.now.Add(-10*time.Minute)) {
		t.Errorf("%d recounts, and as of %v at %v", p.recounts, p.last.AsOf, p.now)
	}
}

func TestPositionIsCheckedAgainstEndsAndEpochs(t *testing.T) {
	p := newPartition(t, 9)
	if err := p.cursor.checkBounds(3, 9); err != nil || p.cursor.next != 3 {
		t.Fatalf("a new reader is at %d: %v", p.cursor.next, err)
	}
	p.serve(p.plain(3, 4, "3:a=1", "4:b=1"))
	p.restart()
	c := p.cursor
	if err := errors.Join(c.checkBounds(5, 5), c.checkEpoch(7, 5)); err != nil {
		t.Error(err)
	}
	for what, err := range map[string]error{
		"start passed": c.checkBounds(6, 9), "end below": c.checkBounds(0, 4),
		"epoch cut short": c.checkEpoch(7, 4), "epoch lost": c.checkEpoch(6, 9), "epoch unknown": c.checkEpoch(-1, -1),
	} {
		if !errors.Is(err, log.ErrStale) {
			t.Errorf("%s: got %v, want ErrStale", what, err)
		}
	}
}

func TestCheckpointWithALaterOffset(t *testing.T) {
	// Epoch 7 has offsets 0 to 2, and epoch 8 the next two.
	p := newPartition(t, 5)
	later := p.plain(3, 4, "3:d=1", "4:e=1")
	binary.BigEndian.PutUint32(later[12:], 8) // outside the checksum
	var marks []string
	f := fetched{data: slices.Concat(p.plain(0, 0, "0:a=1"), p.plain(1, 2, "1:b=1", "2:c=1"), later), next: 5, stableEnd: 5, sent: p.now}
	if err := p.cursor.advance(&f, new(walker), p.setting, p, func(b *log.Batch) error {
		marks = append(marks, b.Checkpoint)
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		batch     int
		next      int64
		epoch     int32
		end       int64 // the leader's, for the epoch
		truncated bool
	}{
		{0, 5, 7, 3, false}, {1, 4, 7, 3, false}, {2, 5, 8, 5, false},
		{0, 1, 7, 1, false}, // what was cut off had not been read
		{0, 3, 7, 2, true}, {0, 5, 7, 2, true}, {1, 3, 7, 2, true}, {2, 5, 8, 4, true},
	} {
		p.start(log.Position{}.With(0, log.OffsetAt(test.next), marks[test.batch]))
		if err := p.cursor.checkEpoch(test.epoch, test.end); errors.Is(err, log.ErrStale) != test.truncated {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}

func TestCheckpointFormat(t *testing.T) {
	c := blankCheckpoint(testLog)
	c.epoch, c.epochTo, c.exactAt, c.lease = 3, 50, 99, lease{time.UnixMilli(1e12), 2, retention{time.Minute, testNonce}}
	c.start, c.last = 7, lastRecord{48, 0xfedcba98}
	text := c.String()
	if got, err := parseCheckpoint(text, testLog, testNonce); err != nil || got != c {
		t.Errorf("got %+v and %v, want %+v", got, err, c)
	}
	if _, err := parseCheckpoint("\x03"+text[1:], testLog, testNonce); !errors.Is(err, log.ErrFormat) {
		t.Errorf("a newer format gave %v", err)
	}
	bad := []string{text + "x", "\x00" + text[1:], blankCheckpoint("other").String()}
	for n := 1; n < len(text); n++ {
		bad = append(bad, text[:n])
	}
	for _, text := range bad {
		if _, err := parseCheckpoint(text, testLog, testNonce); !errors.Is(err, log.ErrStale) {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func TestAdvanceDoesNotAllocatePerBatch(t *testing.T) {
	const batches = 1000
	p, w := newPartition(t, 2*batches), new(walker)
	f := fetched{next: 2 * batches, stableEnd: 2 * batches, sent: p.now, received: p.now}
	for i := range int64(batches) {
		f.data = append(f.data, p.plain(2*i, 2*i+1, fmt.Sprint(2*i, ":k=v"))...)
	}
	fresh := *p.cursor
	allocations := testing.AllocsPerRun(5, func() {
		*p.cursor = fresh
		if err := p.cursor.advance(&f, w, p.setting, p, func(*log.Batch) error { return nil }); err != nil {
			t.Fatal(err)
		}
	})
	if allocations > 4 {
		t.Errorf("%v allocations for %d batches", allocations, batches)
	}
}

func TestLastRecordIsCheckedOnResume(t *testing.T) {
	for name, c := range map[string]struct {
		now   func(p *partition) []byte
		stale bool
	}{
		"the same":         {now: func(p *partition) []byte { return p.plain(0, 1, "0:a=1", "1:b=1") }},
		"another value":    {now: func(p *partition) []byte { return p.plain(0, 1, "0:a=1", "1:b=2") }, stale: true},
		"another key":      {now: func(p *partition) []byte { return p.plain(1, 1, "1:c=1") }, stale: true},
		"a marker":         {now: func(p *partition) []byte { return p.marker(1, 1, 1) }, stale: true},
		"cleaned":          {now: func(p *partition) []byte { return p.plain(0, 1, "0:a=1") }},
		"cleaned and gone": {now: func(*partition) []byte { return nil }},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPartition(t, 2)
			p.serve(p.plain(0, 1, "0:a=1", "1:b=1"))
			p.restart()
			p.grow(3)
			if p.feed.next = p.cursor.firstFetch(); p.feed.next != 1 {
				t.Fatalf("the first fetch is at %d, not at the last record", p.feed.next)
			}
			if c.stale {
				p.wantStale(c.now(p), p.plain(2, 2, "2:d=1"))
				return
			}
			p.serve(c.now(p), p.plain(2, 2, "2:d=1"))
			p.want(3, "d=1")
		})
	}
}
