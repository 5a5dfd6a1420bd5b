package embedded_test

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tabled/tabled/internal/logio/disk"
	"github.com/tabled/tabled/internal/testkit/disktest"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
)

const firstSegment = "d/partition-0/00000000000000000000.log"

// image is the files of a log with one partition, in the directory d.
type image map[string][]byte

func capture(t *testing.T, fsys disk.FS) image {
	t.Helper()
	entries, err := fsys.List("d/partition-0")
	must(t, err)
	files := image{}
	for _, entry := range append(entries, disk.Entry{Name: "../log.json"}) {
		name := filepath.ToSlash(filepath.Join("d/partition-0", entry.Name))
		files[name], err = disk.ReadFile(fsys, name)
		must(t, err)
	}
	return files
}

// with returns the image with one file changed, or removed if data is nil.
func (files image) with(name string, data []byte) image {
	files = maps.Clone(files)
	if files[name] = data; data == nil {
		delete(files, name)
	}
	return files
}

func (files image) restore(t *testing.T) disk.FS {
	t.Helper()
	fsys := disk.NewMemory()
	must(t, fsys.MkdirAll("d/partition-0"))
	for name, data := range files {
		must(t, disk.ReplaceFile(fsys, name, data))
	}
	return fsys
}

// load opens and reads the image.
func (files image) load(t *testing.T) (rows, error) {
	t.Helper()
	lg, err := embedded.Open(disk.With(t.Context(), files.restore(t)), embedded.Config{Dir: "d"})
	if err != nil {
		return nil, err
	}
	var f follower
	err = f.read(t.Context(), lg, nil)
	return f.rows, errors.Join(err, lg.Close())
}

func flip(data []byte, at int) []byte {
	data = bytes.Clone(data)
	data[at] ^= 1 << (at % 8)
	return data
}

// mixedLog has a compacted segment with gaps, a closed one and an active one.
func mixedLog(t *testing.T) image {
	fsys := disk.NewMemory()
	lg := open(t, fsys, embedded.Config{Dir: "d", SegmentBytes: 200, ManualCompaction: true})
	write(t, lg, "a=1", "b=1 b=2 b=3", "b=4", "b=5 c=1")
	must(t, lg.Compact(t.Context()))
	write(t, lg, "d=1", "e=1", "c", "f=1", "g=1")
	must(t, lg.Close())
	return capture(t, fsys)
}

func TestEveryFlippedByteIsNoticed(t *testing.T) {
	files := mixedLog(t)
	for name, data := range files {
		for at := range data {
			got, err := files.with(name, flip(data, at)).load(t)
			isDocument := strings.HasSuffix(name, ".json")
			switch {
			case err == nil && (isDocument || data[at+1] == 2 && at%8 == 0):
				// The case of a JSON name, and the mark of a commit's start
				// just before the magic byte, carry no data.
				wantRows(t, got, "a=1 b=5 d=1 e=1 f=1 g=1")
			case !errors.Is(err, log.ErrCorrupt) && (!isDocument || !errors.Is(err, log.ErrFormat)):
				t.Errorf("with byte %d of %s flipped: %v, %v", at, name, got, err)
			}
		}
	}
}

func TestALostOrShortFileIsNoticed(t *testing.T) {
	files := mixedLog(t)
	if len(files) != 5 {
		t.Fatalf("the log has %d files, want 5", len(files))
	}
	for name, data := range files {
		for _, left := range [][]byte{nil, {}, data[:len(data)/3]} {
			if got, err := files.with(name, left).load(t); !errors.Is(err, log.ErrCorrupt) {
				t.Errorf("with %d bytes of %s: %v, %v", len(left), name, got, err)
			}
		}
	}
}

func TestATornTailIsCutOff(t *testing.T) {
	fsys := disk.NewMemory()
	lg := open(t, fsys, embedded.Config{Dir: "d"})
	write(t, lg, "a=1", "b=1")
	running := capture(t, fsys)
	must(t, lg.Close())
	closed := capture(t, fsys)
	data := closed[firstSegment]
	for _, files := range []image{running, closed} {
		for size := len(data) / 2; size < len(data); size++ {
			lg := open(t, files.with(firstSegment, data[:size]).restore(t), embedded.Config{Dir: "d"})
			write(t, lg, "c=1")
			wantRows(t, fold(t, lg).rows, "a=1 c=1")
		}
		got, err := files.with(firstSegment, append(bytes.Clone(data), strings.Repeat("junk", 50)...)).load(t)
		must(t, err)
		wantRows(t, got, "a=1 b=1")
	}
}

func TestDamageBeforeTheTailOfACrashedLog(t *testing.T) {
	fsys := disktest.New()
	lg := open(t, fsys, embedded.Config{Dir: "d"})
	write(t, lg, "a=1", "b=1", "c=1")
	fsys.Crash(nil)
	files := capture(t, fsys)
	const batchBytes = 70
	for at := range 2 * batchBytes {
		got, err := files.with(firstSegment, flip(files[firstSegment], at)).load(t)
		if !errors.Is(err, log.ErrCorrupt) {
			t.Errorf("with byte %d flipped: %v, %v", at, got, err)
		}
	}
}

func TestCompactionLeavesDamageAlone(t *testing.T) {
	files := mixedLog(t)
	fsys := files.with(firstSegment, flip(files[firstSegment], 65)).restore(t)
	lg := open(t, fsys, embedded.Config{Dir: "d"})
	wantError(t, lg.Compact(t.Context()), log.ErrCorrupt)
	wantError(t, new(follower).read(t.Context(), lg, nil), log.ErrCorrupt)
}

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "log.json"), []byte(`{"format":2,"crc32c":"other"}`), 0o600))
	_, err := embedded.Open(t.Context(), embedded.Config{Dir: dir})
	wantError(t, err, log.ErrFormat)
	if entries, err := os.ReadDir(dir); err != nil || len(entries) != 1 {
		t.Errorf("the directory holds %v, %v", entries, err)
	}
}
