//go:build unix

package memory

import (
	"errors"
	"os"
	"syscall"
	"testing"
	"time"
)

// The process may open no file at all. Making or removing a directory needs no
// open file, so that is seen in the time of the one that all defaults name.
func TestTouchesNoDisk(t *testing.T) {
	dir, long := t.TempDir(), time.Unix(1e9, 0)
	t.Chdir(dir)
	for _, name := range []string{"TMPDIR", "HOME", "XDG_CACHE_HOME"} {
		t.Setenv(name, dir)
	}
	check(t, os.Chtimes(dir, long, long))

	var limit syscall.Rlimit
	check(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	time.Sleep(time.Nanosecond) // the runtime opens its poller at the first timer
	check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max}))
	t.Cleanup(func() { check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) })
	if _, err := os.ReadDir(dir); !errors.Is(err, syscall.EMFILE) {
		t.Fatalf("opening a file gives %v, so the limit proves nothing", err)
	}

	useEverything(t)

	info, err := os.Stat(dir)
	check(t, err)
	if !info.ModTime().Equal(long) {
		t.Error("something was made in the working or the temporary directory")
	}
}
