package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

func TestConsolePutsReadsAndWatches(t *testing.T) {
	t.Parallel()
	onEachLog(t, func(t *testing.T, backend cli) {
		topic := topicName(t)
		backend.run(0, "create", topic, "--partitions", "2")
		url, tabled := consoleDaemon(t, append(backend.flags, topic)...)
		b := openConsole(t, url)
		b.shows("#tables", topic, "ready")
		b.activate("#tables a")
		b.shows("#partitions", "Partition 0", "Partition 1")
		b.shows("#watch-state", "watching")

		b.put("user/42", "alice")
		b.shows("#value", "alice")
		b.shows("#keys", "user/42")
		b.shows("#changes", "putuser/42alice")
		b.shows("#rows", "1")
		tabled.prints("alice\n", "get", topic, "user/42")

		tabled.write("put", topic, "user/42", "bob")
		b.shows("#changes li", "putuser/42bob")
		b.shows("#value", "bob")

		b.activate("#delete")
		b.confirm()
		b.shows("#changes li", "deleteuser/42")
		b.shows("#detail", "absent")
		b.shows("#summary", "No keys")
		tabled.run(1, "get", topic, "user/42")

		b.shows("#snapshot-list", "writes none")
		b.activate("#verify")
		b.shows("#verify-result", "matches the log")
		b.activate("#doctor")
		b.shows("#doctor-result", "finding", "0 rows", "As of")
	})
}

func TestConsoleBegins(t *testing.T) {
	t.Parallel()
	url, tabled := consoleDaemon(t)
	b := openConsole(t, url)
	b.shows("#welcome", "No tables yet", "curl -X PUT -d alice "+url+"/v1/tables/users/keys/42")
	b.screenshot("empty", 1280)

	const background = `getComputedStyle(document.body).backgroundColor`
	b.prefer("light")
	light := b.eval(background)
	b.prefer("dark")
	b.until(background + " !== " + jsString(light))
	b.activate("#theme")
	b.do(chromedp.Reload())
	b.shows("#theme", "light")
	b.until(background + " === " + jsString(light))

	b.shows("#welcome pre")
	cli{t: t}.write(strings.Fields(b.eval(element("#welcome pre") + ".textContent"))[1:]...)
	b.shows("#tables", "users")

	b.activate("#create")
	b.press("users", kb.Enter)
	b.shows("dialog .problem", "exists")
	b.press("2", kb.Enter)
	b.shows("h1", "users2")
	tabled.prints("users\nusers2\n", "tables")

	b.eval(`location.hash = "#/tables/missing"`)
	b.shows("main .problem", "missing")
	b.lacks("#keys")
}

func TestConsoleSuggestsNoWriteUnderAFormat(t *testing.T) {
	t.Parallel()
	b := openConsole(t, startDaemon(t, "--format", "debezium"))
	b.shows("#welcome", "format debezium", "takes no writes")
	b.until("!" + element("#welcome") + `.textContent.includes("alice")`)
}

func TestConsoleLaysOutRows(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	direct := cli{t: t, flags: []string{"--log", dir}}
	long := strings.Repeat("tenant/0123456789/", 6)
	direct.write("put", "t", long+"a", `{"id":12345678901234567890,"name":"<b>Ann</b>","tags":[1,{"a":2}]}`)
	direct.write("put", "t", long+"b", `{"name":"Bob","city":"Bern"}`)
	direct.write("put", "t", "plain", "not JSON")
	b := openConsole(t, startDaemon(t, "--log", dir))
	b.shows("#tables tbody", "ready3") // though serve was not given its name
	b.fits()
	b.activate("#tables a")

	const cells = `[...document.querySelectorAll(".picker tr")].map((row) => [...row.cells].map((cell) => cell.textContent).join("|")).join("\n") === `
	b.until(cells + jsString("Key|id|name|tags|city\nplain|not JSON\n"+long+`a|12345678901234567890|<b>Ann</b>|[1,{"a":2}]|`+"\n"+long+"b||Bob||Bern"))
	b.until(`[...document.querySelectorAll("#keys .key, #keys .key > *")].every((e) => e.scrollWidth <= e.clientWidth)`)
	b.click("#keys > :last-child")
	b.shows("#detail", long+"b")
	b.fits()
	b.screenshot("columns-narrow", 360)
	b.screenshot("columns", 1280)
	b.click("#columns")
	b.shows("#keys", `{"name":"Bob","city":"Bern"}`)
}

