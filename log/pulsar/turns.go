package pulsar

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/tabled/tabled/internal/logio/backoff"
	"github.com/tabled/tabled/log"
)

// A broker does not tell a producer that another wants its partition, and its
// own queue for that (WaitForExclusive) can hang, or admit a waiter that has
// left. So processes that may be in each other's way take turns by the clock.
const (
	// A refused producer asks again after a random pause between these.
	minRetryPause, maxRetryPause = 10 * time.Millisecond, 50 * time.Millisecond
	// After a turn the partition is left free until every waiter has asked.
	handoverPause = maxRetryPause + 10*time.Millisecond

	// A turn ends with the first write that is stored after turnLength, and
	// with any append after maxTurnLength.
	turnLength    = 250 * time.Millisecond
	maxTurnLength = time.Second
	// It also ends when unused for turnIdle, or for retryIdle after a failed
	// check. A waiter's condition is out of date when its turn comes, so it would
	// never succeed unless its retry fell in the same turn.
	turnIdle  = 50 * time.Millisecond
	retryIdle = 250 * time.Millisecond

	// contentionLife is how long plain writes take turns too, after a sign of
	// conditional ones.
	contentionLife = 5 * time.Second
	// A waiter asks who is in its way this often.
	askWhoEvery = time.Second
)

// turns is what a writer knows of its share of the partition.
type turns struct {
	asked     time.Time // when the request began that got the producer
	began     time.Time // when the producer was ready, with any barrier stored
	ended     time.Time // when a turn was last given up
	contended time.Time // the last sign of conditional writes
}

// keep returns how long a producer may stay unused after an append, or zero if
// its turn is over. A process that is slow or far away takes longer to come
// back, so it gets as much more as its turn took to set up.
func (t turns) keep(now time.Time, exclusive, stored bool) time.Duration {
	slack := min(t.began.Sub(t.asked), maxTurnLength)
	switch held := now.Sub(t.began); {
	case !exclusive && now.Sub(t.contended) > contentionLife:
		return producerIdle
	case held > maxTurnLength, stored && held > turnLength:
		return 0
	case stored:
		return turnIdle + slack
	}
	return retryIdle + slack
}

// takeTurn gives the writer a producer that can take w, and waits for those of
// other processes until the deadline.
func (l *Log) takeTurn(ctx context.Context, writer *partitionWriter, w *write, deadline time.Time) error {
	pause, askedWho, who := time.Until(writer.turns.ended.Add(handoverPause)), time.Now(), ""
	for ; ; pause = minRetryPause + rand.N(maxRetryPause-minRetryPause) {
		if pause > 0 {
			if err := backoff.Sleep(ctx, pause); err != nil {
				return err
			}
		}
		asked := time.Now()
		// This has had its own patience, so an outage fails a write as soon as it does a read.
		if err := l.prepare(ctx, writer, w); err != nil {
			return finalError{err}
		} else if writer.producer != nil {
			return nil
		}
		var err error
		writer.producer, err = l.openProducer(writer, len(w.messages), w.conditional())
		now, obstacle := time.Now(), obstacleIn(err)
		if obstacle == "" {
			writer.turns.asked, writer.turns.began = asked, now
			w.obstacle.Store(nil)
			return l.explainWrite(ctx, err)
		}
		writer.turns.contended = now
		late := now.After(deadline)
		if late || now.Sub(askedWho) > askWhoEvery {
			askedWho, who = now, l.nameProducers(ctx, writer.topic)
		}
		obstacle = fmt.Sprintf("cannot write to topic %q while %s%s", writer.topic, obstacle, who)
		if w.obstacle.Store(&obstacle); late {
			return finalError{fmt.Errorf("%w: %s", log.ErrUnavailable, obstacle)}
		}
	}
}

// obstacleIn returns the cause and the cure if err is a broker's refusal of a
// producer on account of another, and otherwise nothing.
func obstacleIn(err error) string {
	switch {
	case err == nil:
		return ""
	case strings.Contains(err.Error(), "exclusive producer"):
		return "another producer holds it exclusively; write again if that is another tabled taking its turn, and otherwise stop it"
	case strings.Contains(err.Error(), "ProducerFenced:"):
		return "other producers are connected, since a conditional write needs it alone; stop them, or make their writes conditional"
	}
	return ""
}

// nameProducers returns a remark on who is connected to a partition.
func (l *Log) nameProducers(ctx context.Context, topic string) string {
	const maxNamed = 5
	if l.admin == nil {
		return " (pulsar-admin topics stats names them, as this error does with the admin URL)"
	}
	var stats struct {
		Publishers []struct{ ProducerName, Address string }
	}
	if l.admin.getJSON(ctx, topic, "stats", &stats) != nil || len(stats.Publishers) == 0 {
		return ""
	}
	var names []string
	for _, p := range stats.Publishers[:min(len(stats.Publishers), maxNamed)] {
		names = append(names, fmt.Sprintf("%.100q at %.60q", p.ProducerName, strings.TrimPrefix(p.Address, "/")))
	}
	if more := len(stats.Publishers) - len(names); more > 0 {
		names = append(names, fmt.Sprint(more, " more"))
	}
	return " (connected: " + strings.Join(names, ", ") + ")"
}
