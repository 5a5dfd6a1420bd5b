package terminal

import (
	"bytes"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestPrintable(t *testing.T) {
	if got, want := Printable("é\ufffd\t\n\x1b[2J\r\u009b\xff"), "é\ufffd\t\n"+`\x1b[2J\r\u009b\xff`; got != want {
		t.Errorf("Printable = %q, want %q", got, want)
	}
}

func TestProgressShowsOnlyForLongWork(t *testing.T) {
	draw := func(work time.Duration, done func() float64) string {
		var out bytes.Buffer
		synctest.Test(t, func(*testing.T) {
			stop := drawProgress(&out, "loading users", done)
			time.Sleep(work)
			stop()
		})
		return out.String()
	}
	half := func() float64 { return 0.5 }
	if got := draw(progressDelay/2, half); got != "" {
		t.Errorf("quick work drew %q", got)
	}
	if got := draw(time.Second, half); !strings.Contains(got, "loading users  50%") || !strings.HasSuffix(got, " \r") {
		t.Errorf("long work drew %q, want a bar at 50%% that is then erased", got)
	}
	if got := draw(time.Second, nil); !strings.Contains(got, "loading users") || !strings.HasSuffix(got, " \r") {
		t.Errorf("work of unknown length drew %q, want a spinner that is then erased", got)
	}
}
