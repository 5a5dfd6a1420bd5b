package integration

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/table"
)

// earlierRelease is the commit whose data and programs must keep working.
const earlierRelease = "d9891d842ab061d59f882b287f83eab858a18899"

// The fixtures show that each format parses. This shows that what the earlier
// binary leaves behind goes on working, against the brokers that it came from.
func TestUpgrade(t *testing.T) {
	t.Parallel()
	source := earlierSource(t)
	t.Run("examples", func(t *testing.T) { compileExamples(t, source) })

	binary := filepath.Join(t.TempDir(), "tabled")
	build := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", binary, "./cmd/tabled")
	build.Dir, build.Env = source, append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build the earlier release: %v\n%s", err, output)
	}
	t.Logf("its build took %v of processor time", build.ProcessState.UserTime()+build.ProcessState.SystemTime())
	for name, where := range map[string]func(*testing.T) string{
		"directory": (*testing.T).TempDir,
		"kafka":     func(t *testing.T) string { return "kafka://" + sharedKafka(t).Brokers()[0] },
		"pulsar":    func(t *testing.T) string { return sharedPulsar(t).URL() + "?admin=" + sharedPulsar(t).AdminURL() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Run("commands", func(t *testing.T) { newUpgrade(t, binary, where(t)).commands() })
			t.Run("daemon", func(t *testing.T) { newUpgrade(t, binary, where(t)).daemon() })
		})
	}
}

// earlierSource unpacks the earlier release from the checkout's history.
func earlierSource(t *testing.T) string {
	t.Helper()
	dir, archive := t.TempDir(), filepath.Join(t.TempDir(), "source.tar")
	if output, err := exec.CommandContext(t.Context(), "git", "-C", "..", "archive", "-o", archive, earlierRelease).CombinedOutput(); err != nil {
		need(t, fmt.Errorf("git archive %.7s: %w: %s; test in a clone with its whole history", earlierRelease, err, output))
	}
	if output, err := exec.CommandContext(t.Context(), "tar", "-xf", archive, "-C", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return dir
}

func compileExamples(t *testing.T, source string) {
	// A file that is named from today's module imports today's packages. To list
	// its export data is to compile it, without the cost of linking.
	compile := func(file string) ([]byte, error) {
		cmd := exec.CommandContext(t.Context(), "go", "list", "-export", file)
		cmd.Dir = ".."
		return cmd.CombinedOutput()
	}
	examples, err := filepath.Glob(filepath.Join(source, "examples", "*", "main.go"))
	if err != nil || len(examples) == 0 {
		t.Fatalf("the earlier release has no examples: %v", err)
	}
	for _, example := range examples {
		if output, err := compile(example); err != nil {
			t.Errorf("%s: %v\n%s", example, err, output)
		}
	}
	broken := writeDaemonFile(t, filepath.Join(source, "examples", "broken", "main.go"),
		"package main\nimport \"github.com/tabled/tabled/table\"\nfunc main() { _ = table.TTL; table.Missing() }\n")
	if output, err := compile(broken); err == nil || !strings.Contains(string(output), "table.Missing") || strings.Contains(string(output), "table.TTL") {
		t.Errorf("this proves nothing: a program with a new name and a missing one gives %v\n%s", err, output)
	}
}

// upgrade is a table that the earlier release has made and filled.
type upgrade struct {
	t                   *testing.T
	old, today          cli
	where, views, table string
	rows                string // as scan must print them
	written             string // the position of the last write
}

func newUpgrade(t *testing.T, binary, where string) upgrade {
	u := upgrade{t: t, where: where, views: t.TempDir(), table: topicName(t), today: cliAt(t, where)}
	if strings.Contains(where, "://") {
		u.today = u.today.withState(u.views)
	}
	u.old = u.today
	u.old.binary = binary

	var first, second string
	for n := range 300 {
		row := func(value string) string { return fmt.Sprintf(`{"key":"k%03d","value":%s}`+"\n", n, value) }
		latest := row(fmt.Sprintf(`"{\"city\":\"c%d\"}"`, n%7))
		switch n % 4 {
		case 0, 3:
			first, u.rows = first+latest, u.rows+latest
		case 1:
			first, second, u.rows = first+row(`"{}"`), second+latest, u.rows+latest
		case 2:
			first, second = first+latest, second+row("null")
		}
	}
	u.old.run(0, "create", u.table, "--partitions", "3")
	u.old.withInput(first).write("import", u.table, "-")
	u.old.prints("300\n", "count", u.table) // so the view has both loaded and followed
	u.written = u.old.withInput(second).write("import", u.table, "-")
	u.old.prints(u.rows, "scan", u.table)
	return u
}

func (u upgrade) commands() {
	t := u.t
	state := []string{"--state-table", topicName(t), "--local-state", t.TempDir()}
	u.old.run(0, "create", state[1])
	reads := [][]string{
		{"scan", u.table},
		{"get", u.table, "k001", "--json", "--at-least", u.written},
		{"lookup", u.table, "city", "c3", "--index", "city"},
		{"scan", u.table, "--subset", "1"},
	}
	for _, scope := range []string{"cluster", "local"} {
		u.old.prints("0\n", slices.Concat([]string{"state", "set", "cdc", `{"cursor":"17"}`, "--scope", scope}, state)...)
		reads = append(reads, slices.Concat([]string{"state", "get", "cdc", "--scope", scope}, state))
	}
	var answers []string
	for _, args := range reads {
		answer, _ := u.old.run(0, args...)
		if answer == "" {
			t.Fatalf("the earlier release printed nothing for %q", args)
		}
		answers = append(answers, answer)
	}
	var before struct{ Position string }
	u.old.decode(&before, "status", u.table, "--json")

	// With no broker to load from, these rows can only be the stored ones.
	if scheme, _, onBroker := strings.Cut(u.where, "://"); onBroker {
		nobody, err := broker.FreeAddress()
		if err != nil {
			t.Fatal(err)
		}
		views := t.TempDir()
		if err := os.CopyFS(views, os.DirFS(u.views)); err != nil {
			t.Fatal(err)
		}
		cliAt(t, scheme+"://"+nobody).withState(views).prints(u.rows, "scan", u.table, "--start-offline")
	}
	for _, shape := range [][]string{nil, {"--index", "city"}, {"--subset", "1"}} {
		status, _ := u.today.run(0, append([]string{"status", u.table, "--json"}, shape...)...)
		u.wasKept(fmt.Sprint("the view with the flags ", shape), status)
	}
	for i, args := range reads {
		u.today.prints(answers[i], args...)
	}

	// The delete must land where the earlier release put the key.
	u.today.write("patch", u.table, `{"k000":null,"new":"1"}`)
	if got, want := u.changesSince(before.Position), []string{"k000", "new"}; !slices.Equal(got, want) {
		t.Errorf("a watch from the earlier release's position told of %q, want %q", got, want)
	}
	_, kept, _ := strings.Cut(u.rows, "\n")
	u.today.prints(kept+`{"key":"new","value":"1"}`+"\n", "scan", u.table)
	u.today.run(0, "verify", u.table)
	u.today.prints("1\n", slices.Concat([]string{"state", "patch", "cdc", `{"cursor":"18"}`, "--if-version", "0"}, state)...)
}

// changesSince returns, in order, the keys that a resumed watch tells of before it has caught up.
func (u upgrade) changesSince(position string) (keys []string) {
	watch := u.today.command("watch", u.table, "--from", position)
	watch.Stderr = u.t.Output()
	stdout, err := watch.StdoutPipe()
	if err == nil {
		err = watch.Start()
	}
	if err != nil {
		u.t.Fatal(err)
	}
	defer func() {
		_ = watch.Process.Signal(os.Interrupt) // Wait tells of one that has ended
		if err := watch.Wait(); err != nil {
			u.t.Errorf("watch: %v", err)
		}
	}()
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		var line struct {
			Key      string
			CaughtUp bool `json:"caught_up"`
		}
		if err := json.Unmarshal(lines.Bytes(), &line); err != nil {
			u.t.Fatalf("watch printed %q: %v", lines.Text(), err)
		}
		if line.CaughtUp {
			break
		}
		keys = append(keys, line.Key)
	}
	slices.Sort(keys)
	return keys
}

