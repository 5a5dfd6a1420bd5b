package linear_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tabled/tabled/internal/testkit/linear"
	"github.com/tabled/tabled/log"
)

// bug is a wrong Append around the real one.
type bug struct {
	append func(ctx context.Context, lg log.Log, nth int64, partition int, records []log.Record, check log.Check) (log.EventID, error)
	// inexact says that the counters must show it too.
	inexact bool
}

var bugs = map[string]bug{
	"a write can come between the check and the batch": {
		inexact: true,
		append: func(ctx context.Context, lg log.Log, _ int64, partition int, records []log.Record, check log.Check) (log.EventID, error) {
			end, err := lg.End(ctx)
			if err == nil && check != nil {
				err = check(ctx, end)
			}
			if err != nil {
				return log.EventID{}, err
			}
			time.Sleep(5 * time.Millisecond)
			return lg.Append(ctx, partition, records, nil)
		},
	},
	"a stored write is called failed": {
		append: func(ctx context.Context, lg log.Log, nth int64, partition int, records []log.Record, check log.Check) (log.EventID, error) {
			id, err := lg.Append(ctx, partition, records, check)
			if err == nil && nth%5 == 0 {
				return log.EventID{}, log.ErrUnavailable
			}
			return id, err
		},
	},
	"an acknowledged write is lost": {
		inexact: true,
		append: func(ctx context.Context, lg log.Log, nth int64, partition int, records []log.Record, check log.Check) (log.EventID, error) {
			if nth%5 == 0 {
				records = []log.Record{{Value: []byte("no key, so no reader minds it")}}
			}
			return lg.Append(ctx, partition, records, check)
		},
	},
}

type buggyLog struct {
	log.Log
	bug     bug
	appends atomic.Int64
}

func (b bug) plant(lg log.Log) log.Log { return &buggyLog{Log: lg, bug: b} }

func (l *buggyLog) Append(ctx context.Context, partition int, records []log.Record, check log.Check) (log.EventID, error) {
	// The first appends set a state table up.
	if nth := l.appends.Add(1); nth > 10 {
		return l.bug.append(ctx, l.Log, nth, partition, records, check)
	}
	return l.Log.Append(ctx, partition, records, check)
}

func TestPlantedBugsAreCaught(t *testing.T) {
	for name, bug := range bugs {
		t.Run(name, func(t *testing.T) {
			unseen := map[string]error{"rows": linear.ErrNotLinearizable, "state": linear.ErrNotLinearizable}
			if bug.inexact {
				unseen["count"] = linear.ErrInexact
			}
			// A run may be too short for a race to show.
			for seed := uint64(0); len(unseen) > 0; seed++ {
				if seed == 10 {
					t.Fatalf("never found: %v", unseen)
				}
				run := start(t, seed, name, t.TempDir())
				awaitCommits(t, run, 200)
				history := finish(t, run)
				for prefix, want := range unseen {
					if errors.Is(linear.Check(only(history, prefix), patience), want) {
						delete(unseen, prefix)
					}
				}
			}
		})
	}
}

func only(history []linear.Call, prefix string) (calls []linear.Call) {
	for _, c := range history {
		if strings.HasPrefix(string(c.Op.Kind), prefix) {
			calls = append(calls, c)
		}
	}
	return calls
}

func put(value string, outcome linear.Outcome, start, end time.Duration) linear.Call {
	op := linear.Op{Kind: linear.PutIf, Set: map[string]string{"a": value}, If: map[string]linear.Row{"a": {}}}
	return linear.Call{Op: op, Result: linear.Result{Outcome: outcome}, Start: start, End: end}
}

func read(value string, at time.Duration) linear.Call {
	rows := map[string]linear.Row{}
	if value != "" {
		rows["a"] = linear.Row{Value: value}
	}
	return linear.Call{Op: linear.Op{Kind: linear.ReadRows}, Result: linear.Result{Outcome: linear.OK, Rows: rows}, Start: at, End: at + 1}
}

func TestOutcomesMeanWhatTheySay(t *testing.T) {
	for name, c := range map[string]struct {
		history []linear.Call
		want    error
	}{
		"unknown and never stored": {[]linear.Call{put("1", linear.Unknown, 0, 1), read("", 2), put("2", linear.OK, 4, 5)}, nil},
		"unknown and stored late":  {[]linear.Call{put("1", linear.Unknown, 0, 1), read("", 2), read("1", 4)}, nil},

		"unknown and taken back":        {[]linear.Call{put("1", linear.Unknown, 0, 1), read("1", 2), read("", 4)}, linear.ErrNotLinearizable},
		"unknown against its condition": {[]linear.Call{put("1", linear.Unknown, 0, 1), put("2", linear.OK, 2, 3), read("1", 4)}, linear.ErrNotLinearizable},
		"two winners":                   {[]linear.Call{put("1", linear.OK, 0, 2), put("2", linear.OK, 1, 3)}, linear.ErrNotLinearizable},
		"a conflict with nothing":       {[]linear.Call{put("1", linear.Conflict, 0, 1)}, linear.ErrNotLinearizable},
		"a stale read":                  {[]linear.Call{put("1", linear.OK, 0, 1), read("", 2)}, linear.ErrNotLinearizable},
		"damage":                        {[]linear.Call{{Op: linear.Op{Kind: linear.GetState}, Result: linear.Result{Outcome: linear.Failed, Broken: true}}}, linear.ErrBroken},
	} {
		if err := linear.Check(c.history, patience); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestTimeoutIsNoPass(t *testing.T) {
	// Every subset of these must be tried before the read is given up.
	var history []linear.Call
	for n := range 64 {
		op := linear.Op{Kind: linear.PatchIf, Set: map[string]string{fmt.Sprint(n): "1"}}
		history = append(history, linear.Call{Op: op, Result: linear.Result{Outcome: linear.Unknown}, End: 1})
	}
	if err := linear.Check(append(history, read("never written", 2)), 10*time.Millisecond); !errors.Is(err, linear.ErrUndecided) {
		t.Errorf("got %v, want ErrUndecided", err)
	}
}