func TestConsoleBrowsesKeys(t *testing.T) {
	t.Parallel()
	url, tabled := consoleDaemon(t)
	var rows strings.Builder
	for i := range 120 {
		fmt.Fprintf(&rows, `{"key":"k%03d","value":"v%03d"}`+"\n", i, i)
	}
	tabled.withInput(rows.String()).write("import", "t", "-")
	b := openConsole(t, url+"/#/tables/t")

	b.shows("#keys", "k000", "k049")
	b.activate("#next")
	b.shows("#keys > :first-child", "k050")
	b.press(kb.Enter)
	b.shows("#keys > :last-child", "k119")
	b.eval("history.back()")
	b.shows("#keys > :first-child", "k050")
	b.eval("history.forward()")
	b.shows("#keys > :last-child", "k119")
	b.activate("#previous")
	b.shows("#keys > :first-child", "k050")

	b.press("/", "k11")
	b.shows("#keys > :first-child", "k110")
	b.tabTo("#keys > *")
	b.press(kb.ArrowDown, kb.ArrowDown)
	b.shows("#detail", "v112", "Version0:112")

	// A change redraws the list, and must leave the keyboard where it was.
	tabled.write("put", "t", "k111", "new")
	b.shows("#keys", "k111new")
	b.press(kb.ArrowUp)
	b.shows("#value", "new")

	b.until(`location.hash === "#/tables/t?prefix=k11&key=k111"`)
	b.do(chromedp.Reload())
	b.shows("#value", "new")
	b.shows("#keys > :first-child", "k110")
	b.holds("#prefix", "k11")
	b.eval("history.back()") // the steps of the arrow keys were one, and so was the typing
	b.shows("#detail", "Choose a key")
	b.eval("history.back()")
	b.shows("#keys > :first-child", "k050")
	b.holds("#prefix", "")

	b.activate("#put")
	b.press(kb.Enter)
	b.shows("dialog .problem", "Type a key")
	b.press(kb.Escape)
	b.lacks("dialog")
	tabled.prints("120\n", "count", "t")
}

