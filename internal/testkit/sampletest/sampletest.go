// Package sampletest finds the sample data that is kept outside the repository.
package sampletest

import (
	"os"
	"path/filepath"
	"testing"
)

// Path returns the path of a sample file or directory, whose name uses slashes.
// Samples are in $TABLED_SAMPLES, or else in ../shared/samples beside the
// module's root. If the sample is not there, Path skips the test, or in CI fails it.
func Path(t testing.TB, name string) string {
	t.Helper()
	dir := os.Getenv("TABLED_SAMPLES")
	if dir == "" {
		dir = filepath.Join(root(t), "..", "shared", "samples")
	}
	path := filepath.Join(dir, filepath.FromSlash(name))
	if _, err := os.Stat(path); err != nil {
		missing := t.Skipf
		if os.Getenv("CI") != "" {
			missing = t.Fatalf
		}
		missing("no sample %s (TABLED_SAMPLES names their directory): %v", name, err)
	}
	return path
}

// root finds the directory that holds this package. The nearest go.mod would not
// do, since integration/ has its own.
func root(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "internal", "testkit", "sampletest")); err == nil {
			break
		}
	}
	return dir
}
