package kafka

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tabled/tabled/internal/logio/backoff"
	"github.com/tabled/tabled/log/kafka/internal/wire"
)

// idleAfter is how long a read has had no records from a broker before it shares a fetch.
// A busy read keeps its own, which is small and so is answered sooner.
const idleAfter = 2 * time.Second

// sharedFetches waits for records on behalf of a client's idle reads, with one fetch
// and one goroutine for each broker. It never waits for a read.
type sharedFetches struct {
	pool    *wire.Pool
	life    context.Context
	running sync.WaitGroup

	mu      sync.Mutex
	members map[sharedKey][]*member // a key is present while its goroutine runs
}

// sharedKey is what the members of one fetch have in common.
type sharedKey struct {
	address string
	byName  bool // their topics have no IDs
}

// member is one read's part in a shared fetch, at offsets that do not change.
type member struct {
	key   sharedKey
	topic kmsg.FetchRequestTopic
	// included is set once the fetches have it. A fetch cannot be interrupted, so until
	// then the read must fetch for itself.
	included atomic.Bool
	answers  chan answer // holds the latest
}

// answer is a member's part of a response, in memory of its own.
type answer struct {
	response       kmsg.FetchResponse
	err            error
	sent, received time.Time
	// last is set by records or an error, which end the membership.
	last bool
}

// join returns nil if the client is closed, or if another member is elsewhere in one of
// the same partitions, which a fetch can name only once.
func (s *sharedFetches) join(address string, topic kmsg.FetchRequestTopic) *member {
	m := &member{key: sharedKey{address, topic.TopicID == [16]byte{}}, topic: topic, answers: make(chan answer, 1)}
	s.mu.Lock()
	defer s.mu.Unlock()
	members, running := s.members[m.key]
	if s.life.Err() != nil || slices.ContainsFunc(members, m.conflicts) {
		return nil
	}
	if s.members[m.key] = append(members, m); !running {
		m.included.Store(true)
		s.running.Go(func() { s.run(m.key) })
	}
	return m
}

func (m *member) conflicts(other *member) bool {
	if m.topic.Topic != other.topic.Topic {
		return false
	}
	return m.topic.TopicID != other.topic.TopicID || slices.ContainsFunc(m.topic.Partitions, func(ours kmsg.FetchRequestTopicPartition) bool {
		theirs := findPartition(other.topic, ours.Partition)
		return theirs != nil && (theirs.FetchOffset != ours.FetchOffset || theirs.CurrentLeaderEpoch != ours.CurrentLeaderEpoch)
	})
}

func findPartition(topic kmsg.FetchRequestTopic, partition int32) *kmsg.FetchRequestTopicPartition {
	for i := range topic.Partitions {
		if topic.Partitions[i].Partition == partition {
			return &topic.Partitions[i]
		}
	}
	return nil
}

// leave takes a member that may be nil, or have left.
func (s *sharedFetches) leave(m *member) {
	if m == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.Index(s.members[m.key], m); i >= 0 {
		s.members[m.key] = slices.Delete(s.members[m.key], i, i+1)
	}
}

// wait returns when the goroutines have ended. life must have.
func (s *sharedFetches) wait() {
	s.mu.Lock() // so that no join is starting one
	clear(s.members)
	s.mu.Unlock()
	s.running.Wait()
}

// run fetches from one broker for as long as it has members.
func (s *sharedFetches) run(key sharedKey) {
	for members := s.include(key); len(members) > 0; members = s.include(key) {
		res, sent := kmsg.NewPtrFetchResponse(), time.Now()
		req := fetchRequest(readCommitted, longPoll, mergeTopics(members)...)
		err := s.pool.Do(s.life, key.address, &wire.Exchange{Request: req, Response: res, Wait: longPoll})
		received := time.Now()
		for _, m := range members {
			a := answer{err: err, last: true}
			if err == nil {
				a = m.partOf(res)
			}
			if a.sent, a.received = sent, received; a.last {
				s.leave(m)
			}
			select {
			case <-m.answers: // it has no records, and is out of date
			default:
			}
			m.answers <- a
		}
		if pause := wire.Throttle(res); pause > 0 {
			_ = backoff.Sleep(s.life, pause) // the next fetch meets the same error
		}
	}
}

// include returns the members of the next fetch. If there are none, run must end.
func (s *sharedFetches) include(key sharedKey) []*member {
	s.mu.Lock()
	defer s.mu.Unlock()
	members := slices.Clone(s.members[key])
	if len(members) == 0 {
		delete(s.members, key)
	}
	for _, m := range members {
		m.included.Store(true)
	}
	return members
}

// mergeTopics names each of the members' topics and partitions once.
func mergeTopics(members []*member) []kmsg.FetchRequestTopic {
	topics, index := make([]kmsg.FetchRequestTopic, 0, len(members)), make(map[string]int, len(members))
	for _, m := range members {
		i, seen := index[m.topic.Topic]
		if !seen {
			index[m.topic.Topic], topics = len(topics), append(topics, m.topic)
			continue
		}
		for _, p := range m.topic.Partitions {
			if findPartition(topics[i], p.Partition) == nil {
				topics[i].Partitions = append(slices.Clip(topics[i].Partitions), p)
			}
		}
	}
	return topics
}

// partOf copies the member's partitions out of res, so that a slow read holds no other's.
func (m *member) partOf(res *kmsg.FetchResponse) answer {
	a := answer{last: res.ErrorCode != 0}
	var ours kmsg.FetchResponseTopic
	for i := range res.Topics {
		// A response has either the names or the IDs.
		if t := &res.Topics[i]; t.Topic == m.topic.Topic || t.Topic == "" && t.TopicID == m.topic.TopicID {
			for _, p := range t.Partitions {
				if findPartition(m.topic, p.Partition) != nil {
					p.RecordBatches = bytes.Clone(p.RecordBatches)
					ours.Partitions = append(ours.Partitions, p)
					a.last = a.last || p.ErrorCode != 0 || len(p.RecordBatches) > 0
				}
			}
		}
	}
	a.response = kmsg.FetchResponse{ErrorCode: res.ErrorCode, ThrottleMillis: res.ThrottleMillis, Topics: []kmsg.FetchResponseTopic{ours}}
	return a
}
