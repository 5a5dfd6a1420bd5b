package table_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// timeline is a plan of batches, numbered from 1, and the latest of them that a
// view has shown to anyone in any way.
type timeline struct {
	keys    []string
	batches [][]log.Record
	// states[n][key] is the batch up to n that last wrote the key, negated if
	// that deleted it. A batch's number is the value that it writes.
	states []map[string]int
	shown  atomic.Int64
}

const recordsPerBatch = 3

func newTimeline(random *rand.Rand, keys []string, batches int) *timeline {
	l := &timeline{keys: keys, states: []map[string]int{{}}}
	for n := 1; n <= batches; n++ {
		state, batch := map[string]int{}, []log.Record{}
		for i, k := range random.Perm(len(keys)) {
			switch key := keys[k]; {
			case i >= recordsPerBatch:
				state[key] = l.states[n-1][key]
			case random.IntN(8) == 0:
				state[key], batch = -n, append(batch, log.Record{Key: []byte(key)})
			default:
				state[key], batch = n, append(batch, log.Record{Key: []byte(key), Value: []byte(strconv.Itoa(n))})
			}
		}
		l.states, l.batches = append(l.states, state), append(l.batches, batch)
	}
	return l
}

func (l *timeline) show(batch int) {
	for old := l.shown.Load(); int64(batch) > old && !l.shown.CompareAndSwap(old, int64(batch)); {
		old = l.shown.Load()
	}
}

func (l *timeline) showValue(value string) { l.show(must(strconv.Atoi(value))) }

func (l *timeline) showPosition(position log.Position) {
	_, _, next := position.Offset(0).Parts()
	l.show(int(next) / recordsPerBatch)
}

// get fails if a key is older than what was shown before the call. Since its own
// result counts as shown, it catches part of a batch too.
func (l *timeline) get(v *table.View[string], key string) error {
	shown := int(l.shown.Load())
	value, ok, err := v.Get(key)
	if err != nil {
		return err
	}
	want := l.states[shown][key]
	if ok && must(strconv.Atoi(value)) >= max(want, -want) {
		l.showValue(value)
		return nil
	}
	// An absent key is right as of its next delete, which is thereby shown.
	for n := shown; !ok && n < len(l.states); n++ {
		if l.states[n][key] <= 0 {
			l.show(n)
			return nil
		}
	}
	return fmt.Errorf("Get(%q) = %q, %t after batch %d was shown, as of which it is %d", key, value, ok, shown, want)
}

// look reads the view in one of its ways, most often by Get.
func (l *timeline) look(ctx context.Context, v *table.View[string], random *rand.Rand) error {
	switch random.IntN(200) {
	case 0:
		return v.ForEach(ctx, func(_, value string) error { l.showValue(value); return nil })
	case 1:
		found, err := v.GetMany(l.keys...)
		for _, row := range found {
			l.showValue(row.Value)
		}
		return err
	case 2, 3, 4, 5:
		l.showPosition(v.Position())
	case 6:
		runtime.Gosched()
	}
	return l.get(v, l.keys[random.IntN(len(l.keys))])
}

func TestGetNeverGoesBack(t *testing.T) {
	for seed, opts := range []table.Options{
		{},
		{CacheBytes: 10 << 10}, // too little for all the keys
		{Subset: []int{0}, MaxStaleness: time.Minute},
	} {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { getNeverGoesBack(t, uint64(seed), opts) })
	}
}

