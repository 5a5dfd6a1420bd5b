package compat

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tabled/tabled/log"
)

// Position writes out all that a position holds.
func Position(p log.Position) string {
	text := fmt.Sprintf("  log %q\n", p.LogID())
	for partition, next := range p.Offsets() {
		text += fmt.Sprintf("  partition %d at %v, checkpoint %q\n", partition, next, p.Checkpoint(partition))
	}
	return text
}

// Positions returns the positions in a fixture such as kafka-1, in which a line is
// "position TOKEN" or "event ID". The integration tests make it on a real broker.
func Positions(t *testing.T, fixture string) (positions []log.Position) {
	t.Helper()
	for line := range strings.Lines(string(File(t, fixture+".positions", nil))) {
		if token, ok := strings.CutPrefix(strings.TrimSpace(line), "position "); ok {
			p, err := log.ParsePosition(token)
			must(t, err)
			positions = append(positions, p)
		}
	}
	return positions
}
