package store

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Other clients' keys may be of any length. The manifest names each table's first
// and last, so these fill it in a few flushes.
func TestLongKeysAndAFullManifest(t *testing.T) {
	const rounds = 20
	fsys := vfs.NewMem()
	open := func() *Store {
		s, err := Open(WithFS(t.Context(), fsys), Options{Dir: "/view", CacheBytes: 1 << 20})
		must(t, err)
		t.Cleanup(func() { _ = s.Close() })
		return s
	}
	key := func(i int) string { return fmt.Sprint(i%4, strings.Repeat("k", 200<<10)) }
	s := open()
	g := load(t, s, 4, func(i int) (string, string) { return key(i), "loaded" })
	manifests := func() (names string) {
		all, err := fsys.List(s.generationDir(g.number))
		must(t, err)
		for _, name := range all {
			if strings.HasPrefix(name, "marker.manifest.") {
				names += name
			}
		}
		return names
	}
	first := manifests()
	for i := range rounds {
		txn := g.Begin()
		txn.Set(Rows, key(i), valueCell(fmt.Sprint(i)))
		must(t, txn.Commit(new(State)))
		must(t, g.Flush())
	}
	must(t, s.Close())
	if manifests() == first {
		t.Errorf("the manifest is still %s", first)
	}
	g, err := open().Current()
	must(t, err)
	for i := rounds - 4; i < rounds; i++ {
		if row, err := g.Row(key(i)); err != nil || row.Value != fmt.Sprint(i) {
			t.Errorf("write %d reads back as %+v, %v", i, row, err)
		}
	}
}
