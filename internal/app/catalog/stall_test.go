package catalog

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tabled/tabled/table"
)

type statusReader struct {
	Reader
	status func() table.Status
}

func (r statusReader) Status(context.Context) (table.Status, error) { return r.status(), nil }

func TestOnlyAStuckViewIsGivenUpOn(t *testing.T) {
	for name, c := range map[string]struct {
		status      table.Status
		moves       bool
		limit       time.Duration
		told, stuck bool
	}{
		"a long load":          {status: table.Status{State: table.StateLoading}, limit: time.Minute},
		"a long rebuild":       {status: table.Status{State: table.StateRebuilding, Error: "down"}, limit: time.Minute},
		"a load that gets on":  {status: table.Status{State: table.StateLoading, Error: "down"}, moves: true, limit: time.Minute, told: true},
		"a stall":              {status: table.Status{State: table.StateLoading, Error: "down"}, limit: time.Minute, told: true, stuck: true},
		"a stall and no limit": {status: table.Status{State: table.StateStale, Error: "down"}, told: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			var warnings []string
			ctx, stop := WatchStalls(t.Context(), statusReader{status: func() table.Status {
				if c.moves {
					c.status.Records++
				}
				return c.status
			}}, c.limit, func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) })
			time.Sleep(time.Hour)
			stop()
			if stuck := errors.Is(context.Cause(ctx), errStalled); stuck != c.stuck || len(warnings) > 1 || strings.Contains(fmt.Sprint(warnings), "down") != c.told {
				t.Errorf("%s: stuck is %v, with the warnings %q", name, stuck, warnings)
			}
		})
	}
}
