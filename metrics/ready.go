package metrics

import (
	"fmt"
	"io"
	"net/http"

	"github.com/tabled/tabled/table"
)

// Readiness returns a handler for a readiness probe. It answers 200 while every view follows
// its log, and otherwise 503 with the number that do not.
func Readiness(views ...Viewer) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		waiting := 0
		for _, v := range views {
			if v.Status().State != table.StateReady {
				waiting++
			}
		}
		if w.Header().Set("Cache-Control", "no-store"); waiting > 0 {
			http.Error(w, fmt.Sprintf("%d of %d tables are not caught up", waiting, len(views)), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ready\n") // the prober is gone
	})
}
