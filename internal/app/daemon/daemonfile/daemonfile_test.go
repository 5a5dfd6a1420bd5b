package daemonfile_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"testing"

	"github.com/tabled/tabled/internal/app/daemon/daemonfile"
	"github.com/tabled/tabled/log"
)

func TestANoteIsPrivateWhateverItReplaces(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "daemon.json")
	want := daemonfile.Daemon{URL: "https://127.0.0.1:7070", Token: "secret", Certificate: []byte{0, 255}}
	if err := errors.Join(os.WriteFile(path, nil, 0o644), daemonfile.Write(dir, want)); err != nil {
		t.Fatal(err)
	}
	if got, err := daemonfile.Read(dir); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("Read = %v, %v", got, err)
	}
	if info, err := os.Stat(path); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("Stat = %v, %v", info, err)
	}
	if err := errors.Join(daemonfile.Remove(dir), daemonfile.Remove(dir)); err != nil {
		t.Error(err)
	}
	if _, err := daemonfile.Read(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("Read after Remove = %v", err)
	}
}

func TestReadRefuses(t *testing.T) {
	for text, want := range map[string]error{
		`{"version":2,"url":["of another shape"]}`: log.ErrFormat,
		`{"version":1}`: log.ErrCorrupt,
		`{"vers`:        log.ErrCorrupt,
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "daemon.json"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := daemonfile.Read(dir); !errors.Is(err, want) {
			t.Errorf("Read of %s = %v, want %v", text, err, want)
		}
	}
}
