package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka/internal/wire"
)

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
		return wire.Transient("%s", text)
	default:
		return errors.New(text)
	}
}
