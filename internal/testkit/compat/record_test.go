package compat

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const (
	passes = ""
	adds   = "lacks these lines"
	breaks = "this breaks"
)

// wantVerdict holds a change of facts against a record, also while recording.
func wantVerdict(t *testing.T, before, after []string, want string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "record.txt")
	must(t, checkRecord(path, before, "", true))
	err := checkRecord(path, after, "", false)
	if (err == nil) != (want == passes) || err != nil && !strings.Contains(err.Error(), want) {
		t.Fatalf("the guard says %v, want %q", err, want)
	}
	if err := checkRecord(path, after, "", true); (err != nil) != (want == breaks) {
		t.Fatalf("recording gives %v", err)
	}
	kept := after
	if want == breaks {
		kept = before
	}
	must(t, checkRecord(path, kept, "", false))
}

func TestOnlyAdditionsCanBeRecorded(t *testing.T) {
	for facts, want := range map[string]string{"b a a": passes, "a b c": adds, "a": breaks, "a B": breaks, "a c d": breaks} {
		t.Run(facts, func(t *testing.T) { wantVerdict(t, []string{"a", "b"}, strings.Fields(facts), want) })
	}
}

func TestRecordSurvivesOtherLineEndings(t *testing.T) {
	path := filepath.Join(t.TempDir(), "record.txt")
	must(t, os.WriteFile(path, []byte("a\r\nb\r\n"), 0o600))
	must(t, checkRecord(path, []string{"a", "b"}, "", false))
}

func TestMissingOrEmptyRecordFails(t *testing.T) {
	path := filepath.Join(t.TempDir(), "record.txt")
	if checkRecord(path, []string{"a"}, "", false) == nil || checkRecord(path, nil, "", true) == nil {
		t.Error("the guard passed")
	}
}

func TestRemovalIsRecordedOnlyIfTheChangelogNamesIt(t *testing.T) {
	before := []string{"scan: --prefix string, from TABLED_PREFIX", "scan: --log string, from TABLED_LOG"}
	after := []string{"scan: --prefix string", before[1]}
	for changelog, allowed := range map[string]bool{
		"## Unreleased\n`TABLED_PREFIX` is not read.":              true,
		"## Unreleased\n### Upgrading\n`--prefix` has changed.":    true,
		"## Unreleased\nTABLED_PREFIX is not read.":                false,
		"## Unreleased\n`scan` takes a `string`, and `--log` too.": false,
		"## Unreleased\n\n## An earlier release\n`--prefix`":       false,
	} {
		path := filepath.Join(t.TempDir(), "record.txt")
		must(t, checkRecord(path, before, "", true))
		if checkRecord(path, after, changelog, false) == nil {
			t.Errorf("under %q, a removal passes before it is recorded", changelog)
		}
		if err := checkRecord(path, after, changelog, true); (err == nil) != allowed {
			t.Errorf("under %q, recording gives %v", changelog, err)
		}
		if err := checkRecord(path, after, "", false); (err == nil) != allowed {
			t.Errorf("under %q, the record then gives %v", changelog, err)
		}
	}
}
