package pulsar

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar/internal/wire"
)

// A partition that drops records which were never compacted may have lost its start, and
// Pulsar keeps no record of that. It is judged from the policies and the storage, so tabled
// records the loss in a property of the topic before it changes either.

const (
	lossProperty = "tabled.lost." // and the partition's number
	lossVersion  = 1
	lossForm     = "%d before=%d:%d"
)

// parseLosses returns the raw log's start at each recorded loss, by the partition's number.
func parseLosses(properties map[string]string) (map[int]wire.ID, error) {
	losses := map[int]wire.ID{}
	for name, text := range properties {
		suffix, found := strings.CutPrefix(name, lossProperty)
		number, err := strconv.Atoi(suffix)
		if !found || err != nil {
			continue
		}
		var version int
		var start wire.ID
		if _, err := fmt.Sscanf(text, lossForm, &version, &start.Ledger, &start.Entry); err != nil || version != lossVersion || min(start.Ledger, start.Entry) < 0 {
			return nil, fmt.Errorf("%w: the topic's property %s is not of format %d, which this version reads; upgrade tabled", log.ErrFormat, name, lossVersion)
		}
		losses[number] = start
	}
	return losses, nil
}

// lostStart reports whether a new view must take the partition for one that has lost its
// start: that is recorded, or it drops uncompacted records and is not shown to have them all.
func (p partition) lostStart(ctx context.Context, number int, set *policies, s *storage) (bool, error) {
	if _, recorded := set.losses[number]; recorded || !set.isUncompacted(s) {
		return recorded, nil
	}
	if lost, err := p.showsLoss(ctx, set, s); err != nil || lost {
		return lost, err
	}
	whole, err := p.isWhole(ctx, set, s)
	return !whole, err
}

// showsLoss reports whether there is a sign that the raw log has lost its start. The broker
// counts what it has stored since it loaded the partition, and a producer numbers its
// entries from zero.
func (p partition) showsLoss(ctx context.Context, set *policies, s *storage) (bool, error) {
	if s != nil && s.EntriesAddedCounter > s.NumberOfEntries {
		// The counter is ahead while a write is under way, so it is set against a later count.
		later, err := p.storage(ctx)
		if err != nil || s.EntriesAddedCounter > later.NumberOfEntries {
			return true, err
		}
	}
	if !set.isUncompacted(s) && !set.mayBeUncompacted(s) {
		return false, nil
	}
	first, err := p.peek(ctx, wholeRawLog)
	if lost := err == nil && first.sequence > 0; !lost || !set.mayBeUncompacted(s) {
		return lost, err
	}
	// With no policies to go by, it is uncompacted if the compacted view starts just where the raw log does.
	compacted, err := p.peek(ctx, wholeCompactedView)
	return compacted.id == first.id, err
}

// isWhole reports whether something shows that retention has taken nothing.
func (p partition) isWhole(ctx context.Context, set *policies, s *storage) (bool, error) {
	if set.keepsFirstEntry(s) {
		return true, nil
	}
	// The list of ledgers gets a new version when one is added, and when any are removed.
	var list struct {
		Version      int
		CreationDate time.Time
		Ledgers      []struct{}
	}
	if err := p.admin.getJSON(ctx, p.name, "internal-info", &list); err != nil {
		return false, err
	}
	return list.Version <= len(list.Ledgers) || set.retention.covers(time.Since(list.CreationDate), s.TotalSize), nil
}

// refusesNewViews is lostStart as things are now. It reports false to a reader that may not know.
func (p partition) refusesNewViews(ctx context.Context, number int) (bool, error) {
	if p.admin == nil {
		return false, nil
	}
	set, err := p.loadPolicies(ctx)
	if statusOf(err) != 0 && !errors.Is(err, log.ErrUnavailable) {
		return false, nil // a lasting refusal, of which Info warns
	} else if err != nil {
		return false, err
	}
	s, err := p.storage(ctx)
	if err != nil {
		return false, err
	}
	return p.lostStart(ctx, number, &set, s)
}

// recordLoss records that the partition has lost its start under some policies, if it has.
func (p partition) recordLoss(ctx context.Context, number int, set *policies) error {
	if _, recorded := set.losses[number]; recorded || !set.dropsUncompacted() {
		return nil
	}
	return p.retryRead(ctx, func(bool) (bool, error) {
		start, err := p.rawStart(ctx)
		if err != nil {
			return false, err
		}
		s, err := p.storage(ctx)
		if err != nil {
			return false, err
		}
		if lost, err := p.lostStart(ctx, number, set, s); err != nil || !lost {
			return false, err
		}
		body := fmt.Sprintf(`{"%s%d":"`+lossForm+`"}`, lossProperty, number, lossVersion, start.Ledger, start.Entry)
		if err := p.change(ctx, http.MethodPut, p.topic.String(), "properties", body); err != nil {
			return false, err
		}
		_, err = p.loadPolicies(ctx) // for this Log's readers
		return false, err
	})
}

// findLoss is for a reader that holds nothing yet. It notes whether records may be missing
// before the raw log's start, and whether the table is then partial.
func (c *cursor) findLoss(ctx context.Context, s *storage, start wire.ID) error {
	set := c.policies.Load()
	if set != nil {
		if before, recorded := set.losses[c.number]; recorded {
			c.gapAhead, c.lostBefore = true, before.Offset(0)
			return nil
		}
	}
	lost, err := c.showsLoss(ctx, set, s)
	if err != nil {
		return err
	}
	if c.gapAhead = lost || !set.keepsFirstEntry(s); !set.isUncompacted(s) && (!lost || !set.mayBeUncompacted(s)) {
		return nil
	}
	// One that has seen the partition empty does not ask again for proof, which an unload takes away.
	if !lost && !c.begun {
		whole, err := c.isWhole(ctx, set, s)
		if err != nil {
			return err
		}
		lost = !whole
	}
	if lost {
		c.lostBefore = start.Offset(0)
	}
	return nil
}
