package kafka

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tabled/tabled/internal/testkit/compat"
	"github.com/tabled/tabled/log"
)

func TestFrozenCheckpoints(t *testing.T) {
	for _, fixture := range []string{"kafka-1", "kafka-2"} {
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
			c, err := parseCheckpoint(stored, p.LogID(), 0)
			if err != nil {
				t.Fatal(err)
			}
			fmt.Fprintf(&text, "position %d, partition %d at %v: epoch %d up to %d, exact at %d, lease since %s on replica %d for %v\n",
				n, partition, next, c.epoch, c.epochTo, c.exactAt, c.lease.since.UTC().Format(time.RFC3339Nano), c.lease.replica, c.lease.retention.period)
			if c.last != (lastRecord{}) || c.start != 0 {
				fmt.Fprintf(&text, "  start %d, last record before %d with hash %08x\n", c.start, c.last.next, c.last.hash)
			}
			if _, err := parseCheckpoint("\x03"+stored[1:], p.LogID(), 0); !errors.Is(err, log.ErrFormat) {
				t.Errorf("a newer format gives %v, want ErrFormat", err)
			}
		}
	}
	return text.String()
}

// Every stored position holds its log's identity.
func TestFrozenIdentity(t *testing.T) {
	for want, id := range map[string][16]byte{"cluster/users": {}, "cluster/-_8AAAAAAAAAAAAAAAAAAA": {0xfb, 0xff}} {
		topic := kmsg.MetadataResponseTopic{TopicID: id, Partitions: []kmsg.MetadataResponseTopicPartition{{}}}
		lay, err := parseLayout(&kmsg.MetadataResponse{ClusterID: new("cluster"), Topics: []kmsg.MetadataResponseTopic{topic}}, "users", "")
		if err != nil || lay.id != want {
			t.Errorf("the layout is %+v, %v; want the identity %s", lay, err, want)
		}
	}
}
