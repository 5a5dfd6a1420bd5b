package main

import (
	"bytes"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tabled/tabled/internal/app/daemon/daemonfile"
	"github.com/tabled/tabled/internal/logio/dirlock"
	"github.com/tabled/tabled/internal/testkit/effort"
	"github.com/tabled/tabled/log"
)

func TestScriptsThroughDaemon(t *testing.T) {
	t.Parallel()
	effort.Slow(t)
	runScripts(t, true)
}

func tabledIn(dir string, args ...string) *exec.Cmd {
	cmd := exec.Command("tabled", args...)
	cmd.Dir, cmd.Env = dir, []string{"GORACE=atexit_sleep_ms=0 halt_on_error=1"}
	return cmd
}

// launchDaemon serves the default directory under dir.
func launchDaemon(dir string, flags ...string) (url string, stop func(), err error) {
	var said bytes.Buffer
	cmd := tabledIn(dir, append([]string{"serve", "--listen", "127.0.0.1:0"}, flags...)...)
	cmd.Stderr = &said
	if err := cmd.Start(); err != nil {
		return "", nil, err
	}
	stop = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if daemon, err := daemonfile.Read(filepath.Join(dir, "tabled-data")); err == nil {
			return daemon.URL, stop, nil
		}
	}
	stop()
	return "", nil, fmt.Errorf("the daemon did not start: %s", &said)
}

var (
	timePattern = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z`)
	wordPattern = regexp.MustCompile(`[\w-]{16,}`)
)

// transcript runs a command, and returns all that it gave but for times and the
// identity of the log.
func transcript(t *testing.T, dir string, args ...string) string {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := tabledIn(dir, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	text := fmt.Sprintf("exit %d\nstdout: %s\nstderr: %s", cmd.ProcessState.ExitCode(), &stdout, &stderr)
	return wordPattern.ReplaceAllStringFunc(timePattern.ReplaceAllString(text, "TIME"), func(word string) string {
		if position, err := log.ParsePosition(word); err == nil {
			return fmt.Sprint("POSITION ", position.Offset(0))
		}
		return word
	})
}

func TestDaemonGivesTheSameOutput(t *testing.T) {
	effort.Slow(t)
	t.Parallel()
	alone, served, elsewhere := t.TempDir(), t.TempDir(), t.TempDir()
	url, stop, err := launchDaemon(served)
	if err != nil {
		t.Fatal(err)
	}
	defer stop()
	commands := [][]string{
		{"tables"}, {"get", "t", "a"}, {"compact", "t"}, {"watch", "t"}, {"count", ".."},
		{"create", "t"}, {"create", "t"}, {"scan", "t"}, {"import", "empty", os.DevNull}, {"tables"},
		{"put", "t", "a", "1", "--if-version", "absent"}, {"put", "t", "a", "2", "--if-version", "absent"},
		{"delete", "t", "a", "--if-version", "0:7"}, {"patch", "t", `{"a":null,"b":"","c":"<&>"}`}, {"get", "t", "a"},
		{"put", "t", strings.Repeat("k", log.MaxKeyBytes+1), "1"},
		{"put", "t", strings.Repeat("k", log.MaxKeyBytes), "1"}, {"get", "t", strings.Repeat("k", log.MaxKeyBytes)},
		{"state", "list"}, {"state", "get", "c", "--scope", "../tables"},
		{"state", "replace", "c", "{}", "--if-version", "3"}, {"state", "clear", "c", "--if-version", "-1"}, {"state", "remove", "c"},
	}
	for _, odd := range []string{".", "..", "/", "a//b/", "%2F?#&+ ;", "\x1b[2J\u009b\n", "\xff\xfe"} {
		commands = append(commands,
			[]string{"put", "t", odd, odd}, []string{"get", "t", odd, "--json"}, []string{"scan", "t", "--prefix", odd},
			[]string{"state", "patch", odd, `{"a":"1"}`}, []string{"state", "get", odd})
	}
	commands = append(commands, [][]string{
		{"put", "t", "", ""}, {"get", "t", ""}, {"state", "list"}, {"doctor", "t"}, {"compact", "t"}, {"export", "t"}, {"count", "t"},
	}...)
	for _, args := range commands {
		want := transcript(t, alone, args...)
		if got := transcript(t, elsewhere, append([]string{"--log", url}, args...)...); got != want {
			t.Errorf("tabled %.80q through a daemon:\n%.500s\nand alone:\n%.500s", args, got, want)
		}
	}
}

func TestDaemonOverTLS(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"tables":[{"name":%q}]}`, r.Header.Get("Authorization"))
	}))
	defer server.Close()
	dir, certificate := t.TempDir(), server.Certificate().Raw
	expect := func(want string, args ...string) {
		t.Helper()
		if got := transcript(t, dir, append(args, "tables")...); !strings.Contains(got, want) {
			t.Errorf("tabled %q gave %s\nwant %q in it", args, got, want)
		}
	}
	if err := os.WriteFile(filepath.Join(dir, "ca.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600); err != nil {
		t.Fatal(err)
	}
	expect("stdout: Bearer given", "--log", server.URL, "--tls-ca", "ca.pem", "--token", "given")
	expect("check --tls-ca", "--log", server.URL)
	expect("write https://", "--log", strings.Replace(server.URL, "https", "http", 1))

	// The directory's note pins one certificate.
	owned := filepath.Join(dir, "tabled-data")
	lock, err := dirlock.Acquire(owned)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = lock.Release() }()
	for want, pinned := range map[string][]byte{"stdout: Bearer noted": certificate, "not that of the directory's daemon": []byte("another")} {
		if err := daemonfile.Write(owned, daemonfile.Daemon{URL: server.URL, Token: "noted", Certificate: pinned}); err != nil {
			t.Fatal(err)
		}
		expect(want)
	}
}
