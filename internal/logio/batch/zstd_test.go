package batch

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/klauspost/compress/zstd"
)

// Java's producer streams its frames, so they do not declare their size.
func TestZstdFrameOfUnknownSize(t *testing.T) {
	for _, lines := range []int{10, 3000, 50_000} {
		var want, frame bytes.Buffer
		for i := range lines {
			fmt.Fprintf(&want, "a line that compresses well, number %d\n", i%7)
		}
		w, err := zstd.NewWriter(&frame, zstd.WithEncoderConcurrency(1))
		if err != nil {
			t.Fatal(err)
		}
		if _, err := w.Write(want.Bytes()); err != nil || w.Flush() != nil || w.Close() != nil {
			t.Fatal("cannot compress")
		}
		got, err := new(coders).expandZstd(make([]byte, 0, 100), frame.Bytes(), DefaultMaxBytes)
		if err != nil || !bytes.Equal(got, want.Bytes()) {
			t.Errorf("%d lines: got %d bytes of %d, %v", lines, len(got), want.Len(), err)
		}
	}
}
