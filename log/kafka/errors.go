package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/tabled/tabled/log"
)

// transientError is a failure that a later attempt may not meet. It never
// leaves the package: giving up turns it into log.ErrUnavailable.
type transientError struct {
	cause       error
	unreachable bool   // no broker at all answered
	cure        string // empty for the usual one
}

func (e *transientError) Error() string { return e.cause.Error() }

func transient(format string, args ...any) error {
	return &transientError{cause: fmt.Errorf(format, args...)}
}

func asTransient(err error) *transientError {
	t, _ := errors.AsType[*transientError](err)
	return t
}

func (e *transientError) giveUp() error {
	cure := "check the brokers' health and their advertised.listeners, and try again"
	if e.unreachable {
		cure = "check the address, and that Kafka is running and listens there"
	}
	return fmt.Errorf("%w: %w; %s", log.ErrUnavailable, e.cause, cmp.Or(e.cure, cure))
}

// titles are those that kafka-go lacks, or words as if for a consumer group.
var titles = map[kafkago.Error]string{
	kafkago.NetworkException:             "Network Exception",
	kafkago.GroupLoadInProgress:          "Coordinator Load In Progress",
	kafkago.GroupCoordinatorNotAvailable: "Coordinator Not Available",
	kafkago.NotCoordinatorForGroup:       "Not Coordinator",
	kafkago.OffsetNotAvailable:           "Offset Not Available",
	errTransactionAbortable:              "Transaction Abortable",
}

// brokerError translates a broker's error code, which may be zero, about an
// action that is named as its permission is, such as "read".
func brokerError(code int16, message *string, action, topic string) error {
	if code == 0 {
		return nil
	}
	kind := kafkago.Error(code)
	text := fmt.Sprintf("cannot %s topic %q: Kafka error %d (%s)", action, topic, code, cmp.Or(titles[kind], kind.Title(), "unknown to tabled"))
	if message != nil && *message != "" {
		text += fmt.Sprintf(" %.300q", *message)
	}
	switch kind {
	case kafkago.TopicAuthorizationFailed, kafkago.ClusterAuthorizationFailed:
		// The code is left out: for want of Write on a topic, Kafka blames the cluster.
		return fmt.Errorf("%w: this principal may not %s topic %q; grant it the %s permission on the topic",
			log.ErrDenied, action, topic, strings.ToUpper(action[:1])+action[1:])
	case kafkago.UnsupportedVersion, kafkago.UnsupportedCompressionType, kafkago.UnsupportedForMessageFormat:
		return fmt.Errorf("%w: %s; upgrade the broker or the topic's message format", log.ErrFormat, text)
	case kafkago.Unknown, kafkago.UnknownTopicOrPartition, kafkago.LeaderNotAvailable, kafkago.NotLeaderForPartition,
		kafkago.RequestTimedOut, kafkago.BrokerNotAvailable, kafkago.ReplicaNotAvailable, kafkago.NetworkException,
		kafkago.GroupLoadInProgress, kafkago.GroupCoordinatorNotAvailable, kafkago.NotCoordinatorForGroup,
		kafkago.NotEnoughReplicas, kafkago.NotEnoughReplicasAfterAppend, kafkago.NotController,
		kafkago.KafkaStorageError, kafkago.ListenerNotFound, kafkago.FencedLeaderEpoch, kafkago.UnknownLeaderEpoch,
		kafkago.OffsetNotAvailable, kafkago.ThrottlingQuotaExceeded, kafkago.UnknownTopicID, kafkago.InconsistentTopicID,
		kafkago.OffsetOutOfRange: // the next attempt checks the position, and says which way it is out
		return transient("%s", text)
	default:
		return errors.New(text)
	}
}

// retry calls try until it succeeds, fails for good, or has failed for the
// configured timeout.
func (p *pool) retry(ctx context.Context, try func(context.Context) error) error {
	for wait := newBackoff(); ; {
		err := try(ctx)
		t := asTransient(err)
		if t == nil {
			return err
		}
		// A cluster that has never answered is more likely mistyped than restarting.
		if wait.elapsed() >= p.cfg.Timeout || t.unreachable && !p.everReached() {
			return t.giveUp()
		}
		if err := wait.sleep(ctx); err != nil {
			return err
		}
	}
}

const maxPause = 200 * time.Millisecond

// backoff spaces the attempts of one call.
type backoff struct {
	start time.Time
	pause time.Duration
}

func newBackoff() backoff { return backoff{start: time.Now()} }

func (b *backoff) elapsed() time.Duration { return time.Since(b.start) }

func (b *backoff) sleep(ctx context.Context) error {
	b.pause = min(2*b.pause+2*time.Millisecond, maxPause)
	return sleep(ctx, b.pause)
}

func sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
