package cure

import (
	"errors"
	"fmt"
	"io"
	"testing"
)

func TestAsFlagRewordsOnlyTheCure(t *testing.T) {
	err := AsFlag(fmt.Errorf("column %q: %w; %w", "set RawKeys", io.EOF, ErrRawKeys))
	if err.Error() != `column "set RawKeys": EOF; give --raw-keys` || !errors.Is(err, io.EOF) {
		t.Errorf("AsFlag gave %v", err)
	}
	if err := AsFlag(errors.New("no column set RawKeys")); err.Error() != "no column set RawKeys" {
		t.Errorf("AsFlag changed a text that has no cure to %v", err)
	}
	if err := AsFlag(nil); err != nil {
		t.Errorf("AsFlag(nil) = %v", err)
	}
}