// wasKept wants the status of a ready view that has read no record again.
func (u upgrade) wasKept(what, status string) {
	u.t.Helper()
	var s table.Status
	if err := json.Unmarshal([]byte(status), &s); err != nil || s.Rows == 0 || s.Records != 0 || s.Rebuilds != 0 {
		u.t.Errorf("%s was not opened as it was stored: %v\n%s", what, err, status)
	}
}

// daemon has both releases serve from one config file, in turn.
func (u upgrade) daemon() {
	t, dir := u.t, u.t.TempDir()
	const token = "a-token-that-may-write"
	config := writeDaemonFile(t, filepath.Join(dir, "tabled.toml"), fmt.Sprintf(`version = 1
log = %q
state = %q
listen = "127.0.0.1:0"
write-token-file = %q

[tables.%[4]s]
max-staleness = "5m"
cache-bytes = "16MiB"
memory-budget = "64MiB"
partition-refresh = "10s"

[tables.%[4]s.indexes]
city = "city"
`, u.where, filepath.Join(dir, "views"), writeDaemonFile(t, filepath.Join(dir, "tokens"), token+"\n"), u.table))

	path := "/v1/tables/" + u.table
	serve := func(binary string) (status, found string) {
		d := launchBinary(t, binary, nil, "serve", "--config", config)
		caller := callerOf(t, d.url, nil)
		caller.want(http.StatusUnauthorized, http.MethodGet, path+"/count", "")
		caller = caller.as(token)
		caller.await(path, `"state":"ready"`)
		cli{t: t, binary: binary, flags: []string{"--log", d.url, "--token", token}}.prints(u.rows, "scan", u.table)
		found = caller.want(http.StatusOK, http.MethodGet, path+"/indexes/city/export?term=c3&at_least="+u.written, "")
		status = caller.want(http.StatusOK, http.MethodGet, path, "")
		if err := d.stop(); err != nil {
			t.Fatal(err)
		}
		return status, found
	}
	_, want := serve(u.old.binary)
	status, got := serve(tabledBinary(t))
	if got != want || want == "" {
		t.Errorf("the index gave\n%s\nand in the earlier release\n%s", got, want)
	}
	u.wasKept("the daemon's view", status)
}
