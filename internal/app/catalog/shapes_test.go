package catalog

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/tabled/tabled/internal/logio/dirlock"
)

func TestOnlyTheLatestShapesAndThoseInUseAreKept(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	root, clock := t.TempDir(), time.Now().Add(-time.Hour)
	start := func(shape int) string {
		view := storedViewOf(root, "t", Shape{ShapeSubset: strconv.Itoa(shape)})
		dir := view.dir()
		must(claimShape(view))
		must(os.WriteFile(filepath.Join(dir, "rows"), nil, 0o600))
		clock = clock.Add(time.Second)
		must(os.Chtimes(dir, clock, clock))
		return dir
	}
	inUse := start(0)
	lock, err := dirlock.Acquire(inUse)
	must(err)
	defer func() { must(lock.Release()) }()
	must(os.Chtimes(inUse, clock, clock))

	favourite := start(1)
	for shape := 2; shape < 9; shape++ {
		start(shape)
		if _, err := os.Stat(filepath.Join(favourite, "rows")); err != nil {
			t.Fatalf("a shape that is started often was removed: %v", err)
		}
		start(1)
	}
	want := []string{inUse, favourite, start(8), start(9)}
	got, err := filepath.Glob(filepath.Join(root, shapesDir, "t", "*"))
	if slices.Sort(want); err != nil || !slices.Equal(got, want) {
		t.Errorf("kept %q, %v, want %q", got, err, want)
	}
}
