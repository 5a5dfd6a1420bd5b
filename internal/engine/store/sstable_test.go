package store

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestPebbleReadsWhatTheEncoderWrites(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, n := range []int{1, 2, 17, 300, 20_000} {
		keys := make([]string, n)
		for i := range keys {
			keys[i] = "r" + strings.Repeat("k", random.IntN(20))
			for range random.IntN(12) {
				keys[i] += []string{"\x00", "a", "\xff"}[random.IntN(3)]
			}
		}
		keys = slices.Compact(slices.Sorted(slices.Values(keys)))
		value := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, []int{0, 100, 200, i % 9000}[i%4]) }
		fs := vfs.NewMem()
		file, err := fs.Create("table", vfs.WriteCategoryUnspecified)
		must(t, err)
		e := newTableEncoder(&tableFile{file: file}, n != 2)
		for i, key := range keys {
			must(t, e.add([]byte(key), value(i)))
		}
		must(t, e.close())

		file, err = fs.Open("table")
		must(t, err)
		readable, err := sstable.NewSimpleReadable(file)
		must(t, err)
		reader, err := sstable.NewReader(t.Context(), readable, sstable.ReaderOptions{Filters: map[string]pebble.FilterPolicy{filterPolicy.Name(): filterPolicy}})
		must(t, err)
		must(t, reader.ValidateBlockChecksums())
		properties, err := reader.ReadPropertiesBlock(t.Context(), nil)
		if must(t, err); properties.NumEntries != uint64(len(keys)) {
			t.Errorf("the table has %d keys, and says %d", len(keys), properties.NumEntries)
		}
		it, err := reader.NewIter(sstable.NoTransforms, nil, nil, sstable.AssertNoBlobHandles)
		must(t, err)
		for i, key := range keys {
			if kv := it.SeekPrefixGE([]byte(key), []byte(key), 0); kv == nil || string(kv.K.UserKey) != key || !bytes.Equal(kv.InPlaceValue(), value(i)) {
				t.Fatalf("of %d keys, a seek of %q finds %v", len(keys), key, kv)
			}
		}
		var backwards []string
		for kv := it.Last(); kv != nil; kv = it.Prev() {
			backwards = append(backwards, string(kv.K.UserKey))
		}
		if slices.Reverse(backwards); !slices.Equal(backwards, keys) {
			t.Errorf("a scan finds %d keys of %d", len(backwards), len(keys))
		}
		must(t, errors.Join(it.Close(), reader.Close()))
	}
}

type discardingFile struct{ vfs.File }

func (discardingFile) Write(data []byte) (int, error) { return len(data), nil }
func (discardingFile) SyncTo(int64) (bool, error)     { return false, nil }
func (discardingFile) Sync() error                    { return nil }
func (discardingFile) Close() error                   { return nil }

func BenchmarkTableEncoder(b *testing.B) {
	keys, value := make([][]byte, 250_000), make([]byte, 111)
	for i := range keys {
		keys[i] = fmt.Appendf(nil, "ruser-%015d", i)
	}
	b.Run("ours", func(b *testing.B) {
		for b.Loop() {
			e := newTableEncoder(&tableFile{file: discardingFile{}}, true)
			for _, key := range keys {
				_ = e.add(key, value) // close tells
			}
			must(b, e.close())
		}
	})
	b.Run("pebble", func(b *testing.B) {
		for b.Loop() {
			w := sstable.NewRawWriter(&tableFile{file: discardingFile{}}, sstable.WriterOptions{
				TableFormat: sstable.TableFormatPebblev2, Compression: sstable.NoCompression, FilterPolicy: filterPolicy,
			})
			for _, key := range keys {
				_ = w.Add(pebble.MakeInternalKey(key, 0, pebble.InternalKeyKindSet), value, false)
			}
			must(b, w.Close())
		}
	})
}
