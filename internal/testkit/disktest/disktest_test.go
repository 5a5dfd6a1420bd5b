package disktest_test

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"testing"

	"github.com/tabled/tabled/internal/logio/disk"
	"github.com/tabled/tabled/internal/testkit/disktest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestCrashDropsWhatWasNotSynced(t *testing.T) {
	fsys := disktest.New()
	must(t, fsys.MkdirAll("d"))
	must(t, disk.ReplaceFile(fsys, "d/kept", []byte("old")))
	kept, err := fsys.Open("d/kept", disk.Write)
	must(t, err)
	_, err = kept.WriteAt([]byte("newer"), 0)
	must(t, err)
	lost, err := fsys.Open("d/lost", disk.Create)
	must(t, err)
	must(t, lost.Sync())

	fsys.Kill()
	if data, err := disk.ReadFile(fsys, "d/kept"); string(data) != "newer" {
		t.Errorf("after a kill the file holds %q, %v", data, err)
	}
	fsys.Crash(nil)
	if data, err := disk.ReadFile(fsys, "d/kept"); string(data) != "old" {
		t.Errorf("after a crash the file holds %q, %v", data, err)
	}
	if _, err := fsys.Open("d/lost", disk.Read); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("opening a file with an unsynced entry: %v", err)
	}
}

func TestReplaceFileIsAtomic(t *testing.T) {
	for seed := range uint64(200) {
		fsys := disktest.New()
		must(t, fsys.MkdirAll("d"))
		must(t, disk.ReplaceFile(fsys, "d/f", []byte("old")))
		fsys.Fail(int(seed%6), disktest.Forever)
		failure := disk.ReplaceFile(fsys, "d/f", []byte("newer"))
		fsys.Crash(rand.New(rand.NewPCG(seed, 0)))
		if data, err := disk.ReadFile(fsys, "d/f"); string(data) != "newer" && (failure == nil || string(data) != "old") {
			t.Fatalf("seed %d: after %v the file holds %q, %v", seed, failure, data, err)
		}
	}
}
