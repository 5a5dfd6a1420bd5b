package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"runtime"
	"testing"
	"time"

	"github.com/tabled/tabled/log"
)

func TestEveryCutIsShort(t *testing.T) {
	data := mustAppend(t, plain(3), Options{})
	for n := range data {
		if _, err := Verify(data[:n]); !errors.Is(err, ErrShort) {
			t.Fatalf("Verify of %d bytes = %v", n, err)
		}
		if _, err := ParseHeader(data[:n]); errors.Is(err, ErrShort) != (n < HeaderSize) {
			t.Fatalf("ParseHeader of %d bytes = %v", n, err)
		}
	}
}

func TestEveryFlippedBitIsCaught(t *testing.T) {
	data := mustAppend(t, plain(3), Options{})
	for bit := 8 * atCRC; bit < 8*len(data); bit++ {
		data[bit/8] ^= 1 << (bit % 8)
		if _, _, err := new(Decoder).Decode(data); !errors.Is(err, log.ErrCorrupt) {
			t.Fatalf("bit %d: %v", bit, err)
		}
		data[bit/8] ^= 1 << (bit % 8)
	}
}

func TestOtherVersionsAreRefused(t *testing.T) {
	data := mustAppend(t, plain(1), Options{})
	for _, version := range []byte{0, 1, 3} {
		data[atMagic] = version
		for _, n := range []int{26, len(data)} {
			if _, err := ParseHeader(data[:n]); !errors.Is(err, log.ErrFormat) {
				t.Errorf("version %d, %d bytes: %v", version, n, err)
			}
		}
	}
}

// record frames fields as one record. A zero field is also one zero byte.
func record(fields ...int64) []byte {
	var body []byte
	for _, field := range fields {
		body = binary.AppendVarint(body, field)
	}
	return append(binary.AppendVarint(nil, int64(len(body))), body...)
}

func TestLiesWithARightChecksum(t *testing.T) {
	one, good := Header{Count: 1}, record(0, 0, 0, -1, -1, 0)
	squeezed := func(c Compression) Header { return Header{Count: 1, Attributes: uint16(c)} }
	for name, c := range map[string]struct {
		header Header
		body   []byte
		want   error
	}{
		"none":                   {one, good, nil},
		"negative count":         {Header{Count: -1}, nil, log.ErrCorrupt},
		"huge count":             {Header{Count: math.MaxInt32, LastOffsetDelta: math.MaxInt32}, good, log.ErrCorrupt},
		"offset overflows":       {Header{BaseOffset: math.MaxInt64, Count: 1}, good, log.ErrCorrupt},
		"records beyond count":   {Header{}, good, log.ErrCorrupt},
		"offset repeats":         {Header{Count: 2, LastOffsetDelta: 1}, bytes.Repeat(good, 2), log.ErrCorrupt},
		"offset past the last":   {one, record(0, 0, 1, -1, -1, 0), log.ErrCorrupt},
		"huge key":               {one, record(0, 0, 0, math.MaxInt64, -1, 0), log.ErrCorrupt},
		"negative value length":  {one, record(0, 0, 0, -1, -2, 0), log.ErrCorrupt},
		"huge header count":      {one, record(0, 0, 0, -1, -1, 1<<40), log.ErrCorrupt},
		"nil header key":         {one, record(0, 0, 0, -1, -1, 1, -1, -1), log.ErrCorrupt},
		"bytes after headers":    {one, record(0, 0, 0, -1, -1, 0, 0), log.ErrCorrupt},
		"endless varint":         {one, bytes.Repeat([]byte{0x80}, 30), log.ErrCorrupt},
		"unknown compression":    {squeezed(5), good, log.ErrFormat},
		"short gzip":             {squeezed(Gzip), []byte{0x1f}, log.ErrCorrupt},
		"not lz4":                {squeezed(LZ4), good, log.ErrCorrupt},
		"snappy claims 200 MB":   {squeezed(Snappy), binary.AppendUvarint(nil, 200e6), log.ErrCorrupt},
		"xerial chunk is cut":    {squeezed(Snappy), []byte(xerialMagic + "\x00\x00\x00\x01\x00\x00\x00\x01\xff\xff\xff\xff"), log.ErrCorrupt},
		"zstd claims 200 MB":     {squeezed(Zstd), []byte("\x28\xb5\x2f\xfd\xa0\x00\xc2\xeb\x0b\x01\x00\x00"), log.ErrCorrupt},
		"zstd window of 256 MiB": {squeezed(Zstd), []byte("\x28\xb5\x2f\xfd\x00\x90\x01\x00\x00"), log.ErrCorrupt},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, _, err := new(Decoder).Decode(build(c.header, c.body))
		runtime.ReadMemStats(&after)
		if !errors.Is(err, c.want) || errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("%s: %v, want %v", name, err, c.want)
		}
		if spent := after.TotalAlloc - before.TotalAlloc; spent > 8<<20 {
			t.Errorf("%s: allocated %d bytes", name, spent)
		}
	}
}

func TestDecompressedSizeIsCapped(t *testing.T) {
	records := []log.Record{{Value: make([]byte, 1<<20)}}
	size := len(mustAppend(t, records, Options{})) - HeaderSize
	for _, c := range compressions[1:] {
		data := mustAppend(t, records, Options{Compression: c})
		var d Decoder // cold at first, then with a buffer that is larger than the cap
		for _, limit := range []int{1, size - 1, size, 0, size - 1, 1} {
			d.MaxBytes = limit
			_, _, err := d.Decode(data)
			if fits := limit == 0 || limit >= size; fits && err != nil || !fits && !errors.Is(err, ErrLimit) {
				t.Errorf("%v, %d bytes under a cap of %d: %v", c, size, limit, err)
			}
		}
	}
}

// FuzzDecode gives each body a right checksum, so as to reach what lies behind it.
func FuzzDecode(f *testing.F) {
	records := shapes(0)
	records[3].Value = records[3].Value[:200]
	for _, c := range compressions {
		f.Add(uint16(c), int32(len(records)), mustAppend(f, records, Options{Compression: c})[HeaderSize:])
	}
	f.Add(uint16(Snappy), int32(0), []byte(xerialMagic+"\x00\x00\x00\x01\x00\x00\x00\x01\x00\x00\x00\x01\x00"))
	f.Fuzz(func(t *testing.T, attributes uint16, count int32, body []byte) {
		d := Decoder{MaxBytes: 1 << 20}
		_, _, _ = d.Decode(body)
		h, records, err := d.Decode(build(Header{Attributes: attributes, Count: count, LastOffsetDelta: 1000}, body))
		if err != nil {
			if !errors.Is(err, log.ErrCorrupt) && !errors.Is(err, log.ErrFormat) {
				t.Fatalf("an error of no known kind: %v", err)
			}
			return
		}
		again, err := Rewrite(nil, h, records, time.Time{})
		if err != nil {
			t.Fatal(err)
		}
		wantRecords(t, again, records)
	})
}
