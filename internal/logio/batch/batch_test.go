package batch

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/tabled/tabled/log"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var compressions = []Compression{None, Gzip, Snappy, LZ4, Zstd}

const epoch = 1_700_000_000_000

// shapes returns records as they read at the base offset.
func shapes(base int64) []log.Record {
	records := []log.Record{
		{Key: []byte("k"), Value: []byte("v")},
		{Key: []byte{}, Value: []byte{}},
		{},
		{Key: []byte("\xff\x00"), Value: bytes.Repeat([]byte("long "), 40_000)},
		{Key: []byte("h"), Headers: []log.Header{{Key: "a", Value: []byte("1")}, {Key: "a"}, {Key: "", Value: []byte{}}}},
		{Key: []byte("i"), Value: []byte("v"), Headers: []log.Header{{Key: "b", Value: []byte("2")}}},
	}
	for i, delta := range []int64{0, 0, -5000, 1 << 40, 1, 0} {
		records[i].Time = time.UnixMilli(epoch + delta)
		records[i].Offset = log.OffsetAt(base + int64(i))
	}
	return records
}

func plain(n int) []log.Record {
	records := make([]log.Record, n)
	for i := range records {
		records[i] = log.Record{Key: fmt.Appendf(nil, "key-%012d", i), Value: fmt.Appendf(nil, "%0100d", i*7919), Time: time.UnixMilli(epoch + int64(i/10))}
	}
	return records
}

