package jvm

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

func TestCacheFillsOnceAndWhole(t *testing.T) {
	for _, name := range []string{"XDG_CACHE_HOME", "HOME", "LocalAppData"} {
		t.Setenv(name, t.TempDir())
	}
	broken := errors.New("broken")
	_, err := Cached(t.Context(), "name", "recipe", func(dir string) error {
		return errors.Join(os.WriteFile(filepath.Join(dir, "half"), nil, 0o644), broken)
	})
	if !errors.Is(err, broken) {
		t.Fatalf("a failed fill gave %v", err)
	}

	fills := make(chan string, 4)
	var group sync.WaitGroup
	for range cap(fills) {
		group.Go(func() {
			dir, err := Cached(t.Context(), "name", "recipe", func(dir string) error {
				fills <- dir
				return os.WriteFile(filepath.Join(dir, "whole"), nil, 0o644)
			})
			if err != nil || !exists(filepath.Join(dir, "whole")) || exists(filepath.Join(dir, "half")) {
				t.Errorf("cached = %q, %v; want the folder of one whole fill", dir, err)
			}
		})
	}
	group.Wait()
	if len(fills) != 1 {
		t.Errorf("filled %d times", len(fills))
	}
}
