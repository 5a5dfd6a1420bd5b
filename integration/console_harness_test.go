package integration

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// startChromium starts the browser that all tests share, each in a profile of its own.
var startChromium = sync.OnceValues(func() (context.Context, error) {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath("chromium"), chromedp.DisableGPU, chromedp.WSURLReadTimeout(2*time.Minute),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox) // as root it starts in no other way
	}
	ctx, release := chromedp.NewExecAllocator(context.Background(), options...)
	atExit(release)
	ctx, quit := chromedp.NewContext(ctx)
	atExit(quit)
	return ctx, chromedp.Do(ctx)
})

// consoleDaemon starts a daemon, and returns the command that speaks to it.
func consoleDaemon(t *testing.T, flags ...string) (url string, tabled cli) {
	t.Helper()
	url = startDaemon(t, flags...)
	return url, cli{t: t, flags: []string{"--log", url}}
}

// onEachLog runs a test with a command that speaks straight to a log of each kind.
func onEachLog(t *testing.T, test func(t *testing.T, direct cli)) {
	t.Helper()
	for name, direct := range map[string]func(*testing.T) cli{
		"embedded": func(t *testing.T) cli { return cli{t: t, flags: []string{"--log", t.TempDir()}} },
		"kafka":    func(t *testing.T) cli { return kafkaCLI(t, sharedKafka(t).Brokers()...) },
		"pulsar":   func(t *testing.T) cli { return pulsarCLI(t, sharedPulsar(t)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, direct(t))
		})
	}
}

func onBroker(c cli) bool { return strings.Contains(c.flags[1], "://") }

func onKafka(c cli) bool { return strings.HasPrefix(c.flags[1], "kafka:") }

// withConditions turns transactions on for Kafka. The other logs need nothing.
func withConditions(c cli) cli {
	if onKafka(c) {
		c.flags = []string{"--log", c.flags[1] + "?transactions=on"}
	}
	return c
}

// tab is the console, open in Chromium.
type tab struct {
	t   *testing.T
	ctx context.Context
}

// recordFaults notes the errors that the page does not handle, and what its policy blocks.
const recordFaults = `window.faults = [];
addEventListener("error", (e) => faults.push(e.message ?? "could not load a file"), true);
addEventListener("unhandledrejection", (e) => faults.push(String(e.reason?.stack ?? e.reason)));
addEventListener("securitypolicyviolation", (e) => faults.push(e.violatedDirective + " " + e.blockedURI));`

func openConsole(t *testing.T, url string) tab {
	t.Helper()
	if _, err := exec.LookPath("chromium"); err != nil {
		need(t, fmt.Errorf("%w; install chromium", err))
	}
	browser, err := startChromium()
	if err != nil {
		t.Fatal(err)
	}
	return openTab(t, browser, url, chromedp.WithNewBrowserContext())
}

// another opens a window that shares the profile, and so the connections, of this one.
func (b tab) another(url string) tab {
	b.t.Helper()
	return openTab(b.t, b.ctx, url)
}

func openTab(t *testing.T, parent context.Context, url string, options ...chromedp.ContextOption) tab { //nolint:revive // t comes first in a helper
	t.Helper()
	ctx, closeTab := chromedp.NewContext(parent, options...)
	t.Cleanup(closeTab)
	b := tab{t, ctx}
	b.must(chromedp.Do(ctx)) // the tab lives as long as the context of its first call
	_, err := chromedp.Call(ctx, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: recordFaults})
	b.must(err)
	_, err = chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	b.must(err)
	b.do(chromedp.Navigate(url))
	t.Cleanup(func() {
		if faults := b.eval(`faults.join("\n")`); faults != "" {
			t.Errorf("the page had faults: %s", faults)
		}
		if t.Failed() {
			t.Logf("the page says:\n%s", b.eval(`document.body.innerText`))
		}
	})
	return b
}

func (b tab) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, time.Minute)
	defer cancel()
	b.must(chromedp.Do(ctx, steps...))
}

// eval returns an expression's value as a string, or the error, as there is one during a reload.
func (b tab) eval(expression string) string {
	ctx, cancel := context.WithTimeout(b.ctx, time.Minute)
	defer cancel()
	value, err := chromedp.Run(ctx, chromedp.Evaluate[string]("String("+expression+")"))
	if err != nil {
		return err.Error()
	}
	return value
}

func (b tab) until(expression string) {
	b.t.Helper()
	eventually(b.t, expression, func() bool { return b.eval("Boolean("+expression+")") == "true" })
}

