package compat

import (
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tabled/tabled/log/embedded"
	"github.com/tabled/tabled/table"
)

func TestFrozenSnapshot(t *testing.T) {
	dir := frozenView(t, "view-2")
	lg := openLog(t, embedded.Config{Dir: filepath.Join(dir, "log"), MustExist: true})
	var calls atomic.Int64
	stored := Dir(t, "snapshot-1", func(to string) {
		_, err := table.SaveSnapshot(t.Context(), openView(t, lg, viewOptions(dir, "live", &calls)), table.SnapshotDir(to), 0)
		must(t, err)
	})
	opts := viewOptions(t.TempDir(), "live", &calls)
	opts.Seeds = []table.Seed{table.SeedFrom(table.SnapshotDir(stored))}
	v := openView(t, lg, opts)
	Expect(t, "view-2.live.txt", viewContents(t, "live", v))
	if s := v.Status(); calls.Load() != 0 || s.Records != 0 || !strings.HasPrefix(s.Seed, "seeded") {
		t.Errorf("the view was loaded from the log: %d calls, %d records, %s", calls.Load(), s.Records, s.Seed)
	}
}
