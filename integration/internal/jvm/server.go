package jvm

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"slices"
	"time"
)

//go:embed Tether.java
var tetherSource string

// Quick holds JVM flags that trade peak speed for a fast start in little memory.
var Quick = []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"}

// Server is a Java process that runs until it is killed or this process ends.
type Server struct {
	class   string
	logFile string
	kill    context.CancelFunc
	exited  chan struct{}
}

// Serve starts a class as [ClassPath.Command] would, and appends its output to
// logFile. The context bounds the start alone.
func (c ClassPath) Serve(ctx context.Context, logFile string, flags []string, class string, args ...string) (*Server, error) {
	tether, err := ClassPath{}.Compile(ctx, "Tether", tetherSource)
	if err != nil {
		return nil, err
	}
	output, err := os.OpenFile(logFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer output.Close()

	life, kill := context.WithCancel(context.WithoutCancel(ctx))
	cmd := slices.Concat(tether, c).Command(life, flags, "Tether", append([]string{class}, args...)...)
	cmd.Stdout, cmd.Stderr = output, output
	// The command keeps the pipe open until Wait returns.
	if _, err = cmd.StdinPipe(); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		kill()
		return nil, fmt.Errorf("start %s: %w", class, err)
	}
	s := &Server{class: class, logFile: logFile, kill: kill, exited: make(chan struct{})}
	go func() {
		defer close(s.exited)
		_ = cmd.Wait() // a server has no good exit, and its log tells more
	}()
	return s, nil
}

// Await calls ready until it returns nil. If the server exits or the context
// ends first, the error holds the end of the server's log.
func (s *Server) Await(ctx context.Context, ready func(context.Context) error) error {
	for {
		attempt, cancel := context.WithTimeout(ctx, 2*time.Second)
		err := ready(attempt)
		cancel()
		if err == nil {
			return nil
		}
		select {
		case <-s.exited:
			return fmt.Errorf("%s exited; its log ends:\n%s", s.class, s.LogTail())
		case <-ctx.Done():
			return fmt.Errorf("%s is not ready: %w: %w; its log ends:\n%s", s.class, ctx.Err(), err, s.LogTail())
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// Kill ends the process without warning, and waits until it is gone. It may be
// called more than once.
func (s *Server) Kill() {
	s.kill()
	<-s.exited
}

// LogTail returns the end of the server's output.
func (s *Server) LogTail() string {
	text, err := os.ReadFile(s.logFile)
	if err != nil {
		return err.Error()
	}
	return string(text[max(0, len(text)-4000):])
}