func TestConsoleShowsValuesExactlyAndAsText(t *testing.T) {
	t.Parallel()
	url, tabled := consoleDaemon(t)
	const markup = `<img src=x><b>bold</b>`
	b := openConsole(t, url+"/#/tables/t")
	tabled.run(0, "create", "t")
	b.shows("#watch-state", "watching")
	tabled.withInput(`{"key":"","value":""}
{"key":"..","value":"{\"id\":12345678901234567890,\"1\":[ ],\"id\":\"a\\\",{\"}"}
{"key":"`+markup+`","value":"`+markup+`"}
{"key":"a\nb","value":"1\r\n2\u202e"}
{"key_base64":"/+8=","value_base64":"AP8="}
`).write("import", "t", "-")
	before, _ := tabled.run(0, "scan", "t")

	b.shows("#changes", markup+markup, "ff ef")
	b.shows("#keys", markup+markup, `a\nb`, "ff ef")
	for i, want := range []string{
		"empty",
		"{\n  \"id\": 12345678901234567890,\n  \"1\": [],\n  \"id\": \"a\\\",{\"\n}",
		markup,
		"1\\r\n2\\u{202e}",
		"bytes\n00 ff",
	} {
		b.tabTo("#keys > *")
		b.press(kb.Home, strings.Repeat(kb.ArrowDown, i))
		b.until(element("#value") + "?.textContent === " + jsString(want))
		b.lacks("main img, main b")
		if i == 0 || i == 4 { // a link holds the empty key, and one that is not text
			b.do(chromedp.Reload())
			b.until(element("#value") + "?.textContent === " + jsString(want))
		}
		b.activate("#edit")
		b.confirm()
		b.shows("#detail", fmt.Sprintf("Version0:%d", 5+i))
	}
	b.screenshot("bytes", 1280)
	tabled.prints(before, "scan", "t") // an edit that types nothing changes no byte

	b.activate("#pause")
	b.eval(`fetch("v1/tables/t/records", {method: "POST", body: JSON.stringify({records: [
		{key_base64: "/+8=", value: "\0".repeat(70000), headers: [{key: "trace", value: ` + jsString(markup) + `}]}]})})`)
	b.shows("#detail", "trace: "+markup, "68 KiB", "The rest is not shown")
	b.until("!" + element("#changes") + `.textContent.includes("u{0}")`)
	b.press(kb.Enter)
	b.shows("#changes li", `\u{0}`)

	tabled.run(0, "state", "set", markup, `{"cursor":"`+markup+`"}`)
	tabled.run(0, "state", "set", "cache", `{"warm":"yes"}`, "--scope", "local")
	b.activate("#nav-state")
	b.activate("#components-cluster > *")
	b.shows("#detail", markup+"version 0cursor"+markup)
	b.lacks("main img, main b")
	b.activate("#components-local > *")
	b.shows("#detail", "warmyes")
	tabled.run(0, "state", "patch", "cache", `{"warm":"no"}`, "--scope", "local")
	b.shows("#detail", "version 1warmno")
	b.screenshot("state", 1280)
}

func TestConsoleShowsAFormatAndItsIndexes(t *testing.T) {
	t.Parallel()
	onEachLog(t, testConsoleFormat)
}

func testConsoleFormat(t *testing.T, direct cli) {
	topic := topicName(t)
	direct.run(0, "create", topic)
	var events strings.Builder
	for id, columns := range []string{
		`"name":"Ann","tags":["new","newer"]`, `"name":"Bob","tags":["newer","<b>old</b>"]`, `"name":"__debezium_unavailable_value"`,
	} {
		event := fmt.Sprintf(`{"after":{"id":%d,%s},"source":{"connector":"postgresql"},"op":"c"}`, id, columns)
		fmt.Fprintf(&events, `{"key":"{\"id\":%d}","value":%q}`+"\n", id, event)
	}
	direct.withInput(events.String()).write("import", topic, "-")
	url, _ := consoleDaemon(t, append(direct.flags, "--format", "debezium", "--index", "tags", "--index", "name", topic)...)
	b := openConsole(t, url)
	b.shows("#tables", "format debezium", "indexed by", "tags", "Unreadable rows: 1")
	b.activate("#tables a")
	b.shows("#shape", "format debezium")
	b.shows(".warnings", "Unreadable rows: 1")
	b.shows("#indexes", "Index tags4 entries1 skipped")

	b.activate("#keys > *")
	b.shows("#detail", "Ann", `Log key{"id":0}`)
	b.lacks("#put")
	b.lacks("#edit, #delete")
	b.shows("#keys > :last-child", "2unreadable")
	b.press("/", "2", kb.Enter)
	b.shows("#unreadable", "REPLICA IDENTITY")
	b.shows("#detail", `Log key{"id":2}`)
	b.until(`/Version0:(2|\d+\.\d+\.\d+)Time/.test(` + element("#detail") + ".textContent)") // the second is Pulsar's
	b.press(kb.Backspace)
	b.shows("#keys", "Bob")
	b.screenshot("unreadable", 1280)

	b.tabTo("#by")
	b.press("Index t")
	b.shows("#keys > :first-child", "<b>old</b>1")
	b.lacks("main b")
	b.tabTo("#prefix")
	b.press("new")
	b.until(element("#keys") + ".children.length === 3")
	b.tabTo("#keys > *")
	b.press(kb.End)
	b.shows("#value", "Bob")
	b.screenshot("index", 1280)
	b.fits()
	b.screenshot("index-narrow", 400)
	b.press("/", kb.Enter)
	b.until(element("#keys") + ".children.length === 1")
	b.shows("#keys", "new0")
	b.do(chromedp.Reload()) // the address is a link to the lookup
	b.shows("#summary", "1 row", "exact term")
	b.holds("#by", "tags")

	b.activate("#doctor")
	b.shows("#doctor-result", "REPLICA IDENTITY", "cure:")

	if !onBroker(direct) {
		return // the daemon has the directory, and refuses writes
	}
	// A truncate stops the view, which still answers from what it has.
	b.shows("#watch-state", "watching")
	direct.write("put", topic, `{"id":9}`, `{"source":{"connector":"postgresql"},"op":"t"}`)
	b.shows("#state", "stale")
	b.shows("main > * > .problem", "truncated")
	b.shows("#watch-state", "stale")
	b.shows("#changes", "stopped following")
	b.shows("#keys", "new0")
}

