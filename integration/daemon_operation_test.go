package integration

import (
	"bufio"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tabled/tabled/integration/internal/certs"
	"github.com/tabled/tabled/internal/app/daemon/daemonfile"
)

func writeDaemonFile(t *testing.T, path, text string) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o750), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestDaemonOwnsItsDirectoryAndStopsCleanly(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	args := []string{"serve", "--listen", "127.0.0.1:0", "--log", dir, "--log-format", "json"}
	d := launchDaemon(t, nil, args...)
	c, local := callerOf(t, d.url, nil), cli{t: t, flags: []string{"--log", dir}}
	local.fails([]string{"directory in use"}, "serve", "--listen", "127.0.0.1:0")
	local.prints("", "tables")
	local.write("put", "users", "42", "alice")
	c.await("/v1/tables/users/keys/42", "alice")
	c.serves("users")

	watch, err := c.open(t.Context(), http.MethodGet, "/v1/tables/users/watch", "")
	if err != nil {
		t.Fatal(err)
	}
	defer watch.Body.Close()
	if _, err := bufio.NewReader(watch.Body).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	if err := d.stop(); err != nil {
		t.Fatalf("SIGTERM with a watch open: %v", err)
	}
	if _, err := daemonfile.Read(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the note after the exit: %v", err)
	}
	for line := range strings.Lines(d.log()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("a line of the log is not JSON: %s", line)
		}
	}

	// The view was flushed, so the next daemon has nothing to read.
	c = callerOf(t, launchDaemon(t, nil, append(args, "users")...).url, nil)
	c.await("/readyz", "")
	if rows, read := c.metric(`tabled_table_rows{table="users"}`), c.metric(`tabled_table_records_read_total{table="users"}`); rows != 2 || read != 0 {
		t.Errorf("after a restart, %v rows from %v records", rows, read)
	}
}

func TestDaemonMetrics(t *testing.T) {
	t.Parallel()
	c := callerOf(t, startDaemon(t, "--index", "city", "users"), nil)
	c.await("/readyz", "")
	if err := c.readOwnWrite("users", "private-key", "1"); err != nil {
		t.Fatal(err)
	}
	c.want(http.StatusOK, http.MethodPost, "/v1/tables/users/compact", "")
	c.want(http.StatusNotFound, http.MethodGet, "/v1/tables/private-table/keys/k", "")
	for series, want := range map[string]float64{
		`state{state="ready",table="users"}`:              1,
		`state{state="failed",table="users"}`:             0,
		`rows{table="users"}`:                             1,
		`lag_records{partition="0",table="users"}`:        0,
		`load_progress_ratio{table="users"}`:              1,
		`rebuilds_total{table="users"}`:                   0,
		`compactions_total{outcome="done",table="users"}`: 1,
	} {
		if got := c.metric("tabled_table_" + series); got != want {
			t.Errorf("%s = %v, want %v", series, got, want)
		}
	}
	page := c.want(http.StatusOK, http.MethodGet, "/metrics", "")
	if strings.Contains(page, "private") || !regexp.MustCompile(`duration_seconds_count\{code="20.",method="put",route="/v1/tables/\{\w+\}/keys/.*\} 1\n`).MatchString(page) {
		t.Errorf("requests are not counted by route alone:\n%s", page)
	}
	manual, err := os.ReadFile("../docs/operations.md")
	if err != nil {
		t.Fatal(err)
	}
	names := regexp.MustCompile(`tabled_(?:table|http)_[a-z_]+`)
	for _, name := range names.FindAllString(string(manual), -1) {
		if !strings.Contains(page, "# TYPE "+name+" ") {
			t.Errorf("the manual has %s, and the daemon does not", name)
		}
	}
	for _, match := range regexp.MustCompile(`# TYPE (tabled_\w+)`).FindAllStringSubmatch(page, -1) {
		if !strings.Contains(string(manual), match[1]) {
			t.Errorf("the manual lacks %s", match[1])
		}
	}
}

