package compat

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"strings"
	"testing"

	"github.com/tabled/tabled/log"
)

func readPosition(t *testing.T, path string) log.Position {
	t.Helper()
	token, err := os.ReadFile(path)
	must(t, err)
	p, err := log.ParsePosition(string(token))
	must(t, err)
	return p
}

// Each backend's own tests look inside its checkpoints.
func TestFrozenPositions(t *testing.T) {
	for _, fixture := range []string{"embedded-1", "kafka-1", "kafka-2", "pulsar-1"} {
		t.Run(fixture, func(t *testing.T) {
			var text strings.Builder
			for line := range strings.Lines(string(File(t, fixture+".positions", nil))) {
				kind, value, _ := strings.Cut(strings.TrimSpace(line), " ")
				fmt.Fprintln(&text, kind, value)
				if kind == "position" {
					p, err := log.ParsePosition(value)
					must(t, err)
					text.WriteString(Position(p))
					continue
				}
				id, err := log.ParseEventID(value)
				must(t, err)
				// Versions are compared as text, in ETags.
				if id.String() != value {
					t.Errorf("the event ID %s now prints as %v", value, id)
				}
				ledger, entry, index := id.Offset.Parts()
				fmt.Fprintf(&text, "  partition %d, ledger %d, entry %d, index %d\n", id.Partition, ledger, entry, index)
			}
			Expect(t, fixture+".txt", text.String())
		})
	}
}

func TestFrozenNewerTokenIsRefused(t *testing.T) {
	data := []byte("\x02of any other shape")
	_, err := log.ParsePosition(base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data))))
	wantNewer(t, err)
}