func TestConsoleShowsASubset(t *testing.T) {
	t.Parallel()
	onEachLog(t, testConsoleSubset)
}

func testConsoleSubset(t *testing.T, direct cli) {
	topic := topicName(t)
	direct.run(0, "create", topic, "--partitions", "4")
	var rows strings.Builder // enough for the view to learn the partitioner
	for i := range 200 {
		fmt.Fprintf(&rows, `{"key":"k%d","value":"1"}`+"\n", i)
	}
	direct.withInput(rows.String()).write("import", topic, "-")
	url, tabled := consoleDaemon(t, append(direct.flags, "--subset", "1-3", topic)...)
	var outside, inside string
	for key := 'a'; key <= 'z' && (outside == "" || inside == ""); key++ {
		if message, _ := tabled.command("get", topic, string(key)).CombinedOutput(); strings.Contains(string(message), "partition 0") {
			outside = string(key)
		} else {
			inside = string(key)
		}
	}
	b := openConsole(t, url+"/#/tables/"+topic)
	b.shows("#shape", "only partitions 1-3")
	b.shows("#summary", "in partitions 1-3")
	b.press("/", outside, kb.Enter)
	b.shows("#detail", "partition 0", "outside")
	b.press(kb.Backspace, inside, kb.Enter)
	b.shows("#detail", "absent from partitions 1-3")
}

func TestConsoleShowsSnapshots(t *testing.T) {
	t.Parallel()
	onEachLog(t, func(t *testing.T, direct cli) {
		topic, store := topicName(t), t.TempDir()
		direct.run(0, "create", topic)
		direct.write("patch", topic, `{"a":"1","b":"2"}`)
		direct.run(0, "snapshot", topic, store)
		b := openConsole(t, startDaemon(t, append(direct.flags, "--snapshot-to", store, "--seed", store, "--state", t.TempDir(), topic)...)+"/#/tables/"+topic)
		b.shows("#snapshot-list", store)
		b.shows("#snapshots tbody", " ago2")
		b.shows("#seed", "seeded from", b.eval(element("#snapshots tbody > :last-child code")+".textContent"))
		b.fits()
	})
}

