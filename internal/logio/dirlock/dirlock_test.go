package dirlock_test

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/tabled/tabled/internal/logio/dirlock"
	"github.com/tabled/tabled/log"
)

func TestOneOwnerAtATime(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	for range 2 {
		lock, err := dirlock.Acquire(dir)
		if err != nil {
			t.Fatal(err)
		}
		_, err = dirlock.Acquire(dir)
		if !errors.Is(err, log.ErrLocked) {
			t.Fatalf("second Acquire = %v, want ErrLocked", err)
		}
		for _, want := range []string{dir, strconv.Itoa(os.Getpid()), filepath.Base(os.Args[0]), "tabled serve"} {
			if !strings.Contains(err.Error(), want) {
				t.Errorf("%q lacks %q", err, want)
			}
		}
		if err := errors.Join(lock.Release(), lock.Release()); err != nil {
			t.Fatal(err)
		}
	}
}
