package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/tabled/tabled/internal/engine/store"
	"github.com/tabled/tabled/log"
)

func emptyGeneration(t *testing.T) *store.Generation {
	t.Helper()
	s, err := store.Open(t.Context(), store.Options{CacheBytes: 1 << 20})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	loader, err := s.NewLoader(1 << 20)
	if err != nil {
		t.Fatal(err)
	}
	defer loader.Close()
	g, err := loader.Finish(t.Context(), new(store.State), func(*store.Generation) error { return nil })
	if err != nil {
		t.Fatal(err)
	}
	return g
}

// The keys repeat, share long prefixes, end in zeros and are prefixes of each
// other. The larger commits are fetched by several goroutines.
func TestTxnAgreesWithAMap(t *testing.T) {
	g, random := emptyGeneration(t), rand.New(rand.NewPCG(1, 2))
	model := map[string][]byte{}
	scan := func(txn *store.Txn) {
		t.Helper()
		got := map[string][]byte{}
		for entry, err := range txn.Scan(t.Context(), store.Derived, store.Bounds{}) {
			if err != nil {
				t.Fatal(err)
			}
			got[string(entry.Key)] = bytes.Clone(entry.Value)
		}
		if !maps.EqualFunc(got, model, bytes.Equal) {
			t.Fatalf("the scan's %d entries differ from the model's %d", len(got), len(model))
		}
	}
	for round, size := range []int{0, 1, 2, 5000, 30, 5000, 5000, 300} {
		randomKey := func() string {
			key := []byte("shared/prefix/"[:round%2*14])
			for range random.IntN(14) {
				key = append(key, "\x00\xff"[random.IntN(2)])
			}
			return string(key)
		}
		keys := make([]string, size)
		for i := range keys {
			keys[i] = randomKey()
		}
		txn := g.Begin()
		slots, err := txn.Prefetch(store.Derived, keys)
		if err != nil {
			t.Fatal(err)
		}
		for i, key := range keys {
			got, want := slots[i].Value(), model[key]
			if !bytes.Equal(got, want) || (got == nil) != (want == nil) {
				t.Fatalf("round %d: the slot of %q has %q, want %q", round, key, got, want)
			}
			value := [][]byte{nil, {}, fmt.Append(nil, round, i)}[random.IntN(3)]
			switch random.IntN(3) {
			case 0:
				txn.SetSlot(slots[i], value)
			case 1:
				key = randomKey() // fetched or not
				txn.Set(store.Derived, key, value)
			default:
				continue
			}
			if model[key] = value; value == nil {
				delete(model, key)
			}
			if got, err := txn.Get(store.Derived, key); err != nil || !bytes.Equal(got, value) || (got == nil) != (value == nil) {
				t.Fatalf("round %d: Get(%q) = %q, %v, want %q", round, key, got, err, value)
			}
		}
		scan(txn)
		if err := txn.Commit(new(store.State)); err != nil {
			t.Fatal(err)
		}
		scan(g.Begin())
		if round%3 == 0 {
			if err := g.Flush(); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestTheLimitOfACommit(t *testing.T) {
	g, value := emptyGeneration(t), make([]byte, 1<<20)
	oneKey, manyKeys := g.Begin(), g.Begin()
	for i := range 5000 {
		oneKey.Set(store.Derived, "k", value)
		manyKeys.Set(store.Derived, fmt.Sprint(i), value)
	}
	if err := manyKeys.Commit(new(store.State)); !errors.Is(err, log.ErrTooLarge) || g.State().Seq != 0 {
		t.Errorf("a commit of 5 GB gave %v, and left the state at %d", err, g.State().Seq)
	}
	if size := oneKey.Size(); size != 2+len(value) {
		t.Fatalf("one key that was set again and again counts %d bytes", size)
	}
	if err := oneKey.Commit(new(store.State)); err != nil {
		t.Error(err)
	}
}
