package http

import (
	"io"
	"testing"
	"time"
)

func TestWatchResumesByLastEventID(t *testing.T) {
	t.Parallel()
	d := start(t, Config{}, func(l *limits) { l.heartbeat = time.Millisecond })
	d.patch(map[string][]byte{"a1": []byte("x\n\ndata: y"), "b": nil})
	w := d.watch("/v1/tables/t/watch?prefix=a")
	if row := w.expect("row", `{"key":"a1","value":"x\n\ndata: y"}`); row["id"] != "" {
		t.Errorf("a watch could resume in the middle of the rows: %v", row)
	}
	start := w.expect("caught_up", `{"caught_up":true,"position":"`)["id"]
	if line, _ := w.lines.ReadString('\n'); line != ":\n" {
		t.Errorf("a quiet watch sent %q", line)
	}
	d.do("PATCH /v1/tables/t", `{"rows":[{"key":"a2","value":"2"},{"key":"a3","value":"3"},{"key":"b","value":"4"}]}`).is(200)
	first, last := w.expect("change", `{"key":"a2","value":"2"`), w.expect("change", `{"key":"a3","value":"3"`)
	if first["more"] != "true" || last["more"] != "" {
		t.Errorf("a batch came as %v and %v", first, last)
	}
	check(t, w.Close())

	d.do("DELETE /v1/tables/t/keys/a1", "").is(200)
	// A browser that reconnects keeps its first URL.
	w = d.watch("/v1/tables/t/watch?prefix=a&fresh=true&from="+start, "Last-Event-ID: "+last["id"])
	w.expect("change", `{"key":"a1","value":null`)
	w.expect("caught_up", "")
	d.watch("/v1/tables/t/watch?changes_only=true").expect("caught_up", "")
	d.do("HEAD /v1/tables/t/watch", "").is(200)
}

func TestAWatchThatCannotResumeHasAnErrorStatus(t *testing.T) {
	t.Parallel()
	d := start(t, Config{}, func(l *limits) { l.heartbeat = time.Hour })
	d.patch(map[string][]byte{"a": nil})
	other := d.do("PUT /v1/tables/other/keys/a", "").position()
	d.do("GET /v1/tables/t/watch", "", "Last-Event-ID: "+other).fails(410, "stale", "")
}

func TestShutdownEndsWatchesWithAnError(t *testing.T) {
	t.Parallel()
	d := start(t, Config{}, func(l *limits) { l.drain, l.grace = time.Hour, time.Hour })
	d.patch(map[string][]byte{"a": nil})
	w := d.watch("/v1/tables/t/watch?changes_only=true")
	w.expect("caught_up", "")
	check(t, d.stop())
	w.expect("error", `{"title":"Service Unavailable","status":503,"code":"closed"`)
	if rest, err := io.ReadAll(w.lines); err != nil || len(rest) > 0 {
		t.Errorf("after the error: %q, %v", rest, err)
	}
}
