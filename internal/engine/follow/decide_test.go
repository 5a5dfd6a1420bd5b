package follow

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tabled/tabled/internal/engine/apply"
	"github.com/tabled/tabled/internal/engine/errs"
	"github.com/tabled/tabled/log"
)

func TestDecide(t *testing.T) {
	var (
		outage   = log.ErrUnavailable
		stale    = log.ErrStale
		disk     = errors.New("the disk is full")
		stalled  = &apply.MappingError{Cause: outage}
		stopped  = &apply.MappingError{Cause: errors.New("bad record")}
		connects = event{kind: connected}
		// Each of these brings a view to a step.
		loading    = []event{{kind: opened}, {kind: connected, empty: true}}
		resuming   = []event{{kind: opened}, connects}
		ready      = append(slices.Clone(resuming), event{kind: caughtUp})
		rebuilding = append(slices.Clone(ready), event{kind: diverged, err: stale}, connects)
		goesStale  = []event{{kind: diverged, err: stale}, connects}
	)
	fails := func(err error) event { return event{kind: failed, err: err} }
	for name, c := range map[string]struct {
		before, then []event
		want         string
	}{
		"a new view loads":                         {nil, loading, "load"},
		"a seed comes before a load":               {resuming[:1], []event{{kind: connected, empty: true, seedable: true}}, "seed"},
		"a seeded view is not yet ready":           {nil, []event{{kind: opened, err: disk}, {kind: connected, seedable: true}, {kind: seeded}, connects}, "tail"},
		"a seed that fails changes nothing":        {nil, []event{{kind: opened, err: disk}, {kind: connected, seedable: true}, {kind: seeded, err: disk}, connects}, "load stale"},
		"a ready view is never seeded":             {ready, []event{goesStale[0], {kind: connected, seedable: true}}, "load ready stale"},
		"a stored view tails":                      {nil, resuming, "tail"},
		"it is ready once it has caught up":        {nil, ready, "tail ready"},
		"a load makes it ready":                    {loading, []event{{kind: loaded}}, "tail ready"},
		"changed options reload, unmarked":         {nil, []event{{kind: opened, err: disk}, connects}, "load stale"},
		"another log's view is not marked":         {resuming[:1], []event{{kind: connected, err: disk}}, "load stale"},
		"a replaced log's view is":                 {resuming[:1], []event{{kind: connected, err: disk, replaced: true}}, "load stale mark"},
		"new partitions reconnect":                 {ready, []event{{kind: changed}}, "connect ready"},
		"a ready view that is empty tails":         {ready, []event{{kind: changed}, {kind: connected, empty: true}}, "tail ready"},
		"a missed delete rebuilds at once":         {ready, goesStale[:1], "connect ready stale mark"},
		"a rebuild is counted":                     {rebuilding, []event{{kind: loaded}}, "tail ready rebuilds=1"},
		"an outage is retried":                     {ready, []event{fails(outage)}, "connect ready fault outage 20ms"},
		"retries back off":                         {ready, slices.Repeat([]event{fails(outage)}, 3), "connect ready fault outage 80ms"},
		"up to a limit":                            {ready, slices.Repeat([]event{fails(outage)}, 30), "connect ready fault outage 2s"},
		"and start afresh after a recovery":        {ready, []event{fails(outage), fails(outage), connects, {kind: caughtUp}, fails(outage)}, "connect ready fault outage 20ms"},
		"progress alone is no recovery":            {ready, []event{fails(outage), connects, {kind: progressed}}, "tail ready fault outage"},
		"except before the view is ready":          {resuming, []event{fails(outage), connects, {kind: progressed}}, "tail"},
		"a load resumes after an outage":           {loading, []event{fails(outage)}, "load fault outage 20ms"},
		"and after a mapping's passing fault":      {loading, []event{fails(stalled)}, "load fault 20ms"},
		"a first load fails for anything else":     {loading, []event{fails(disk)}, "stop fault"},
		"a closed log ends a ready view":           {ready, []event{fails(log.ErrClosed)}, "stop ready fault"},
		"a stopped mapping is retried rarely":      {ready, []event{fails(stopped)}, "connect ready fault stopped 30s"},
		"a rebuild forgets a mapping's fault":      {ready, []event{fails(stopped), connects, goesStale[0]}, "connect ready stale mark"},
		"and an outage, once the log has answered": {ready, []event{fails(outage), connects, goesStale[0]}, "connect ready stale mark"},
		"stored rows are served offline":           {resuming[:1], []event{{kind: failed, err: outage, offline: true}}, "connect ready fault outage 20ms"},
		"unless they are stale":                    {nil, []event{{kind: opened, err: disk}, {kind: failed, err: outage, offline: true}}, "connect stale fault outage 20ms"},
		"a failing rebuild backs off further":      {rebuilding, []event{fails(disk), connects, fails(disk)}, "connect ready stale fault 200ms"},
		"reading does not mend a disk":             {rebuilding, []event{fails(disk), connects, {kind: progressed}}, "load ready stale fault"},
		"a failed disk keeps the rows":             {ready, []event{{kind: diverged, err: disk, intact: true}}, "connect ready stale intact"},
		"and waits if it fails after a load":       {loading, []event{{kind: loaded}, {kind: diverged, err: disk, intact: true}}, "connect ready stale intact fault 100ms"},
		"two loads in a row may go stale":          {rebuilding, slices.Repeat(goesStale, 2), "load ready stale"},
		"the third is a fault":                     {rebuilding, slices.Repeat(goesStale, 3)[:5], "connect ready stale fault mark 100ms"},
		"which ends a view that is not ready":      {loading, slices.Repeat(goesStale, 3)[:5], "stop stale fault mark"},
		"a lost start refuses reads of old rows":   {rebuilding, []event{fails(errs.ErrPartial)}, "connect ready stale fault refusing end-watches 100ms"},
	} {
		s, do := newState(), effects{}
		for _, e := range slices.Concat(c.before, c.then) {
			e.at = time.Unix(1e9, 0)
			s, do = decide(s, e)
		}
		if got := describe(s, do); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func describe(s state, do effects) string {
	words := []string{[]string{"connect", "load", "tail", "seed", "stop"}[s.step]}
	add := func(applies bool, word string) {
		if applies {
			words = append(words, word)
		}
	}
	add(s.Ready, "ready")
	add(s.Stale != nil, "stale")
	add(s.Intact, "intact")
	add(s.Fault != nil, "fault")
	add(!s.OutageSince.IsZero(), "outage")
	add(s.Stopped, "stopped")
	add(s.Refusal != nil, "refusing")
	add(s.Rebuilds > 0, fmt.Sprint("rebuilds=", s.Rebuilds))
	add(do.markStale, "mark")
	add(do.endWatches, "end-watches")
	add(do.delay > 0, do.delay.String())
	return strings.Join(words, " ")
}
