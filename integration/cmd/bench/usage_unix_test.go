//go:build unix

package main

import (
	"bytes"
	"os/exec"
	"runtime"
	"testing"
)

func TestAChildsPeakLeavesOutItsParents(t *testing.T) {
	const parentBytes = 256 << 20
	runtime.KeepAlive(bytes.Repeat([]byte{1}, parentBytes))
	_, s, err := runChild(exec.CommandContext(t.Context(), "true"))
	if err != nil {
		t.Fatal(err)
	}
	if s.peakBytes <= 0 || s.peakBytes >= parentBytes {
		t.Errorf("the peak of a child that does nothing is %d bytes", s.peakBytes)
	}
}