func getNeverGoesBack(t *testing.T, seed uint64, opts table.Options) {
	ctx, lg, random := patient(t), newLog(t, 2), rand.New(rand.NewPCG(seed, 0))
	keys := make([]string, 0, 6+18*(seed%2))
	for i := 0; len(keys) < cap(keys); i++ {
		if key := fmt.Sprint("key-", i); lg.Route(key, 2) == 0 {
			keys = append(keys, key)
		}
	}
	line := newTimeline(random, keys, 1500)
	var stale atomic.Bool
	v := open(t, &hookedLog{Log: lg, onBatch: func(context.Context, *log.Batch) error {
		if stale.Swap(false) {
			return log.ErrStale
		}
		return nil
	}}, opts)

	var readers sync.WaitGroup
	defer readers.Wait()
	defer v.Close()
	failed := func(err error) bool {
		if err != nil && !errors.Is(err, log.ErrClosed) {
			t.Error(err)
		}
		return err != nil
	}
	for reader := range uint64(3) {
		readers.Go(func() {
			for random := rand.New(rand.NewPCG(seed, 1+reader)); ; {
				if failed(line.look(ctx, v, random)) {
					return
				}
			}
		})
	}
	readers.Go(func() {
		for change, err := range v.Watch(ctx, table.WatchOptions{}) {
			if line.showPosition(change.Position); change.Kind == table.Put {
				line.showValue(change.Value)
			}
			if failed(err) || change.Key != "" && failed(line.get(v, change.Key)) {
				return
			}
		}
	})
	for i, batch := range line.batches {
		if i%400 == 100 {
			stale.Store(true)
		}
		id := must(lg.Append(ctx, 0, batch, nil))
		if random.IntN(4) > 0 {
			check(t, v.WaitFor(ctx, id.Position()))
			line.show(i + 1)
			check(t, line.get(v, string(batch[0].Key)))
		}
	}
	if v.Status().Rebuilds == 0 {
		t.Error("the view was never rebuilt")
	}
	check(t, v.Close())
	for _, key := range keys {
		if err := line.get(v, key); !errors.Is(err, log.ErrClosed) {
			t.Errorf("Get after Close: %v", err)
		}
	}
}

// hotReads is far more than it takes to make a key hot.
const hotReads = 100

func TestHotKeysFailLikeOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lg := newLog(t, 2)
		var keys [2]string // by partition
		for i := 0; keys[0] == "" || keys[1] == ""; i++ {
			keys[lg.Route(strconv.Itoa(i), 2)] = strconv.Itoa(i)
		}
		patch(t, lg, rows{keys[0]: "in", keys[1]: "out"})
		flaky := newFlakyLog(lg)
		v := open(t, flaky, table.Options{Subset: []int{0}, MaxStaleness: 10 * time.Second})
		for range hotReads {
			var outside *table.SubsetError
			if _, _, err := v.Get(keys[1]); !errors.As(err, &outside) {
				t.Fatalf("a key outside the subset: %v", err)
			}
			if value, _, err := v.Get(keys[0]); value != "in" {
				t.Fatalf("a key in the subset: %q, %v", value, err)
			}
		}
		flaky.down.Store(true)
		time.Sleep(time.Minute)
		if _, _, err := v.Get(keys[0]); !errors.Is(err, table.ErrBehind) {
			t.Errorf("a hot key past MaxStaleness: %v", err)
		}
	})
}

// keepingCodec breaks the rule that Decode copies what it keeps.
type keepingCodec struct{ table.Codec[[]byte] }

func (keepingCodec) Decode(data []byte) ([]byte, error) { return data, nil }

func TestCallersOwnHotValues(t *testing.T) {
	lg := newLog(t, 1)
	must(lg.Append(t.Context(), 0, []log.Record{
		{Key: []byte("a"), Value: []byte("value"), Headers: []log.Header{{Key: "h", Value: []byte("header")}}},
		{Key: []byte("empty"), Value: []byte{}},
	}, nil))
	for _, codec := range []table.Codec[[]byte]{table.Bytes(), keepingCodec{table.Bytes()}} {
		v := must(table.Open(patient(t), lg, codec, table.Options{}))
		t.Cleanup(func() { check(t, v.Close()) })
		for range hotReads {
			value, _, _ := v.Get("a")
			row, _, _ := v.Row("a")
			if string(value) != "value" || string(row.Value) != "value" || string(row.Headers[0].Value) != "header" {
				t.Fatalf("%T: got %q and %+v", codec, value, row)
			}
			clear(value)
			clear(row.Value)
			clear(row.Headers[0].Value)
			if value, ok, err := v.Get("empty"); value == nil || len(value) > 0 || !ok {
				t.Fatalf("%T: the empty value is %#v, %t, %v", codec, value, ok, err)
			}
		}
	}
}
