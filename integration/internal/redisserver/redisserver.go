// Package redisserver runs a real redis-server on loopback.
package redisserver

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os/exec"
	"strings"
)

// Server is a running redis-server.
type Server struct {
	Address string
	PID     int
	// Stop kills it, and waits for its end.
	Stop func()
}

// Start returns once a server with its files in dir takes connections. Flags override the
// defaults, which save nothing.
func Start(ctx context.Context, dir string, flags ...string) (*Server, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	address := free.Addr().String()
	_, port, _ := net.SplitHostPort(address)
	if err := free.Close(); err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, "redis-server", append([]string{"--bind", "127.0.0.1", "--port", port, "--dir", dir, "--save", ""}, flags...)...)
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("%w; install redis-server", err)
	}
	var said strings.Builder
	for lines := bufio.NewScanner(output); lines.Scan(); said.WriteString(lines.Text() + "\n") {
		if strings.Contains(lines.Text(), "Ready to accept connections") {
			ended := make(chan struct{})
			go func() {
				defer close(ended)
				_, _ = io.Copy(io.Discard, output)
				_ = cmd.Wait() // it is killed
			}()
			return &Server{address, cmd.Process.Pid, func() { _ = cmd.Process.Kill(); <-ended }}, nil
		}
	}
	return nil, fmt.Errorf("redis-server did not start: %w\n%s", cmd.Wait(), &said)
}
