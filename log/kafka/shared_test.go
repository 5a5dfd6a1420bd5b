package kafka

import (
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tabled/tabled/log"
)

func fetchOf(topic string, id byte, offset int64, partitions ...int32) *member {
	m := &member{topic: kmsg.FetchRequestTopic{Topic: topic, TopicID: [16]byte{id}}}
	for _, p := range partitions {
		m.topic.Partitions = append(m.topic.Partitions, kmsg.FetchRequestTopicPartition{Partition: p, FetchOffset: offset})
	}
	return m
}

func TestASharedFetchNamesAPartitionOnce(t *testing.T) {
	first := fetchOf("a", 1, 5, 0, 1)
	for name, c := range map[string]struct {
		other      *member
		partitions int // of the first topic, or 0 for a conflict
	}{
		"another topic":     {fetchOf("b", 2, 6, 0), 2},
		"another partition": {fetchOf("a", 1, 6, 2), 3},
		"the same offset":   {fetchOf("a", 1, 5, 1, 2), 3},
		"another offset":    {fetchOf("a", 1, 6, 1), 0},
		"a recreated topic": {fetchOf("a", 2, 5, 2), 0},
	} {
		got := 0
		if !c.other.conflicts(first) {
			got = len(mergeTopics([]*member{first, c.other})[0].Partitions)
		}
		if got != c.partitions {
			t.Errorf("%s: got %d partitions, want %d", name, got, c.partitions)
		}
	}
}

func TestAMemberGetsOnlyItsOwnPartitions(t *testing.T) {
	parts := []kmsg.FetchResponseTopicPartition{{Partition: 0, HighWatermark: 5}, {Partition: 1, RecordBatches: []byte("x")}}
	failed := []kmsg.FetchResponseTopicPartition{{ErrorCode: 3}}
	for _, topics := range [][]kmsg.FetchResponseTopic{
		{{Topic: "b", Partitions: failed}, {Topic: "a", Partitions: parts}},
		{{TopicID: [16]byte{2}, Partitions: failed}, {TopicID: [16]byte{1}, Partitions: parts}},
	} {
		res := &kmsg.FetchResponse{Topics: topics}
		idle := fetchOf("a", 1, 5, 0).partOf(res)
		if got := idle.response.Topics[0].Partitions; idle.last || len(got) != 1 || got[0].HighWatermark != 5 {
			t.Errorf("the idle member got %+v", idle)
		}
		if !fetchOf("a", 1, 5, 1).partOf(res).last || !fetchOf("b", 2, 5, 0).partOf(res).last {
			t.Error("records or an error did not end a membership")
		}
	}
}

func TestAClientOutlivesItsLogsAndClosesThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var dials atomic.Int32
		client, err := NewClient(served(func(c net.Conn) { dials.Add(1); new(scriptedBroker).serve(c) }))
		if err != nil {
			t.Fatal(err)
		}
		cfg := Config{Client: client, Topic: "t"}
		first, firstErr := Open(t.Context(), cfg)
		second, secondErr := Open(t.Context(), cfg)
		if err := errors.Join(firstErr, secondErr); err != nil {
			t.Fatal(err)
		}
		_ = first.Close()
		if _, err := second.Info(t.Context()); err != nil || dials.Load() != 1 {
			t.Errorf("after the other log's Close, Info gave %v, with %d connections made", err, dials.Load())
		}
		_ = client.Close()
		_, infoErr := second.Info(t.Context())
		_, openErr := Open(t.Context(), cfg)
		_, topicsErr := Topics(t.Context(), cfg)
		for _, err := range []error{infoErr, openErr, topicsErr, Create(t.Context(), cfg, log.CreateOptions{})} {
			if !errors.Is(err, log.ErrClosed) {
				t.Errorf("after the client's Close, got %v", err)
			}
		}
		cfg.TLS = new(tls.Config)
		if _, err := Open(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), "give those to NewClient") {
			t.Errorf("a Config with both a Client and TLS gave %v", err)
		}
	})
}
