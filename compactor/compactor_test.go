package compactor

import (
	"context"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tabled/tabled/internal/logio/batch"
	"github.com/tabled/tabled/log"
)

// batches is a segment in memory.
type batches [][]byte

func (b *batches) Write(data []byte) (int, error) {
	*b = append(*b, slices.Clone(data))
	return len(data), nil
}

func (*batches) Close() error { return nil }

type memoryStore struct{ old, created map[int64]*batches }

func (m *memoryStore) Scan(_ context.Context, s Segment, fn func([]byte) error) error {
	for _, data := range *m.old[s.Base] {
		if err := fn(data); err != nil {
			return err
		}
	}
	return nil
}

func (m *memoryStore) Create(base int64) (io.WriteCloser, error) {
	m.created[base] = new(batches)
	return m.created[base], nil
}

// model is a partition, and beside it every record that it ever had.
type model struct {
	t        *testing.T
	store    memoryStore
	segments []Segment
	done     Progress
	history  []log.Record // by offset
	expired  []bool
}

func (m *model) addSegment(random *rand.Rand) {
	s := Segment{Base: int64(len(m.history))}
	var stored batches
	for range 1 + random.IntN(8) {
		base, expired := len(m.history), random.IntN(2) == 0
		for range 1 + random.IntN(5) {
			r := log.Record{Offset: log.OffsetAt(int64(len(m.history))), Time: time.UnixMilli(1 + random.Int64N(1e12))}
			if n := random.IntN(60); n > 0 {
				r.Key = make([]byte, n-1)
			}
			if n := random.IntN(4); n > 0 {
				r.Value = []byte("xy")[:n-1]
			}
			m.history, m.expired = append(m.history, r), append(m.expired, expired)
		}
		horizon := time.Now().Add(time.Hour)
		if expired {
			horizon = time.Now().Add(-time.Hour)
		}
		h := batch.Header{BaseOffset: int64(base), LastOffsetDelta: int32(len(m.history) - base - 1)}
		data, err := batch.Rewrite(nil, h, m.history[base:], horizon)
		if err != nil {
			m.t.Fatal(err)
		}
		stored, s.Size = append(stored, data), s.Size+int64(len(data))
	}
	s.Next = int64(len(m.history))
	m.segments, m.store.old[s.Base] = append(m.segments, s), &stored
}

func show(r log.Record) string {
	return fmt.Sprintf("%v %q %v %q %v %d", r.Offset, r.Key, r.Key == nil, r.Value, r.Value == nil, r.Time.UnixMilli())
}

// check wants exactly the records that the policy leaves of the cleaned part.
func (m *model) check() {
	var want, got []string
	for i, r := range m.history {
		if cleaned := int(m.done.Cleaned); i < cleaned && r.Key != nil {
			if n := slices.IndexFunc(m.history[i+1:cleaned], func(s log.Record) bool { return s.Key != nil && len(s.Key) == len(r.Key) }); n >= 0 {
				purged := r.Value == nil && m.expired[i] && int64(i) < m.done.Purged
				if !purged && m.done.Superseded <= int64(i+1+n) {
					m.t.Fatalf("%+v does not cover the record that replaced %d", m.done, i)
				}
				continue
			}
			if r.Value == nil && m.expired[i] {
				if m.done.Purged <= int64(i) {
					m.t.Fatalf("%+v does not cover the tombstone at %d", m.done, i)
				}
				continue
			}
		}
		want = append(want, show(r))
	}
	var decoder batch.Decoder
	for _, s := range m.segments {
		for _, data := range *m.store.old[s.Base] {
			_, records, err := decoder.Decode(data)
			if err != nil {
				m.t.Fatal(err)
			}
			for _, r := range records {
				got = append(got, show(r))
			}
		}
	}
	if !slices.Equal(got, want) {
		m.t.Fatalf("after %+v:\n got %q\nwant %q", m.done, got, want)
	}
}

