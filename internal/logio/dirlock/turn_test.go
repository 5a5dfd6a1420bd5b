package dirlock_test

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tabled/tabled/internal/logio/dirlock"
)

func TestAWaitForATurnIsSeenReportedAndEnded(t *testing.T) {
	queue := dirlock.Queue{File: filepath.Join(t.TempDir(), "turns", "t"), Dir: "the-directory"}
	synctest.Test(t, func(t *testing.T) {
		first, err := queue.Wait(t.Context())
		if err != nil || first.Wanted() {
			t.Fatalf("a lone turn gives %v, or is wanted", err)
		}
		var reports []string
		ctx, cancel := context.WithTimeout(dirlock.WithReport(t.Context(), func(message string) { reports = append(reports, message) }), time.Minute)
		defer cancel()
		if _, err := queue.Wait(ctx); !errors.Is(err, context.DeadlineExceeded) || first.Wanted() {
			t.Errorf("a wait that ended gives %v, or still counts", err)
		}
		if len(reports) != 1 || !strings.Contains(reports[0], queue.Dir) {
			t.Errorf("a long wait was reported as %q", reports)
		}

		order := make(chan string, 2)
		take := func(name string) {
			turn, err := queue.Wait(t.Context())
			if err != nil {
				t.Error(err)
				return
			}
			order <- name
			turn.End()
		}
		go take("waiter")
		if synctest.Wait(); !first.Wanted() {
			t.Error("the turn is not wanted while another waits")
		}
		first.End()
		if take("first"); <-order != "waiter" {
			t.Error("one who came back at once went before the waiter")
		}
	})
}
