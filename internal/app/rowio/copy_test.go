package rowio

import (
	"errors"
	"strings"
	"testing"

	"github.com/tabled/tabled/log"
)

// failingLog takes every record, and then finds that it stored only one.
type failingLog struct{}

func (failingLog) Append(log.Record) error      { return nil }
func (failingLog) Close() (log.Position, error) { return log.Position{}, log.ErrUnknownOutcome }
func (failingLog) Stored() int64                { return 1 }

func TestImportDoesNotClaimWhatTheLogLost(t *testing.T) {
	for _, last := range []string{"", "a bad line"} {
		text := strings.Repeat(`{"key":"a","value":"1"}`+"\n", 3) + last
		lines, err := Open(t.Context(), strings.NewReader(text), "", Columns{}, 1<<20)
		if err != nil {
			t.Fatal(err)
		}
		first, err := lines.Next()
		if err != nil {
			t.Fatal(err)
		}
		_, err = Copy(t.Context(), failingLog{}, first, lines)
		if !errors.Is(err, log.ErrUnknownOutcome) || !strings.Contains(err.Error(), "1 of the 3 records through line 3") {
			t.Errorf("with %q last: %v", last, err)
		}
	}
}
