package integration

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tabled/tabled/internal/logio/batch"
	"github.com/tabled/tabled/internal/testkit/effort"
	"github.com/tabled/tabled/log"
)

// Where a batch has its length, its checksum, and what the checksum covers.
const batchLengthAt, batchCRCAt, batchBodyAt = 8, 17, 21

// FuzzBatchAgainstFranzGo mends each input's length and checksum, so as to reach
// what lies behind them.
func FuzzBatchAgainstFranzGo(f *testing.F) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 20 {
		f.Add(franzBatch(f, random))
	}
	// Its record's count of headers is a zero of two bytes.
	f.Add((&kmsg.RecordBatch{Magic: 2, NumRecords: 1, Records: []byte{14, 0, 0, 0, 0, 0, 0x80, 0}}).AppendTo(nil))
	f.Fuzz(func(t *testing.T, data []byte) { decodeBesideFranz(t, mendBatch(bytes.Clone(data))) })
}

// TestBatchAgainstFranzGo is the fuzzer's seeded form. franz-go encodes the
// batches, so all of them must be read until they are damaged.
func TestBatchAgainstFranzGo(t *testing.T) {
	rounds := 1000
	if effort.Soak() {
		rounds = 100_000
	}
	random, mutantsRead := rand.New(rand.NewPCG(2, 0)), 0
	for range rounds {
		data := franzBatch(t, random)
		if !decodeBesideFranz(t, data) {
			t.Fatalf("a valid batch was refused: %x", data)
		}
		for range 10 {
			mutant := bytes.Clone(data)
			switch at := batchBodyAt + random.IntN(len(data)-batchBodyAt); random.IntN(4) {
			case 0:
				mutant = slices.Delete(mutant, at, at+1)
			case 1:
				mutant = slices.Insert(mutant, at, byte(random.Uint32()))
			default:
				mutant[at] ^= 1 << random.IntN(8)
			}
			if decodeBesideFranz(t, mendBatch(mutant)) {
				mutantsRead++
			}
		}
	}
	if mutantsRead < rounds {
		t.Errorf("only %d mutants were valid enough to compare", mutantsRead)
	}
}

var franzDecompressor = kgo.DefaultDecompressor()

// decodeBesideFranz reports whether our decoder takes data, in which case
// franz-go must find the same records. The reverse is not asked: franz-go passes
// over malformed records, where we refuse their batch.
func decodeBesideFranz(t *testing.T, data []byte) bool {
	t.Helper()
	decoder := batch.Decoder{MaxBytes: 1 << 20}
	header, records, err := decoder.Decode(data)
	if err != nil {
		if !errors.Is(err, log.ErrCorrupt) && !errors.Is(err, log.ErrFormat) && !errors.Is(err, batch.ErrShort) {
			t.Fatalf("an error of no known kind: %v, from %x", err, data)
		}
		return false
	}
	fetched, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{KeepControlRecords: true},
		&kmsg.FetchResponseTopicPartition{RecordBatches: data}, franzDecompressor, nil)
	if len(data) == batch.HeaderSize && header.Compression() != batch.None {
		return true // franz-go would decompress the nothing that a cleaner has left
	}
	if fetched.Err != nil || len(fetched.Records) != len(records) || next != header.NextOffset() {
		t.Fatalf("we read %d records up to offset %d, and franz-go %d up to %d and %v, from %x",
			len(records), header.NextOffset(), len(fetched.Records), next, fetched.Err, data)
	}
	for i, r := range fetched.Records {
		theirs := log.Record{Key: r.Key, Value: r.Value, Offset: log.OffsetAt(r.Offset), Time: r.Timestamp}
		for _, h := range r.Headers {
			theirs.Headers = append(theirs.Headers, log.Header{Key: h.Key, Value: h.Value})
		}
		// franz-go counts in nanoseconds, which overflow. It also takes an attribute
		// that Kafka leaves unused for its own mark of a record with no time.
		if millis := records[i].Time.UnixMilli(); millis > math.MaxInt64/1_000_000 || millis < math.MinInt64/1_000_000 || r.Attrs.TimestampType() < 0 {
			theirs.Time = records[i].Time
		}
		if ours, theirs := spellRecord(records[i]), spellRecord(theirs); ours != theirs {
			t.Fatalf("we read %s and franz-go %s, from %x", ours, theirs, data)
		}
	}
	return true
}

// spellRecord tells nil from empty.
func spellRecord(r log.Record) string {
	return fmt.Sprintf("%v %d %#v %#v %#v", r.Offset, r.Time.UnixMilli(), r.Key, r.Value, r.Headers)
}

// franzBatch has franz-go encode a random batch, with gaps as after compaction.
func franzBatch(t testing.TB, random *rand.Rand) []byte {
	field := func() []byte {
		if random.IntN(5) == 0 {
			return nil
		}
		return bytes.Repeat([]byte{byte(random.Uint32())}, random.IntN(1<<random.IntN(9)))
	}
	b := kmsg.RecordBatch{
		Magic: 2, FirstOffset: random.Int64N(1 << 40), NumRecords: random.Int32N(6),
		FirstTimestamp: random.Int64N(1 << 41), MaxTimestamp: random.Int64N(1 << 41),
		Attributes: int16(random.IntN(16) << 3), // every flag, and no codec yet
	}
	for range b.NumRecords {
		b.LastOffsetDelta += random.Int32N(100)
		r := kmsg.Record{OffsetDelta: b.LastOffsetDelta, TimestampDelta64: random.Int64N(1<<34) - time.Hour.Milliseconds(), Key: field(), Value: field()}
		for range random.IntN(3) {
			r.Headers = append(r.Headers, kmsg.Header{Key: string(field()), Value: field()})
		}
		r.Length = int32(len(r.AppendTo(nil)) - 1) // less the byte of a zero length
		b.Records = r.AppendTo(b.Records)
		b.LastOffsetDelta++
	}
	codecs := []kgo.CompressionCodec{kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}
	if n := random.IntN(2 * len(codecs)); n < len(codecs) && b.NumRecords > 0 {
		compressor, err := kgo.DefaultCompressor(codecs[n])
		if err != nil {
			t.Fatal(err)
		}
		compressed, codec := compressor.Compress(new(bytes.Buffer), b.Records)
		b.Records, b.Attributes = compressed, b.Attributes|int16(codec)
	}
	return mendBatch(b.AppendTo(nil))
}

func mendBatch(data []byte) []byte {
	if len(data) >= batch.HeaderSize {
		binary.BigEndian.PutUint32(data[batchLengthAt:], uint32(len(data)-batchLengthAt-4))
		binary.BigEndian.PutUint32(data[batchCRCAt:], crc32.Checksum(data[batchBodyAt:], crc32.MakeTable(crc32.Castagnoli)))
	}
	return data
}
