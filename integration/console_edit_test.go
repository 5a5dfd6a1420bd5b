package integration

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
)

func TestConsoleShowsConflictsAndExpiry(t *testing.T) {
	t.Parallel()
	onEachLog(t, func(t *testing.T, direct cli) {
		direct, topic := withConditions(direct), topicName(t)
		direct.run(0, "create", topic)
		address, tabled := consoleDaemon(t, append(direct.flags, topic)...)
		b := openConsole(t, address+"/#/tables/"+topic+"?key=k")
		testConsoleConflicts(b, tabled, topic, false)

		b.activate("#put")
		b.press("brief", kb.Tab, kb.Tab, "1", kb.Tab, "1h", kb.Enter)
		b.shows("#keys", "brief59m")
		b.shows("#detail", "Expires59m")

		// An edit keeps the headers and the deadline.
		tabled.write("put", topic, "brief", "2", "--ttl", "30m", "--header", "trace=7")
		b.shows("#detail", "trace: 7")
		b.activate("#edit")
		b.retype("#put-value", "3")
		b.confirm()
		b.shows("#value", "3")
		b.shows("#detail", "trace: 7", "Expires29m")

		b.activate("#edit")
		b.retype("#put-ttl", "soon"+kb.Enter)
		b.shows("dialog .problem", "such as 30s")
		b.retype("#put-ttl", "1ms"+kb.Enter)
		b.shows("#changes", "expiredbrief")
		b.shows("#detail", "absent")
	})
}

func TestConsoleOnlyChecksWhereTheLogTakesNoConditions(t *testing.T) {
	t.Parallel()
	direct, topic := kafkaCLI(t, sharedKafka(t).Brokers()...), topicName(t)
	direct.run(0, "create", topic)
	var slow atomic.Bool
	address, pass := delaying(t, startDaemon(t, append(direct.flags, topic)...), func(r *http.Request) bool { return r.URL.Query().Has("fresh") && slow.CompareAndSwap(true, false) })
	b := openConsole(t, address+"/#/tables/"+topic+"?key=k")
	testConsoleConflicts(b, direct, topic, true)

	// Until the check is over nothing has been sent, so Cancel stops the write.
	slow.Store(true)
	b.activate("#put")
	b.press("cancelled", kb.Enter)
	eventually(t, "the check has begun", func() bool { return !slow.Load() })
	b.activate("#cancel")
	pass()
	b.put("later", "1")
	direct.prints(`{"key":"k","value":"fourth"}`+"\n"+`{"key":"later","value":"1"}`+"\n", "scan", topic)
}

// testConsoleConflicts takes a page that shows the key k of an empty table.
func testConsoleConflicts(b tab, other cli, topic string, onlyCheck bool) {
	other.write("put", topic, "k", "first")
	b.activate("#edit")
	if onlyCheck {
		b.shows("#unconditional", "only a check")
	} else {
		b.lacks("#unconditional")
	}
	b.retype("#put-value", "mine")
	other.write("put", topic, "k", "second")
	b.activate("#confirm")
	b.shows("#theirs", "second")
	b.shows("#yours", "mine")
	b.press(kb.Enter) // a second press overwrites nothing
	b.screenshot("conflict", 1280)
	b.fits()
	other.prints("second\n", "get", topic, "k")

	other.write("put", topic, "k", "third")
	b.activate("#confirm")
	b.shows("#theirs", "third")
	b.confirm()
	other.prints("mine\n", "get", topic, "k")

	b.activate("#put")
	b.press("k", kb.Tab, kb.Tab, "new")
	b.activate("#confirm")
	b.shows("dialog .problem", "exists already")
	b.shows("#theirs", "mine")
	b.press(kb.Escape)

	b.shows("#value", "mine")
	b.activate("#delete")
	other.write("put", topic, "k", "fourth")
	b.activate("#confirm")
	b.shows("#theirs", "fourth")
	b.activate("#cancel")
	other.prints("fourth\n", "get", topic, "k")
}

func TestConsoleEditsTextAsText(t *testing.T) {
	t.Parallel()
	address, tabled := consoleDaemon(t)
	tabled.withInput(`{"key":"crlf","value":"a\r\nb"}
{"key":"mixed","value":"\ufeffa\r\nb\nc\\\r"}
{"key":"bytes","value_base64":"AP8="}
`).write("import", "t", "-")
	b := openConsole(t, address)
	edit := func(key, encoding, shown string) {
		b.eval(`location.hash = "#/tables/t?key=` + key + `"`)
		b.shows("#link", key)
		b.activate("#edit")
		b.holds("#put-value-encoding", encoding)
		b.holds("#put-value", shown)
	}

	edit("crlf", "crlf", "a\nb")
	b.retype("#put-value", "test"+kb.Enter+"more")
	b.shows("#put-value-stored", `10 bytes: test\r\nmore`)
	b.confirm()
	tabled.prints("test\r\nmore\n", "get", "t", "crlf")

	edit("mixed", "escaped", "\ufeffa\\r\nb\nc\\\\\\r")
	b.press("x", kb.Backspace)
	b.confirm()
	tabled.prints("\ufeffa\r\nb\nc\\\r\n", "get", "t", "mixed")

	edit("bytes", "hex", "00 ff")
	b.retype("#put-value", "test")
	b.activate("#confirm")
	b.shows("dialog .problem", "not pairs of hex digits")
	b.tabTo("#put-value-encoding")
	b.press(kb.Home)
	b.confirm()
	tabled.prints("test\n", "get", "t", "bytes")
}

func TestConsoleTellsTheOutcomeOfAWriteThatWasLeft(t *testing.T) {
	t.Parallel()
	address, tabled := consoleDaemon(t)
	tabled.run(0, "create", "t")
	slow, pass := delaying(t, address, func(r *http.Request) bool { return r.Method == http.MethodPatch })
	b := openConsole(t, slow+"/#/tables/t")

	for _, outcome := range []string{`"k" was stored`, "exists already"} {
		b.activate("#put")
		b.press("k", kb.Tab, kb.Tab, strings.Fields(outcome)[1], kb.Tab, kb.Enter)
		b.shows("#pending", "cannot be taken back")
		b.activate("#cancel")
		b.shows("#notices", "still on its way")
		pass()
		b.shows("#notices", outcome)
	}
	b.activate("#notices .problem button:first-of-type")
	b.holds("#put-value", "already")
	b.shows("#theirs", "was")
}

// delaying returns the URL of a proxy to a daemon. Each request that it holds goes on at a call of pass.
func delaying(t *testing.T, daemon string, holds func(*http.Request) bool) (address string, pass func()) {
	t.Helper()
	target, err := url.Parse(daemon)
	if err != nil {
		t.Fatal(err)
	}
	turns, forward := make(chan struct{}), httputil.NewSingleHostReverseProxy(target)
	forward.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if holds(r) {
			select {
			case <-turns:
			case <-t.Context().Done():
			}
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL, func() {
		select {
		case turns <- struct{}{}:
		case <-time.After(time.Minute):
			t.Fatal("the page sent no request to hold")
		}
	}
}
