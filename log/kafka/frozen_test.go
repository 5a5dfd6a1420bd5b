package kafka

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tabled/tabled/internal/compat"
	"github.com/tabled/tabled/log"
)

func TestFrozenCheckpoints(t *testing.T) {
	var text strings.Builder
	for n, p := range compat.Positions(t, "kafka") {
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
			if _, err := parseCheckpoint("\x02"+stored[1:], p.LogID(), 0); !errors.Is(err, log.ErrFormat) {
				t.Errorf("a newer format gives %v, want ErrFormat", err)
			}
		}
	}
	compat.Expect(t, "kafka-1.checkpoints.txt", text.String())
}

// Every stored position holds its log's identity.
func TestFrozenIdentity(t *testing.T) {
	for want, id := range map[string][16]byte{"cluster/users": {}, "cluster/-_8AAAAAAAAAAAAAAAAAAA": {0xfb, 0xff}} {
		topic := kmsg.MetadataResponseTopic{TopicID: id, Partitions: []kmsg.MetadataResponseTopicPartition{{}}}
		lay, err := parseLayout(&kmsg.MetadataResponse{ClusterID: new("cluster"), Topics: []kmsg.MetadataResponseTopic{topic}}, "users")
		if err != nil || lay.id != want {
			t.Errorf("the layout is %+v, %v; want the identity %s", lay, err, want)
		}
	}
}
