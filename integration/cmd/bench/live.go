package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"

	"github.com/tabled/tabled/log/kafka"
	"github.com/tabled/tabled/table"
)

// liveChild is a process that takes lines of tab-separated words, and answers
// with lines of JSON.
type liveChild struct {
	cmd      *exec.Cmd
	requests io.WriteCloser
	answers  *json.Decoder
}

func startLiveChild(cmd *exec.Cmd) (*liveChild, error) {
	cmd.Stderr = os.Stderr
	requests, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	answers, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &liveChild{cmd, requests, json.NewDecoder(bufio.NewReader(answers))}, cmd.Start()
}

// askChild makes a request, unless there are no words, and reads one answer.
func askChild[T any](c *liveChild, words ...string) (answer T, err error) {
	if len(words) > 0 {
		_, err = fmt.Fprintln(c.requests, strings.Join(words, "\t"))
	}
	if err == nil {
		err = c.answers.Decode(&answer)
	}
	if err != nil {
		return answer, fmt.Errorf("the contender gave no answer: %w", err)
	}
	return answer, nil
}

func (c *liveChild) stop() {
	_ = c.cmd.Process.Kill() // its state is thrown away
	_ = c.cmd.Wait()
}

// withLiveView calls fn with a ready view. The arguments are BROKERS TOPIC DIR.
func withLiveView(ctx context.Context, args []string, fn func(*table.View[[]byte]) error) error {
	lg, err := kafka.Open(ctx, kafka.Config{Brokers: strings.Split(args[0], ","), Topic: args[1]})
	if err != nil {
		return err
	}
	defer lg.Close()
	view, err := table.Open(ctx, lg, table.Bytes(), table.Options{Dir: args[2]})
	if err != nil {
		return err
	}
	defer view.Close()
	return fn(view)
}
