package store

import (
	"bytes"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestTableFileKeepsWritesOfAnySize(t *testing.T) {
	fs := vfs.NewMem()
	file, err := fs.Create("table", vfs.WriteCategoryUnspecified)
	if err != nil {
		t.Fatal(err)
	}
	f, random := &tableFile{file: file}, rand.NewChaCha8([32]byte{})
	var want []byte
	for _, size := range []int{0, 1, writeBytes - 1, writeBytes, 4000, 2*writeBytes + 7, 0, 9} {
		data := make([]byte, size)
		_, _ = random.Read(data) // never fails
		want = append(want, data...)
		if err := f.Write(data); err != nil {
			t.Fatal(err)
		}
	}
	if err := f.Finish(); err != nil {
		t.Fatal(err)
	}
	if file, err = fs.Open("table"); err != nil {
		t.Fatal(err)
	}
	if got, err := io.ReadAll(file); err != nil || !bytes.Equal(got, want) {
		t.Errorf("read %d bytes, %v; want the %d that were written", len(got), err, len(want))
	}
}
