package store

import (
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

// storeDueForCompaction returns a store whose generation 1 has many tables of one key.
func storeDueForCompaction(t *testing.T, fs vfs.FS) *Store {
	t.Helper()
	s := &Store{fs: fs, opts: Options{CacheBytes: 1 << 20}, open: map[*Generation]bool{}}
	db, err := pebble.Open(s.generationDir(1), &pebble.Options{
		FS: fs, FormatMajorVersion: pebbleFormat, DisableWAL: true, DisableAutomaticCompactions: true, Logger: pebbleLogger{newGuardFS(fs)},
	})
	for i := 0; i < 8 && err == nil; i++ {
		if err = db.Set([]byte("k"), []byte{byte(i)}, pebble.NoSync); err == nil {
			err = db.Flush()
		}
	}
	if err != nil || db.Close() != nil {
		t.Fatal("cannot make the tables:", err)
	}
	return s
}

// A compaction that outlived a failed open would use a closed cache, and end the process.
func TestACompactionThatIsDueStartsOnlyOnceTheOpenHasSucceeded(t *testing.T) {
	for at, failed := int64(1), true; failed; at++ {
		var left atomic.Int64
		s := storeDueForCompaction(t, errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(errorfs.Op) error {
			if left.Add(-1) == 0 {
				return syscall.EIO
			}
			return nil
		})))
		left.Store(at)
		g, err := s.openGeneration(1, false)
		if failed = left.Swap(0) <= 0; err != nil {
			time.Sleep(5 * time.Millisecond) // for a compaction to run, if there is one
			continue
		}
		for deadline := time.Now().Add(time.Minute); !failed && g.db.Metrics().Compact.Count == 0; time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("the compaction never starts")
			}
		}
		g.Release()
	}
}
