package linear

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/rpc"
	"os"
	"os/exec"
	"sync"
	"time"
)

// childVariable makes a test binary a child process, and holds [Config.Logs].
const childVariable = "TABLED_TEST_LINEAR_LOGS"

// ServeIfChild must be called first in the TestMain of a package that starts a
// [Run]. In a child process it opens the logs that [Config.Logs] describes, makes
// the run's calls until the parent is gone, and exits.
func ServeIfChild(open func(ctx context.Context, description string) (Logs, error)) {
	description, isChild := os.LookupEnv(childVariable)
	if !isChild {
		return
	}
	server := rpc.NewServer()
	logs, err := open(context.Background(), description)
	if err == nil {
		err = server.RegisterName("child", &child{logs: logs, clients: map[int]*client{}})
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	server.ServeConn(pipes{os.Stdin, os.Stdout})
	os.Exit(0)
}

type pipes struct {
	io.Reader
	io.WriteCloser
}

type child struct {
	logs    Logs
	mu      sync.Mutex
	clients map[int]*client
}

// Do makes one call.
func (c *child) Do(op Op, result *Result) error {
	if client, err := c.client(op.Client); err != nil {
		*result = Result{Outcome: Failed, Error: "open: " + err.Error()}
	} else {
		*result = client.do(context.Background(), op)
	}
	return nil
}

// client opens a client at its first call, cold. That may be in the midst of a
// fault, and then the next call tries again.
func (c *child) client(n int) (*client, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.clients[n] != nil {
		return c.clients[n], nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	var err error
	c.clients[n], err = openClient(ctx, c.logs)
	return c.clients[n], err
}

// process is a child, and each that follows it after a kill.
type process struct {
	logs string

	mu     sync.Mutex
	cmd    *exec.Cmd
	conn   *rpc.Client
	stderr bytes.Buffer
}

// do returns an error only if the child ends or hangs by itself.
func (p *process) do(op Op) (Result, error) {
	conn, err := p.connect()
	if err != nil {
		return Result{}, err
	}
	var result Result
	select {
	case call := <-conn.Go("child.Do", op, &result, nil).Done:
		if err = call.Error; err == nil {
			return result, nil
		}
	case <-time.After(op.Timeout + hangTimeout):
		err = fmt.Errorf("%s has outlived its context by %v", op.Kind, hangTimeout)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conn != conn {
		return Result{Outcome: Unknown, Error: "killed"}, nil
	}
	p.killLocked()
	return Result{}, fmt.Errorf("a child process failed: %w\n%s", err, &p.stderr)
}

func (p *process) connect() (*rpc.Client, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conn != nil {
		return p.conn, nil
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, "-test.run=^$")
	cmd.Env, cmd.Stderr = append(os.Environ(), childVariable+"="+p.logs, "GORACE=halt_on_error=1"), &p.stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p.cmd, p.conn = cmd, rpc.NewClient(pipes{out, in})
	return p.conn, nil
}

// kill ends the child without warning. The next call starts another.
func (p *process) kill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.killLocked()
}

func (p *process) killLocked() {
	if p.conn == nil {
		return
	}
	// Each fails if the child has ended already, or tells how it ended.
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
	_ = p.conn.Close()
	p.cmd, p.conn = nil, nil
}