func mustAppend(t testing.TB, records []log.Record, opts Options) []byte {
	t.Helper()
	data, err := Append(nil, records, opts)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func wantRecords(t *testing.T, data []byte, want []log.Record) Header {
	t.Helper()
	h, got, err := new(Decoder).Decode(data)
	if err != nil {
		t.Fatal(err)
	}
	if len(got) != len(want) || len(got) > 0 && !reflect.DeepEqual(got, want) {
		t.Errorf("decoded %.20v, want %.20v", got, want)
	}
	return h
}

// build makes a batch with a right checksum around any body.
func build(h Header, body []byte) []byte {
	data := append(make([]byte, HeaderSize), body...)
	h.seal(data)
	return data
}

func TestRoundTrip(t *testing.T) {
	for _, c := range compressions {
		t.Run(c.String(), func(t *testing.T) {
			data, err := Append([]byte("before"), shapes(77), Options{Compression: c})
			if err != nil || !bytes.HasPrefix(data, []byte("before")) {
				t.Fatalf("Append = %.10q, %v", data, err)
			}
			data = data[len("before"):]
			SetBaseOffset(data, 1000)
			h := wantRecords(t, append(data, "after"...), shapes(1000))
			if h.Size() != len(data) || h.NextOffset() != 1006 || h.Compression() != c || h.MaxTimestamp != epoch+1<<40 ||
				h.ProducerID != -1 || h.ProducerEpoch != -1 || h.BaseSequence != -1 || h.Transactional() || h.Control() {
				t.Errorf("header = %+v", h)
			}
		})
	}
}

func TestSameBytesAsFranzGo(t *testing.T) {
	var body []byte
	for i, r := range shapes(0) {
		theirs := kmsg.Record{TimestampDelta64: r.Time.UnixMilli() - epoch, OffsetDelta: int32(i), Key: r.Key, Value: r.Value}
		for _, h := range r.Headers {
			theirs.Headers = append(theirs.Headers, kmsg.Header{Key: h.Key, Value: h.Value})
		}
		theirs.Length = int32(len(theirs.AppendTo(nil)) - 1)
		body = theirs.AppendTo(body)
	}
	theirs := kmsg.RecordBatch{
		Length: int32(49 + len(body)), PartitionLeaderEpoch: -1, Magic: 2, Attributes: 0x30, LastOffsetDelta: 5,
		FirstTimestamp: epoch, MaxTimestamp: epoch + 1<<40, ProducerID: 9, ProducerEpoch: 3, FirstSequence: 41, NumRecords: 6, Records: body,
	}
	theirs.CRC = int32(crc32.Checksum(theirs.AppendTo(nil)[21:], crc32.MakeTable(crc32.Castagnoli)))
	ours := mustAppend(t, shapes(0), Options{Idempotent: true, ProducerID: 9, ProducerEpoch: 3, BaseSequence: 41, Transactional: true, Control: true})
	if want := theirs.AppendTo(nil); !bytes.Equal(ours, want) {
		t.Errorf("encoded\n%.100x, want\n%.100x", ours, want)
	}
	if h := wantRecords(t, ours, shapes(0)); !h.Transactional() || !h.Control() || h.ProducerID != 9 || h.ProducerEpoch != 3 || h.BaseSequence != 41 {
		t.Errorf("header = %+v", h)
	}
}

func TestXerialFraming(t *testing.T) {
	data := mustAppend(t, shapes(0), Options{})
	h := wantRecords(t, data, shapes(0))
	h.Attributes |= uint16(Snappy)
	body := data[HeaderSize:]
	wantRecords(t, build(h, xerial.Encode(nil, body)), shapes(0))
	wantRecords(t, build(h, append(xerial.Encode(nil, body[:9]), xerial.Encode(nil, body[9:])...)), shapes(0))
}

func TestLogAppendTime(t *testing.T) {
	data := mustAppend(t, shapes(0), Options{})
	h := wantRecords(t, data, shapes(0))
	h.Attributes, h.MaxTimestamp = attrLogAppendTime, epoch+123
	want := shapes(0)
	for i := range want {
		want[i].Time = time.UnixMilli(epoch + 123)
	}
	wantRecords(t, build(h, data[HeaderSize:]), want)
	rewritten, err := Rewrite(nil, h, want[1:], time.UnixMilli(epoch+9999))
	if err != nil {
		t.Fatal(err)
	}
	wantRecords(t, rewritten, want[1:])
}

func TestZeroTimeIsNow(t *testing.T) {
	before := time.Now().Truncate(time.Millisecond)
	_, got, err := new(Decoder).Decode(mustAppend(t, []log.Record{{}}, Options{}))
	if err != nil || got[0].Time.Before(before) || got[0].Time.After(time.Now()) {
		t.Errorf("Decode = %v, %v", got, err)
	}
}

func TestRewrite(t *testing.T) {
	all := shapes(50)
	for _, c := range compressions {
		data := mustAppend(t, all, Options{Compression: c, Idempotent: true, ProducerID: 4})
		SetBaseOffset(data, 50)
		h := wantRecords(t, data, all)
		for _, kept := range [][]log.Record{all, {all[2], all[4]}, nil} {
			for _, horizon := range []time.Time{time.UnixMilli(epoch + 86_400_000), {}} {
				data, err := Rewrite(nil, h, kept, horizon)
				if err != nil {
					t.Fatal(err)
				}
				h = wantRecords(t, data, kept)
				if got, ok := h.DeleteHorizon(); !got.Equal(horizon) || ok == horizon.IsZero() {
					t.Errorf("DeleteHorizon = %v, %v, want %v", got, ok, horizon)
				}
				if h.BaseOffset != 50 || h.NextOffset() != 56 || h.ProducerID != 4 || kept == nil && len(data) != HeaderSize || kept != nil && h.Compression() != c {
					t.Errorf("%v, %d records kept: header = %+v", c, len(kept), h)
				}
			}
		}
		for _, kept := range [][]log.Record{shapes(49), shapes(51), {all[1], all[1]}} {
			if _, err := Rewrite(nil, h, kept, time.Time{}); !errors.Is(err, log.ErrRefused) {
				t.Errorf("Rewrite with misplaced offsets = %v", err)
			}
		}
	}
}

func TestAppendRefuses(t *testing.T) {
	if _, err := Append(nil, nil, Options{}); !errors.Is(err, log.ErrRefused) {
		t.Errorf("no records: %v", err)
	}
	if _, err := Append(nil, plain(1), Options{Compression: 8}); !errors.Is(err, log.ErrRefused) {
		t.Errorf("unknown compression: %v", err)
	}
}

func TestHeaderKeysOutliveTheBatch(t *testing.T) {
	long := strings.Repeat("n", keptNameBytes+1)
	data := mustAppend(t, []log.Record{{Headers: []log.Header{{Key: "name"}, {Key: long}}}}, Options{})
	_, got, err := new(Decoder).Decode(data)
	clear(data)
	if err != nil || got[0].Headers[0].Key != "name" || got[0].Headers[1].Key != long {
		t.Errorf("Decode = %v, %v", got, err)
	}
}

func TestWarmDecoderDoesNotAllocate(t *testing.T) {
	// The other kinds use a sync.Pool, which the race detector empties at random.
	for _, c := range []Compression{None, Snappy} {
		data := mustAppend(t, shapes(0), Options{Compression: c})
		var d Decoder
		if allocs := testing.AllocsPerRun(20, func() {
			if _, _, err := d.Decode(data); err != nil {
				t.Fatal(err)
			}
		}); allocs != 0 {
			t.Errorf("%v: %v allocations a batch", c, allocs)
		}
	}
}

func BenchmarkDecode(b *testing.B) {
	for _, c := range compressions {
		for _, n := range []int{1, 1000} {
			b.Run(fmt.Sprintf("%v/%d", c, n), func(b *testing.B) {
				data := mustAppend(b, plain(n), Options{Compression: c})
				var d Decoder
				b.ReportAllocs()
				for b.Loop() {
					if _, _, err := d.Decode(data); err != nil {
						b.Fatal(err)
					}
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/record")
			})
		}
	}
}