func jsString(text string) string {
	quoted, _ := json.Marshal(text) // a string always encodes
	return string(quoted)
}

func element(selector string) string { return "document.querySelector(" + jsString(selector) + ")" }

// shows waits until an element is visible, and holds each of the texts.
func (b tab) shows(selector string, texts ...string) {
	b.t.Helper()
	conditions := []string{element(selector) + "?.checkVisibility()"}
	for _, text := range texts {
		conditions = append(conditions, element(selector)+".textContent.includes("+jsString(text)+")")
	}
	b.until(strings.Join(conditions, " && "))
}

func (b tab) lacks(selector string) {
	b.t.Helper()
	b.until("!" + element(selector) + "?.checkVisibility()")
}

func (b tab) press(keys ...string) {
	b.t.Helper()
	b.pressWith(0, strings.Join(keys, ""))
}

// pressWith sends a key's text with its press, as a keyboard does. chromedp
// sends them apart, and so types even the keys that the page has taken.
func (b tab) pressWith(modifier chromedp.Modifier, keys string) {
	b.t.Helper()
	for _, key := range keys {
		events := kb.Encode(key)
		down, up := events[0], events[len(events)-1]
		down.Text = events[1].Text
		for _, event := range []*input.DispatchKeyEventParams{down, up} {
			event.Modifiers |= int64(modifier)
			_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, *event)
			b.must(err)
		}
	}
}

// tabTo reaches an element as one who has no mouse does.
func (b tab) tabTo(selector string) {
	b.t.Helper()
	b.shows(selector)
	for range 60 {
		switch b.eval(`document.activeElement.matches(` + jsString(selector) + `) ? "here" :
			document.activeElement.compareDocumentPosition(` + element(selector) + `) & Node.DOCUMENT_POSITION_PRECEDING ? "before" : "after"`) {
		case "here":
			return
		case "before":
			b.pressWith(chromedp.ModifierShift, kb.Tab)
		default:
			b.press(kb.Tab)
		}
	}
	b.t.Fatalf("the Tab key does not reach %s", selector)
}

func (b tab) activate(selector string) {
	b.t.Helper()
	b.tabTo(selector)
	b.press(kb.Enter)
}

// mouse returns a function that sends an event of the left button where an element is now.
func (b tab) mouse(selector string) func(input.DispatchMouseEventType) {
	b.t.Helper()
	b.shows(selector)
	var x, y float64
	_, err := fmt.Sscan(b.eval(`((e) => { e.scrollIntoView({block: "center"}); const r = e.getBoundingClientRect();
		return (r.x + Math.min(r.width / 2, 20)) + " " + (r.y + r.height / 2) })(`+element(selector)+`)`), &x, &y)
	b.must(err)
	return func(kind input.DispatchMouseEventType) {
		b.t.Helper()
		_, err := chromedp.Call(b.ctx, input.DispatchMouseEvent, input.DispatchMouseEventParams{Type: kind, X: x, Y: y, Button: "left", ClickCount: 1})
		b.must(err)
	}
}

func (b tab) click(selector string) {
	b.t.Helper()
	send := b.mouse(selector)
	send("mousePressed")
	send("mouseReleased")
}

// retype replaces the text of an input.
func (b tab) retype(selector, text string) {
	b.t.Helper()
	b.tabTo(selector)
	b.eval(element(selector) + ".select()")
	b.press(text)
}

func (b tab) holds(selector, value string) {
	b.t.Helper()
	b.until(element(selector) + "?.value === " + jsString(value))
}

// fits wants a page that needs no sideways scrolling on a phone.
func (b tab) fits() {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(360, 720))
	b.until(`[document.documentElement, ...document.querySelectorAll("dialog")].every((e) => e.scrollWidth <= e.clientWidth)`)
}

func (b tab) confirm() {
	b.t.Helper()
	b.activate("#confirm")
	b.lacks("dialog")
}

func (b tab) put(key, value string) {
	b.t.Helper()
	b.activate("#put")
	b.press(key, kb.Tab, kb.Tab, value)
	b.confirm()
}

func (b tab) prefer(scheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	b.must(err)
}

// screenshot saves the page in the directory TABLED_SCREENSHOTS, if that is set.
func (b tab) screenshot(name string, width int64) {
	b.t.Helper()
	if dir := os.Getenv("TABLED_SCREENSHOTS"); dir != "" {
		b.do(chromedp.EmulateViewport(width, 720))
		image, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		b.must(err)
		b.must(os.WriteFile(filepath.Join(dir, name+".png"), image, 0o600))
	}
}
