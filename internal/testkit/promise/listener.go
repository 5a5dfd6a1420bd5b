package promise

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// listener watches one view. When a watch ends it resumes, across restarts too,
// and starts again from the rows only if it is told that it must.
type listener struct {
	*Run
	name   string
	choice *rand.Rand
	clock  *clock
	timed  bool // it watches the timed keys, and not the lanes
	fitful bool // it takes breaks, and dawdles until its buffer overflows

	watch     *Watch
	position  log.Position // after the watch's last group
	heads     [Lanes]int   // guarded by Run.mu
	heardLast bool         // of the timed keys; guarded likewise
}

func (l *listener) run(ctx context.Context, view View) {
	for {
		err := l.listen(ctx, view)
		if errors.Is(err, log.ErrStale) {
			l.position = log.Position{}
		}
		if ctx.Err() != nil {
			return
		}
		l.ok(l.name, fmt.Errorf("its watch ended: %w", err))
		sleep(ctx, l.upTo(l.choice, 20))
	}
}

func (l *listener) listen(ctx context.Context, view View) error {
	opts := table.WatchOptions{Prefix: rowPrefix, From: l.position}
	if l.timed {
		opts.Prefix = timedPrefix
	}
	if l.fitful {
		opts.BufferBytes = 16 << 10
	}
	group, times := Group{Resumed: !l.position.IsZero()}, l.clock.begin()
	for change, err := range view.Watch(ctx, opts) {
		if err != nil {
			return err
		}
		if change.Kind != table.CaughtUp {
			group.Changes = append(group.Changes, changeOf(change))
		}
		if change.More {
			continue
		}
		group.Times = times()
		l.note(group, change.Position)
		group, times = Group{Resumed: l.cfg.Remote}, l.clock.begin()
		if l.fitful && l.ending.Err() == nil {
			switch l.choice.IntN(60) {
			case 0:
				sleep(l.ending, l.upTo(l.choice, 50))
			case 1, 2:
				return errors.New("the listener took a break")
			}
		}
	}
	return errors.New("it gave no error")
}

func changeOf(change table.Change[string]) Change {
	c := Change{Row: Row{Key: change.Key, Version: change.Version}, Expired: change.Expired}
	if change.Kind != table.Delete {
		c.Write = writeOf(change.Key, change.Value)
	}
	if change.HadOld {
		c.Old = writeOf(change.Key, change.Old)
	}
	return c
}

func (l *listener) note(group Group, position log.Position) {
	group.Position = l.offsets(position)
	l.record(func() {
		if l.position.IsZero() {
			watches := &l.history.Watches
			if l.timed {
				watches = &l.history.Timed.Watches
			}
			l.watch, l.heads, l.heardLast = &Watch{View: l.name}, [Lanes]int{}, false
			*watches = append(*watches, l.watch)
		}
		l.watch.Groups = append(l.watch.Groups, group)
		l.counts.Changes += len(group.Changes)
		if group.Resumed {
			l.counts.Resumes++
		}
		for _, c := range group.Changes {
			if l.heardLast = l.heardLast || c.Key == l.history.Timed.Last; c.Expired {
				l.counts.Expired++
			}
			for lane := range l.heads {
				if c.Key == l.history.Lanes[lane].Head {
					l.heads[lane] = c.Write
				}
			}
		}
	})
	l.position = position
}

func (l *listener) hasHeard(writes [Lanes]int) (heard bool) {
	l.record(func() { heard = l.heads == writes || l.heardLast })
	return heard
}
