package pulsar

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/tabled/tabled/internal/compat"
	"github.com/tabled/tabled/log"
)

func TestFrozenCheckpoints(t *testing.T) {
	var text strings.Builder
	for n, p := range compat.Positions(t, "pulsar") {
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
				n, partition, next, c.exact, c.anchor, c.stamp, c.seal.sum, c.seal.upTo, c.seal.ledger, c.seal.stamp)
			if _, err := parseCheckpoint("\x02"+stored[1:], p.LogID(), next); !errors.Is(err, log.ErrFormat) {
				t.Errorf("a newer format gives %v, want ErrFormat", err)
			}
		}
	}
	compat.Expect(t, "pulsar-1.checkpoints.txt", text.String())
}

// Every stored position holds its log's identity.
func TestFrozenIdentity(t *testing.T) {
	for partitions, want := range map[int]string{0: "pulsar-7e69130146fc88a0", 3: "pulsar-27be261b1d54e465"} {
		if got := (topicName{namespace: "public/default", local: "users"}).topology(partitions).id; got != want {
			t.Errorf("with %d partitions the identity is %s, want %s", partitions, got, want)
		}
	}
}