// A small index is built too soon to be seen, and a sound view never differs, so the page is given such answers.
func TestConsoleShowsRareAnswers(t *testing.T) {
	t.Parallel()
	url, tabled := consoleDaemon(t, "--index", "city")
	tabled.write("put", "t", "a", `{"city":"Bern"}`)
	b := openConsole(t, url+"/#/tables/t")
	b.shows("#indexes", "Index city1 entry")
	b.eval(`(real => window.fetch = async (...request) => request[0] !== "v1/tables" ? real(...request) :
		new Response((await (await real(...request)).text()).replace('"skipped":', '"building":true,"skipped":')))(fetch)`)
	b.shows("#indexes", "building")

	b.eval(`(real => window.fetch = async (...request) => !request[0].includes("/verify") ? real(...request) :
		Response.json({rows: 1, differing: 2, differences: [{key: "a", view: "0:0"}]}))(fetch)`)
	b.activate("#verify")
	b.shows("#verify-result", "differs from the log in 2 keys", "a0:0absent")
	b.activate("#differences a")
	b.shows("#value", "Bern")
}

func TestConsoleAsksForAToken(t *testing.T) {
	t.Parallel()
	const reader, writer = "reader-0123456789abcdef", "writer-0123456789abcdef"
	url, tabled := consoleDaemon(t, "--read-token", reader, "--write-token", writer)
	tabled.write("put", "users", "42", "alice", "--token", writer)
	b := openConsole(t, url+"/#/tables/users")

	b.tabTo("#token")
	b.press("wrong", kb.Enter)
	b.shows("main .problem", "does not know")
	b.screenshot("token", 1280)
	b.press(reader, kb.Enter)
	b.activate("#keys > *")
	b.shows("#value", "alice")
	b.shows("#read-only")
	b.shows("#watch-state", "watching")
	b.lacks("#put")
	b.lacks("#edit, #delete")

	b.activate("#sign-out")
	b.tabTo("#token")
	b.press(writer, kb.Enter)
	b.put("7", "bob")
	b.shows("#value", "bob")
	b.lacks("#read-only")
}

// TestConsoleScreenshot makes docs/console.png, after a minute of writes to fill the plots.
func TestConsoleScreenshot(t *testing.T) {
	if os.Getenv("TABLED_SCREENSHOTS") == "" {
		t.Skip("set TABLED_SCREENSHOTS to a directory")
	}
	t.Parallel()
	url, tabled := consoleDaemon(t)
	orders := func(from, n int) cli {
		var rows strings.Builder
		for i := from; i < from+n; i++ {
			order := fmt.Sprintf(`{"status":%q,"total":%d.%02d,"currency":"EUR","items":[{"sku":"A-%d","quantity":%d}],"gift":%t}`,
				[]string{"paid", "packed", "shipped"}[i*i%7%3], 10+i*37%190, i*13%100, 100+i*7%900, 1+i%3, i%5 == 0)
			fmt.Fprintf(&rows, `{"key":"order/%d","value":%q}`+"\n", 10000+i, order)
		}
		return tabled.withInput(rows.String())
	}
	tabled.run(0, "create", "orders", "--partitions", "4")
	orders(0, 48000).write("import", "orders", "-")
	tabled.write("put", "users", "42", "alice")
	b := openConsole(t, url+"/#/tables/orders")
	b.shows("#keys", "order/10000")
	b.press("/", "order/104")
	b.shows("#keys > :first-child", "order/10400")
	b.tabTo("#keys > *")
	b.press(kb.ArrowDown, kb.ArrowDown)
	for i, start := 0, time.Now(); time.Since(start) < time.Minute; i++ {
		orders(47000+i*20, 40+i%50).write("import", "orders", "-")
		time.Sleep(100 * time.Millisecond)
	}
	tabled.write("delete", "orders", "order/31007")
	orders(52000, 2).write("import", "orders", "-")
	b.shows("#changes", "order/62001")
	for _, scheme := range []string{"dark", "light"} {
		b.prefer(scheme)
		b.screenshot("console-"+scheme, 1280)
	}
	b.activate("#edit")
	b.screenshot("edit", 1280)
	b.press(kb.Escape)
	b.screenshot("narrow", 400)
	b.activate("#nav-tables")
	b.shows("#tables")
	b.screenshot("tables", 1280)
}
