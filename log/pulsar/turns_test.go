package pulsar

import (
	"testing"
	"time"

	"github.com/tabled/tabled/log"
)

func TestHowLongAProducerStays(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		held, calm        time.Duration
		exclusive, stored bool
		want              time.Duration
	}{
		"plain, with no conditions about":   {time.Hour, time.Hour, false, true, producerIdle},
		"plain, beside conditions":          {0, time.Second, false, true, turnIdle},
		"plain, at the end of its turn":     {2 * turnLength, time.Second, false, true, 0},
		"exclusive, early in its turn":      {0, 0, true, true, turnIdle},
		"exclusive, at the end of its turn": {2 * turnLength, time.Hour, true, true, 0},
		"rejected, and due a retry":         {2 * turnLength, 0, true, false, retryIdle},
		"rejected again and again":          {2 * maxTurnLength, 0, true, false, 0},
	} {
		state := turns{asked: now.Add(-c.held), began: now.Add(-c.held), contended: now.Add(-c.calm)}
		if got := state.keep(now, c.exclusive, c.stored); got != c.want {
			t.Errorf("%s: it stays for %v, want %v", name, got, c.want)
		}
	}
	for setup, slack := range map[time.Duration]time.Duration{turnLength: turnLength, time.Hour: maxTurnLength} {
		if got := (turns{asked: now.Add(-setup), began: now}).keep(now, true, false); got != retryIdle+slack {
			t.Errorf("after a setup of %v it stays for %v, want %v", setup, got, retryIdle+slack)
		}
	}
}

func TestAnEntryBetweenCheckAndWriteShows(t *testing.T) {
	checked := log.OffsetOf(7, 4, 1)
	for written, want := range map[log.Offset]bool{
		log.OffsetOf(7, 5, 0): false, log.OffsetOf(7, 5, 9): false, log.OffsetOf(9, 0, 2): false,
		log.OffsetOf(7, 6, 0): true, log.OffsetOf(9, 1, 0): true,
	} {
		if got := intruded(checked, written); got != want {
			t.Errorf("intruded(%v, %v) = %v", checked, written, got)
		}
	}
}
