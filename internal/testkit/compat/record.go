// Package compat holds the guards of what a release freezes, for tests alone.
// docs/compatibility.md describes them.
//
// A record is a sorted text file with one fact of the product on each line. A
// fixture is data that a release wrote, with its contents written out. Tests of
// either have "Frozen" in their names. With TABLED_RECORD=1 they add what is
// missing, and remove a record's line only if the changelog names it.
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
	changelog, err := os.ReadFile(dataPath(t, "../../../../CHANGELOG.md"))
	must(t, err)
	if err := checkRecord(dataPath(t, name), facts, string(changelog), recording()); err != nil {
		t.Error(err)
	}
}

func checkRecord(path string, facts []string, changelog string, record bool) error {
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
	lost, added := lacking(facts, recorded), lacking(recorded, facts)
	switch unnamed := notInChangelog(changelog, lost, facts); {
	case len(unnamed) > 0:
		return fmt.Errorf("this breaks what %s promises; restore the lines with a minus, or name each in CHANGELOG.md with its upgrade step:\n%s%s",
			name, marked("- ", unnamed), marked("+ ", added))
	case len(lost)+len(added) == 0:
		return nil
	case !record:
		return fmt.Errorf("%s lacks these lines or changes; if they are meant to be frozen, %s:\n%s%s", name, howToRecord, marked("- ", lost), marked("+ ", added))
	}
	return write(path, []byte(strings.Join(facts, "\n")+"\n"))
}

// lacking returns the lines that are not among sorted.
func lacking(sorted, lines []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
		_, found := slices.BinarySearch(sorted, line)
		return found
	})
}

func marked(mark string, lines []string) string {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(mark + line + "\n")
	}
	return text.String()
}

// notInChangelog returns the lost lines that the changelog's unreleased section
// does not name in backquotes. A line is named by its subject, which is the first
// word after its colon, or by any of its words that no fact has any more.
func notInChangelog(changelog string, lost, facts []string) []string {
	_, section, _ := strings.Cut(changelog, "## Unreleased")
	section, _, _ = strings.Cut(section, "\n## ")
	kept := words(strings.Join(facts, " "))
	return slices.DeleteFunc(slices.Clone(lost), func(line string) bool {
		_, rest, _ := strings.Cut(line, ": ")
		subject, _, _ := strings.Cut(rest, " ")
		return slices.ContainsFunc(words(line), func(word string) bool {
			return strings.Contains(section, "`"+word+"`") && (word == subject || !slices.Contains(kept, word))
		})
	})
}

func words(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || r == ',' || r == ':' })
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
		own := filepath.Join(dir, "internal", "testkit", "compat")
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