func TestDaemonServesBesideABrokenTableAndRetriesIt(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	obstacle := writeDaemonFile(t, filepath.Join(dir, "views", "broken"), "a file, where the view's directory belongs")
	c := callerOf(t, startDaemon(t, "--log", dir, "broken", "sound"), nil)
	c.await("/metrics", `tabled_table_state{state="failed",table="broken"} 1`)
	c.await("/metrics", `tabled_table_state{state="ready",table="sound"} 1`)
	c.serves("sound")
	c.want(http.StatusServiceUnavailable, http.MethodGet, "/readyz", "")
	c.want(http.StatusOK, http.MethodGet, "/healthz", "")
	if err := os.Remove(obstacle); err != nil {
		t.Fatal(err)
	}
	// A scrape opens no table, so this retry is the daemon's own.
	c.await("/metrics", `tabled_table_state{state="ready",table="broken"} 1`)
	c.await("/readyz", "")
}

func TestDaemonGivesEachTableItsLog(t *testing.T) {
	t.Parallel()
	brokers, topic, dir := sharedKafka(t).Brokers(), topicName(t), t.TempDir()
	config := writeDaemonFile(t, filepath.Join(dir, "tabled.toml"), fmt.Sprintf(`
[tables.here]
[tables.one]
log = %[1]q
[tables.two]
log = %[1]q
dir = %[2]q
[tables.%[3]s]
log = "kafka://%[4]s"
`, filepath.Join(dir, "other"), filepath.Join(dir, "view"), topic, brokers[0]))
	c := callerOf(t, startDaemon(t, "--config", config), nil)
	c.await("/metrics", fmt.Sprintf(`tabled_table_state{state="failed",table=%q} 1`, topic))
	c.want(http.StatusServiceUnavailable, http.MethodGet, "/readyz", "")
	kafkaCLI(t, brokers...).run(0, "create", topic)
	c.await("/readyz", "")
	for _, name := range []string{"here", "one", "two", topic} {
		c.serves(name)
	}
	kafkaCLI(t, brokers...).prints("value of "+topic+"\n", "get", topic, "k")
	for _, path := range []string{"other/logs/one", "other/logs/two", "other/views/one", "view"} {
		if _, err := os.Stat(filepath.Join(dir, path)); err != nil {
			t.Error(err)
		}
	}
}

func TestDaemonAccessFlags(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	authority, err := certs.New(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	pair, err := authority.Issue("daemon", "127.0.0.1")
	if err != nil {
		t.Fatal(err)
	}
	tokens := writeDaemonFile(t, filepath.Join(t.TempDir(), "tokens"), "secret-old\nsecret-new\n")
	d := launchDaemon(t, []string{"TABLED_READ_TOKEN=secret-reader"}, "serve", "users", "--listen", "127.0.0.1:0", "--log", dir,
		"--write-token-file", tokens, "--https-cert", pair.CertFile, "--https-key", pair.KeyFile, "--log-level", "debug")
	if !strings.HasPrefix(d.url, "https://") {
		t.Fatalf("the daemon is at %s", d.url)
	}
	c := callerOf(t, d.url, &tls.Config{RootCAs: authority.Pool()})
	c.await("/readyz", "")
	c.as("secret-old").serves("users")
	c.as("secret-new").serves("users")
	c.want(http.StatusUnauthorized, http.MethodGet, "/v1/tables/users/keys/k", "")
	c.as("secret-reader").want(http.StatusOK, http.MethodGet, "/v1/tables/users/keys/k", "")
	c.as("secret-reader").want(http.StatusForbidden, http.MethodPut, "/v1/tables/users/keys/k", "2")
	cli{t: t, flags: []string{"--log", dir}}.write("put", "users", "k", "by the directory's owner")
	note, err := daemonfile.Read(dir)
	if err := errors.Join(err, d.stop()); err != nil || strings.Contains(note.Token+d.log(), "secret-") {
		t.Errorf("an error, or a token in the note or the log: %v", err)
	}

	c = callerOf(t, startDaemon(t, "--log", dir, "--read-only", "users"), nil)
	c.await("/v1/tables/users/keys/k", "by the directory's owner")
	c.want(http.StatusForbidden, http.MethodPut, "/v1/tables/users/keys/k", "3")

	// Nothing is dialled before this refusal.
	kafkaCLI(t, "127.0.0.1:9092").fails([]string{"name them"}, "serve", "--listen", "127.0.0.1:0")
}
