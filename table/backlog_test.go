package table_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// stallable returns options whose view holds up the commit that sets the key
// "stall" until resume is called. seen counts the changes that it has applied.
func stallable() (opts table.Options, seen *atomic.Int64, resume func()) {
	gate, seen := make(chan struct{}), new(atomic.Int64)
	opts.Processors = []table.Processor{{Name: "stall", Process: func(_ *table.ProcessorContext, u table.Update) error {
		if seen.Add(1); u.Key == "stall" {
			<-gate
		}
		return nil
	}}}
	return opts, seen, sync.OnceFunc(func() { close(gate) })
}

// The backlog is one commit that is too large for a memtable.
func TestBacklogKeepsTheCountAndTheOldValues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lg, random := newLog(t, 4), rand.New(rand.NewPCG(1, 2))
		opts, _, resume := stallable()
		defer resume()
		v := open(t, lg, opts)
		told, changes := rows{}, 0
		_, err := v.Listen(t.Context(), table.WatchOptions{}, func(c table.Change[string], err error) {
			if old, had := told[c.Key]; err != nil || c.Old != old || c.HadOld != had {
				t.Errorf("the change of %q has the old value %.20q, want %.20q; error %v", c.Key, c.Old, old, err)
			}
			switch c.Kind {
			case table.Put:
				told[c.Key], changes = c.Value, changes+1
			case table.Delete:
				delete(told, c.Key)
			}
		})
		check(t, err)
		synctest.Wait()
		patch(t, lg, rows{"stall": ""})
		synctest.Wait()

		want, puts := rows{"stall": ""}, 1
		var end log.Position
		for round := range 3 {
			set, remove := rows{}, []string(nil)
			for id := range 3000 {
				if key := fmt.Sprint(id); random.IntN(8) == 0 {
					remove = append(remove, key)
					delete(want, key)
				} else {
					set[key] = fmt.Sprint(round, key, strings.Repeat("v", 3500))
					want[key], puts = set[key], puts+1
				}
			}
			end = patch(t, lg, set, remove...)
		}
		synctest.Wait()
		resume()
		check(t, v.WaitFor(patient(t), end))
		synctest.Wait()
		expect(t, v, want)
		expect(t, v, told)
		if changes != puts {
			t.Errorf("the listener got %d puts, want %d", changes, puts)
		}
	})
}

func TestCloseLeavesTheBacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lg := newLog(t, 1)
		opts, seen, resume := stallable()
		defer resume()
		v := open(t, lg, opts)
		patch(t, lg, rows{"stall": ""})
		synctest.Wait()
		patch(t, lg, rows{"later": ""})
		synctest.Wait()
		closed := v.CloseAsync()
		resume()
		check(t, <-closed)
		if n := seen.Load(); n != 1 {
			t.Errorf("the view applied %d changes, want only the one that was under way", n)
		}
	})
}