func TestModel(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			m := model{t: t, store: memoryStore{old: map[int64]*batches{}}}
			opts := Options{MemoryBudget: random.IntN(3000), SegmentBytes: random.Int64N(3000)}
			pass := func() {
				var err error
				m.store.created = map[int64]*batches{}
				if m.segments, m.done, err = Pass(t.Context(), &m.store, m.segments, m.done, opts); err != nil {
					t.Fatal(err)
				}
				maps.Copy(m.store.old, m.store.created)
				m.check()
			}
			for range 12 {
				if m.addSegment(random); random.IntN(2) == 0 {
					pass()
				}
			}
			for Due(m.segments, m.done, 0) {
				pass()
			}
			if m.done.Cleaned != int64(len(m.history)) {
				t.Errorf("cleaned up to %d of %d", m.done.Cleaned, len(m.history))
			}
		})
	}
}

func TestFarOffsetsTakeAnotherPassAndNoMemory(t *testing.T) {
	store := memoryStore{old: map[int64]*batches{}}
	var segments []Segment
	for _, base := range []int64{1 << 40, 1 << 50, 1 << 60} {
		records := []log.Record{{Key: []byte("a"), Offset: log.OffsetAt(base)}, {Key: []byte("a"), Offset: log.OffsetAt(base + 1)}}
		data, err := batch.Rewrite(nil, batch.Header{BaseOffset: base, LastOffsetDelta: 1}, records, time.Time{})
		if err != nil {
			t.Fatal(err)
		}
		segments, store.old[base] = append(segments, Segment{base, base + 2, int64(len(data))}), &batches{data}
	}
	var done Progress
	for Due(segments, done, 0) {
		var err error
		store.created = map[int64]*batches{}
		if segments, done, err = Pass(t.Context(), &store, segments, done, Options{}); err != nil {
			t.Fatal(err)
		}
		maps.Copy(store.old, store.created)
	}
	if len(segments) != 1 || done.Superseded != 1<<60+2 {
		t.Fatalf("left %v after %+v", segments, done)
	}
	if h, err := batch.Verify((*store.old[1<<60])[0]); err != nil || h.Count != 1 {
		t.Errorf("left the batch %+v, %v", h, err)
	}
}

func TestOffsetSet(t *testing.T) {
	const base = 1000
	s, want := offsetSet{base: base}, map[int64]bool{}
	for _, offset := range []int64{base, base + 62, base + 63, base + 64, base + 65, base + 700} {
		s.add(offset)
		want[offset] = true
	}
	for offset := range int64(3 * base) {
		if s.has(offset) != want[offset] {
			t.Errorf("has(%d) = %v", offset, !want[offset])
		}
		if all := want[offset] && want[offset+1] && want[offset+2]; s.hasAll(offset, offset+3) != all {
			t.Errorf("hasAll(%d, %d) = %v", offset, offset+3, !all)
		}
	}
}

func TestDue(t *testing.T) {
	segments := []Segment{{0, 10, 600}, {10, 20, 400}}
	for _, c := range []struct {
		cleaned int64
		ratio   float64
		want    bool
	}{{0, 1, true}, {10, 0.5, false}, {10, 0.4, true}, {20, 0, false}} {
		if got := Due(segments, Progress{Cleaned: c.cleaned}, c.ratio); got != c.want {
			t.Errorf("Due with %+v = %v", c, got)
		}
	}
}

func TestIndexTellsApartKeysOfOneHash(t *testing.T) {
	x := newIndex()
	seen := map[uint32][]byte{}
	for i := 0; ; i++ {
		key := fmt.Append(nil, i)
		other, collides := seen[x.hash(key)]
		if seen[x.hash(key)] = key; !collides {
			continue
		}
		if x.set(other, 1); x.latest(key) != -1 {
			t.Fatalf("%s is taken for %s", key, other)
		}
		if x.set(key, 2); x.latest(other) != 1 || x.latest(key) != 2 {
			t.Fatalf("%s and %s share an entry", key, other)
		}
		return
	}
}

func TestIndexSpansChunks(t *testing.T) {
	x := newIndex()
	key := func(i int) []byte { return fmt.Appendf(nil, "%d%s", i, make([]byte, i%100)) }
	const keys = 20_000
	for i := range keys {
		if x.set(key(i), int64(i)); i == keys/2 {
			x.set(make([]byte, 2*chunkBytes), keys)
		}
	}
	for i := range keys {
		if got := x.latest(key(i)); got != int64(i) {
			t.Fatalf("key %d is at %d", i, got)
		}
	}
	if got := x.latest(make([]byte, 2*chunkBytes)); got != keys {
		t.Errorf("the long key is at %d", got)
	}
}
