package main

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/cobra"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"tabled": main}) }

func TestScripts(t *testing.T) { runScripts(t, false) }

// runScripts runs every script, with or without a daemon that owns the default
// directory. The condition [daemon] tells them which.
func runScripts(t *testing.T, withDaemon bool) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Condition: func(name string) (bool, error) {
			if name != "daemon" {
				return false, fmt.Errorf("unknown condition %q", name)
			}
			return withDaemon, nil
		},
		Setup: func(env *testscript.Env) error {
			// The race detector otherwise sleeps for a second at each exit.
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			if withDaemon {
				url, stop, err := launchDaemon(env.WorkDir)
				if err != nil {
					return err
				}
				env.Setenv("DAEMON", url)
				env.Defer(stop)
			}
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				return err
			}
			env.Setenv("CLOSED_PORT", listener.Addr().String())
			return listener.Close()
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "keep": keep, "await": await, "rows": rows, "damage": damage,
		},
	})
}

// exits STATUS ARG... runs tabled, and checks its exit status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	var exit *exec.ExitError
	if err := ts.Exec("tabled", args[1:]...); !errors.As(err, &exit) || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

// keep NAME puts the last standard output into a variable.
func keep(ts *testscript.TestScript, _ bool, args []string) {
	ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
}

// await FILE PATTERN waits for a command in the background to write to a file.
func await(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile(args[1])
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if data, err := os.ReadFile(ts.MkAbs(args[0])); err == nil && pattern.Match(data) {
			return
		}
	}
	ts.Fatalf("%s never matched %s", args[0], args[1])
}

// rows FILE COUNT SIZE appends COUNT rows, with values of SIZE bytes, to a file.
func rows(ts *testscript.TestScript, _ bool, args []string) {
	count, err := strconv.Atoi(args[1])
	ts.Check(err)
	size, err := strconv.Atoi(args[2])
	ts.Check(err)
	data, _ := os.ReadFile(ts.MkAbs(args[0]))
	for i := range count {
		data = fmt.Appendf(data, "{\"key\":\"k%06d\",\"value\":\"%s\"}\n", i, strings.Repeat("v", size))
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), data, 0o600))
}

// damage DIR TEXT flips a bit where TEXT first stands in each of a view's tables.
func damage(ts *testscript.TestScript, _ bool, args []string) {
	files, err := filepath.Glob(filepath.Join(ts.MkAbs(args[0]), "*", "*.sst"))
	ts.Check(err)
	found := false
	for _, file := range files {
		data := []byte(ts.ReadFile(file))
		if at := bytes.Index(data, []byte(args[1])); at >= 0 {
			data[at], found = data[at]^1, true
			ts.Check(os.WriteFile(file, data, 0o600))
		}
	}
	if !found {
		ts.Fatalf("no table of %s has %q", args[0], args[1])
	}
}

func TestEveryCommandHasAnExample(t *testing.T) {
	var check func(*cobra.Command)
	check = func(cmd *cobra.Command) {
		if cmd.Runnable() && !strings.Contains(cmd.Example, cmd.Name()) {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		for _, sub := range cmd.Commands() {
			check(sub)
		}
	}
	check(new(app).rootCommand())
}
