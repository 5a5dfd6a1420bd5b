package pulsar

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/tabled/tabled/internal/testkit/compat"
	"github.com/tabled/tabled/log"
)

func TestFrozenCheckpoints(t *testing.T) {
	for _, fixture := range []string{"pulsar-1", "pulsar-2"} {
		compat.Expect(t, fixture+".checkpoints.txt", describeCheckpoints(t, fixture))
	}
}

func describeCheckpoints(t *testing.T, fixture string) string {
	var text strings.Builder
	for n, p := range compat.Positions(t, fixture) {
		for partition, next := range p.Offsets() {
			stored := p.Checkpoint(partition)
			if stored == "" {
				continue
			}
			c, err := parseCheckpoint(stored, p.LogID(), next)
			if err != nil {
				t.Fatal(err)
			}
			fmt.Fprintf(&text, "position %d, partition %d at %v: exact %t, anchor %v with stamp %x, seal %x up to %v in ledger %d with stamp %x\n",
				n, partition, next, c.exact, c.anchor, c.stamp, c.seal.sum, c.seal.upTo, unusedField(stored), c.seal.stamp)
			if stored[0] > 1 {
				fmt.Fprintf(&text, "  first %v, latest %v, witness %v, passed %v, unverified %t\n", c.first, c.latest, c.witness, c.passed, c.unverified)
			}
			if _, err := parseCheckpoint("\x03"+stored[1:], p.LogID(), next); !errors.Is(err, log.ErrFormat) {
				t.Errorf("a newer format gives %v, want ErrFormat", err)
			}
		}
	}
	return text.String()
}

// Every stored position holds its log's identity.
func TestFrozenIdentity(t *testing.T) {
	for partitions, want := range map[int]string{0: "pulsar-7e69130146fc88a0", 3: "pulsar-27be261b1d54e465"} {
		if got := (topicName{namespace: "public/default", local: "users"}).topology(partitions).id; got != want {
			t.Errorf("with %d partitions the identity is %s, want %s", partitions, got, want)
		}
	}
}

// unusedField returns the compacted ledger that a seal of version 1 names, or -1.
func unusedField(stored string) int64 {
	var numbers []int64
	for rest := []byte(stored[1:]); len(rest) > 0; {
		n, width := binary.Varint(rest)
		numbers, rest = append(numbers, n), rest[width:]
	}
	if numbers[1] != formSealed {
		return -1
	}
	return numbers[6]
}

func TestFrozenVerification(t *testing.T) {
	const stored = "1 ledger=9 end=7.3.2 sum=ab bytes=100 partly=true"
	want := verification{ledger: 9, end: log.OffsetOf(7, 3, 2), sum: 0xab, rawBytes: 100, partly: true}
	if got, err := parseVerification(stored); err != nil || got == nil || *got != want || want.String() != stored {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
	if _, err := parseVerification("2 anything"); !errors.Is(err, log.ErrFormat) {
		t.Errorf("a newer format gives %v, want ErrFormat", err)
	}
}

func TestFrozenLoss(t *testing.T) {
	got, err := parseLosses(map[string]string{"tabled.lost.2": "1 before=7:0", "tabled.verified": "other"})
	if err != nil || len(got) != 1 || got[2].String() != "7:0" {
		t.Errorf("got %v, %v; want partition 2 at 7:0", got, err)
	}
	if _, err := parseLosses(map[string]string{"tabled.lost.0": "2 anything"}); !errors.Is(err, log.ErrFormat) {
		t.Errorf("a newer format gives %v, want ErrFormat", err)
	}
}
