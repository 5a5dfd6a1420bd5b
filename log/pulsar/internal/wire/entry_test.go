package wire

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"reflect"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar/internal/wire/pb"
)

func sized(t testing.TB, m proto.Message, rest string) string {
	data, err := proto.Marshal(m)
	if err != nil {
		t.Fatal(err)
	}
	return string(binary.BigEndian.AppendUint32(nil, uint32(len(data)))) + string(data) + rest
}

func sampleEntry(t testing.TB) string {
	headers := []*pb.Property{{Name: []byte("b"), Value: []byte("1")}, {Name: []byte("a")}, {Name: []byte("b"), Value: []byte("2")}}
	return sized(t, &pb.EntryMetadata{PublishTime: 5, BatchMessages: new(int32(3))},
		sized(t, &pb.MessageMetadata{Key: []byte("k"), ValueBytes: 1, Properties: headers, EventTime: 7}, "v")+
			sized(t, &pb.MessageMetadata{CompactedOut: true}, "")+
			sized(t, &pb.MessageMetadata{Key: []byte("gone")}, ""))
}

func decode(stored []byte) ([]log.Record, error) {
	var e Entry
	if err := e.load(Frame{entry: stored}); err != nil {
		return nil, err
	}
	return e.Records("")
}

func TestAnEntryIsDecodedOrFailsItsChecksum(t *testing.T) {
	body := sampleEntry(t)
	stored := append(binary.BigEndian.AppendUint32([]byte(checksumMagic), crc32.Checksum([]byte(body), castagnoli)), body...)
	got, err := decode(stored)
	want := []log.Record{
		{Key: []byte("k"), Value: []byte("v"), Time: time.UnixMilli(7), Headers: []log.Header{{Key: "a", Value: []byte{}}, {Key: "b", Value: []byte("2")}}},
		{Key: []byte("gone"), Time: time.UnixMilli(5), Offset: log.OffsetOf(0, 0, 2)},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v; want %+v", got, err, want)
	}
	for i := range stored {
		stored[i] ^= 1
		if _, err := decode(stored); !errors.Is(err, log.ErrCorrupt) {
			t.Errorf("with byte %d flipped, the error is %v", i, err)
		}
		stored[i] ^= 1
	}
}

func FuzzEntry(f *testing.F) {
	f.Add([]byte(sampleEntry(f)))
	for codec := range pb.Compression_name {
		f.Add([]byte(sized(f, &pb.EntryMetadata{Compression: pb.Compression(codec), UncompressedBytes: 9}, "nonsense")))
	}
	f.Fuzz(func(t *testing.T, stored []byte) {
		if _, err := decode(stored); err != nil && !errors.Is(err, log.ErrCorrupt) && !errors.Is(err, log.ErrFormat) {
			t.Errorf("the error is %v", err)
		}
	})
}
