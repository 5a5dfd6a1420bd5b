// Package compat holds the guards of what a release freezes, for tests alone.
// docs/compatibility.md describes them.
//
// A record is a sorted text file with one fact of the product on each line. A
// fixture is data that a release wrote, with its contents written out. Tests of
// either have "Frozen" in their names. With TABLED_RECORD=1 they add what is
// missing, and never change or remove what is there.
package compat

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const howToRecord = "run scripts/record-compat.sh"

func recording() bool { return os.Getenv("TABLED_RECORD") == "1" }

// Check fails unless facts are the lines of the named record.
func Check(t *testing.T, name string, facts []string) {
	t.Helper()
	if err := checkRecord(dataPath(t, name), facts, recording()); err != nil {
		t.Error(err)
	}
}

func checkRecord(path string, facts []string, record bool) error {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	name := filepath.Base(path)
	if len(facts) == 0 {
		return fmt.Errorf("the test found nothing to hold against %s", name)
	}
	recorded := strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' || r == '\r' })
	slices.Sort(recorded)
	facts = slices.Compact(slices.Sorted(slices.Values(facts)))
	lost, added := lacking(facts, recorded, "- "), lacking(recorded, facts, "+ ")
	switch {
	case lost != "":
		return fmt.Errorf("this breaks what %s promises; restore the lines with a minus:\n%s%s", name, lost, added)
	case added == "":
		return nil
	case !record:
		return fmt.Errorf("%s lacks these lines; if they are meant to be frozen, %s:\n%s", name, howToRecord, added)
	}
	return write(path, []byte(strings.Join(facts, "\n")+"\n"))
}

// lacking lists the lines that are not among sorted, each after a mark.
func lacking(sorted, lines []string, mark string) string {
	var text strings.Builder
	for _, line := range lines {
		if _, found := slices.BinarySearch(sorted, line); !found {
			text.WriteString(mark + line + "\n")
		}
	}
	return text.String()
}

func write(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}

// dataPath finds this package's testdata from that of any test in the repository.
func dataPath(t *testing.T, name string) string {
	t.Helper()
	dir, err := os.Getwd()
	must(t, err)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		own := filepath.Join(dir, "internal", "compat")
		if _, err := os.Stat(own); err == nil {
			return filepath.Join(own, "testdata", filepath.FromSlash(name))
		}
	}
	t.Fatal("the working directory is outside the repository")
	return ""
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
