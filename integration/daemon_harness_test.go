package integration

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tabled/tabled/integration/internal/product"
)

// daemonProcess is a running `tabled serve`.
type daemonProcess struct {
	url     string
	pid     int
	dir     string // its working directory
	logPath string
	output  *bufio.Reader // what it prints after its URL
	// stop sends SIGTERM, and returns how the process ended.
	stop func() error
}

var daemonURLPattern = regexp.MustCompile(`https?://\S+`)

// startDaemon runs `tabled serve` with flags and table names on a free loopback
// port, in a new working directory, until the test ends. It returns once the
// daemon listens, which may be before its tables are loaded.
func startDaemon(t *testing.T, flags ...string) (url string) {
	t.Helper()
	return launchDaemon(t, nil, slices.Concat([]string{"serve", "--listen", "127.0.0.1:0"}, flags)...).url
}

// launchDaemon is startDaemon with more environment, and a whole command line.
func launchDaemon(t *testing.T, env []string, args ...string) *daemonProcess {
	t.Helper()
	return launchBinary(t, tabledBinary(t), env, args...)
}

// launchBinary is launchDaemon for any build of the command.
func launchBinary(t *testing.T, binary string, env []string, args ...string) *daemonProcess {
	t.Helper()
	d := &daemonProcess{dir: t.TempDir(), logPath: filepath.Join(t.TempDir(), "stderr")}
	stderr, err := os.Create(d.logPath)
	if err != nil {
		t.Fatal(err)
	}
	defer stderr.Close()
	cmd := product.Command(context.WithoutCancel(t.Context()), binary, args...)
	cmd.Dir, cmd.Stderr, cmd.Env = d.dir, stderr, append(cmd.Env, env...)
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	d.pid = cmd.Process.Pid
	d.stop = sync.OnceValue(func() error {
		defer killLate(cmd).Stop()
		_ = cmd.Process.Signal(syscall.SIGTERM) // Wait tells of one that has ended
		return cmd.Wait()
	})
	t.Cleanup(func() {
		if err := d.stop(); err != nil {
			t.Errorf("tabled %q: %v", args, err)
		}
		if t.Failed() {
			t.Logf("the log of tabled %q:\n%s", args, d.log())
		}
	})
	defer killLate(cmd).Stop()
	d.output = bufio.NewReader(stdout)
	line, err := d.output.ReadString('\n')
	if d.url = daemonURLPattern.FindString(line); d.url == "" {
		t.Fatalf("tabled %q printed %q, and no address: %v", args, line, err)
	}
	return d
}

func killLate(cmd *exec.Cmd) *time.Timer {
	return time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() })
}

func (d *daemonProcess) log() string {
	text, err := os.ReadFile(d.logPath)
	if err != nil {
		return err.Error()
	}
	return string(text)
}
