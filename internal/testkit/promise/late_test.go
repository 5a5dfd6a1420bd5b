package promise_test

import (
	"context"
	"strings"
	"testing"

	"github.com/tabled/tabled/internal/testkit/promise"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// neverReady tells of each wait that it begins.
type neverReady struct {
	promise.View
	waiting chan<- struct{}
}

func (v neverReady) Ready(ctx context.Context) error {
	v.waiting <- struct{}{}
	<-ctx.Done()
	return ctx.Err()
}

func TestLateTaskIsExplained(t *testing.T) {
	const views = 3
	m := newMachine(t, 1)
	cfg, waiting := m.config(), make(chan struct{}, views+1) // and the cold one
	start := cfg.StartView
	cfg.StartView = func(ctx context.Context, lg log.Log, opts table.Options) (promise.View, error) {
		v, err := start(ctx, lg, opts)
		return neverReady{v, waiting}, err
	}
	m.start(cfg)
	for range views {
		<-waiting
	}
	ended, end := context.WithCancel(t.Context())
	end()
	_, err := m.run.Finish(ended)
	for _, want := range []string{"the steady view did not finish", "its status: {", "promise_test.neverReady.Ready:", "promise.(*reader).session:"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error lacks %q: %v", want, err)
		}
	}
}
