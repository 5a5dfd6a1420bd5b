package pulsar

import (
	"context"
	"errors"
	"fmt"

	"github.com/tabled/tabled/log"
)

// Without the admin URL, a reader looks this far for a first hole in the
// compacted view, and then goes on while holes are this close together.
const (
	glanceEntries  = 16
	glanceMessages = 2048
	maxDenseRun    = 256
)

// ledgers is what the admin API knows of a partition's storage.
type ledgers struct {
	known     bool
	last      entryID // the last entry stored, which outlives a trim but not an unload
	horizon   entryID // everything through it is compacted
	compacted int64   // the ledger that holds the compacted view, or -1
	// origin is the first entry that the partition ever had, or will have. It is
	// noEntry if that may be gone.
	origin entryID
}

// ledgerState knows nothing if the admin API is absent, or will not say, or
// with an error.
func (l *Log) ledgerState(ctx context.Context, topic string) (ledgers, error) {
	state := ledgers{last: noEntry, horizon: noEntry, compacted: -1, origin: noEntry}
	if l.admin == nil {
		return state, nil
	}
	var stats struct {
		LastConfirmedEntry string
		CompactedLedger    struct{ LedgerID int64 }
		Ledgers            []struct{ LedgerID, Entries int64 }
		Cursors            map[string]struct{ MarkDeletePosition string }
	}
	stats.CompactedLedger.LedgerID = -1
	// A topic that is between brokers is not found either.
	if err := l.admin.getJSON(ctx, topic, "internalStats", &stats); errors.Is(err, log.ErrDenied) || errors.Is(err, log.ErrNotFound) {
		return state, nil
	} else if err != nil {
		return state, err
	}
	state.known, state.last, state.compacted = true, parseEntryID(stats.LastConfirmedEntry), stats.CompactedLedger.LedgerID
	if state.compacted >= 0 {
		state.horizon = parseEntryID(stats.Cursors["__compaction"].MarkDeletePosition)
	} else if _, kept := stats.Cursors["__compaction"]; kept { // which holds all that is not compacted
		for _, ledger := range stats.Ledgers {
			if state.origin = (entryID{ledger.LedgerID, 0}); ledger.Entries > 0 {
				break
			}
		}
	}
	return state, nil
}

// ledgerHint is ledgerState for a step that can do without, and so knows
// nothing if the admin API fails.
func (l *Log) ledgerHint(ctx context.Context, topic string) ledgers {
	state, _ := l.ledgerState(ctx, topic)
	return state
}

func parseEntryID(text string) entryID {
	var id entryID
	if _, err := fmt.Sscanf(text, "%d:%d", &id.ledger, &id.entry); err != nil || id.ledger < 0 {
		return noEntry
	}
	return id
}

// guessHorizon returns a place through which everything is compacted, or
// noEntry. last is the raw log's last entry. An entry that the raw log has and
// the compacted view lacks proves that compaction has come that far.
func (c *cursor) guessHorizon(ctx context.Context, last entryID) (entryID, error) {
	survivors, err := c.compactedEnd(ctx)
	if err != nil || lastBefore(survivors).before(last) {
		return last, err
	}
	oldest, err := c.peek(ctx, source{start: noEntry})
	if err != nil || oldest.id == noEntry {
		return noEntry, err
	}
	s := survey{first: noEntry, at: noEntry, hole: noEntry}
	messages := int64(0)
	err = c.walk(ctx, source{compacted: true, start: oldest.id, window: 1}, func(e *entry) (bool, error) {
		s.add(e.id)
		messages += e.slots
		return s.hole == noEntry && s.read < glanceEntries && (s.read < 2 || messages < glanceMessages), nil
	})
	if err != nil || s.first == noEntry {
		return noEntry, err
	}
	horizon := entryID{s.first.ledger, s.first.entry - 1}
	if s.hole == noEntry {
		return horizon, nil
	}
	// What is surveyed is read again by the scan, so it must spare as much.
	err = c.walk(ctx, source{compacted: true, start: s.at.following(), window: c.window}, func(e *entry) (bool, error) {
		s.add(e.id)
		return s.dense < maxDenseRun && s.read < s.spared+maxDenseRun, nil
	})
	if err != nil {
		return noEntry, err
	}
	// Neither view has a transaction's markers, so those are no holes.
	missing, err := c.peek(ctx, source{start: s.hole})
	if err != nil || missing.id != s.hole {
		return horizon, err
	}
	return s.hole, nil
}

// survey finds the last hole in a run of compacted entries.
type survey struct {
	first, at, hole entryID
	// Counts of entries: seen, seen since the last hole, and missing at least.
	read, dense, spared int64
}

func (s *survey) add(id entryID) {
	missing := id.entry
	if id.ledger == s.at.ledger {
		missing -= s.at.entry + 1
	}
	if s.at == noEntry {
		s.first = id
	} else if missing > 0 {
		s.hole, s.dense, s.spared = entryID{id.ledger, id.entry - 1}, 0, s.spared+missing
	}
	s.at, s.read, s.dense = id, s.read+1, s.dense+1
}
