package pulsar

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/tabled/tabled/log"
)

// refusedConsumer retries as the client does when the broker refuses to name the
// last message.
type refusedConsumer struct {
	pulsar.Consumer
	subscription *subscription
	disconnects  bool // just ahead of the request
}

func (c refusedConsumer) GetLastMessageIDs() ([]pulsar.TopicMessageID, error) {
	if c.disconnects {
		c.subscription.backoff()
	}
	time.Sleep(c.subscription.backoff().Next())
	return nil, errors.New("timed out")
}

func TestRefusedRequestLeavesNoGoroutine(t *testing.T) {
	for _, disconnects := range []bool{false, true} {
		// A bubble fails if a goroutine still sleeps at its end.
		synctest.Test(t, func(t *testing.T) {
			s := &subscription{patience: time.Minute, lost: make(chan struct{})}
			s.consumer = refusedConsumer{subscription: s, disconnects: disconnects}
			start := time.Now()
			_, err := s.last(t.Context(), noEntry)
			s.calls.Wait()
			if waited := time.Since(start); !errors.Is(err, log.ErrUnavailable) || waited != 0 {
				t.Errorf("last = %v, and its call ended after %v", err, waited)
			}
		})
	}
}
