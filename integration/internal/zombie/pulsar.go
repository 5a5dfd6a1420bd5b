package zombie

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/integration/internal/jvm"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar"
	"github.com/tabled/tabled/table"
)

//go:embed TableViewZombie.java
var tableViewSource string

// OnPulsar has a TableView and a view lag, while they stay connected, until a
// new topic is compacted.
func OnPulsar(ctx context.Context, p *broker.Pulsar, topic string) (o Outcome, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	cfg := pulsar.Config{URL: p.URL(), AdminURL: p.AdminURL(), Topic: topic}
	if err := pulsar.Create(ctx, cfg, log.CreateOptions{}); err != nil {
		return o, err
	}
	lg, err := pulsar.Open(ctx, cfg)
	if err != nil {
		return o, err
	}
	defer lg.Close()
	if err := patch(ctx, lg, []string{"a", "b"}); err != nil {
		return o, err
	}

	peer, err := startTableView(ctx, p, topic)
	if err != nil {
		return o, err
	}
	defer peer.stop()
	resumed := make(chan struct{})
	view, err := table.Open(ctx, lagging{lg, resumed}, table.String(), table.Options{})
	if err != nil {
		return o, err
	}
	defer view.Close()

	fallBehind := func() error {
		if err := writeBacklog(ctx, lg); err != nil {
			return err
		}
		if err := errors.Join(patch(ctx, lg, nil, "b"), patch(ctx, lg, []string{"c"})); err != nil {
			return err
		}
		defer close(resumed)
		return lg.Compact(ctx)
	}
	if o.Told, err = deletesUntilC(ctx, view, fallBehind); err != nil {
		return o, err
	}
	if o.Ours, err = keysIn(ctx, view); err != nil {
		return o, err
	}
	if o.Peer, err = peer.resume(); err != nil {
		return o, err
	}
	o.Log, err = keysOf(ctx, lg, table.Options{})
	return o, err
}

// writeBacklog writes more than the thousand messages that the Java client queues.
func writeBacklog(ctx context.Context, lg log.Log) error {
	for batch := range 20 {
		var keys []string
		for i := range 250 {
			keys = append(keys, fmt.Sprint("other-", batch, "-", i))
		}
		if err := patch(ctx, lg, keys); err != nil {
			return err
		}
	}
	return nil
}

// deletesUntilC calls begin once its watch is under way.
func deletesUntilC(ctx context.Context, view *table.View[string], begin func() error) (deleted []string, err error) {
	seen := false
	for change, err := range view.Watch(ctx, table.WatchOptions{}) {
		if err == nil && change.Kind == table.CaughtUp {
			err = begin()
		}
		if err != nil {
			return nil, err
		}
		if change.Kind == table.Delete {
			deleted = append(deleted, change.Key)
		}
		if seen = seen || change.Key == "c"; seen && !change.More {
			break
		}
	}
	return deleted, nil
}

// lagging is a log whose readers stop at the backlog, until resumed.
type lagging struct {
	log.Log
	resumed <-chan struct{}
}

func (l lagging) Read(ctx context.Context, from log.Position, partitions []int, fn func(*log.Batch) error) error {
	return l.Log.Read(ctx, from, partitions, func(b *log.Batch) error {
		if len(b.Records) > 0 && string(b.Records[0].Key) >= story.To {
			select {
			case <-l.resumed:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return fn(b)
	})
}

// tableView is the running Java peer.
type tableView struct {
	input  io.Writer
	output *bufio.Scanner
	stop   func()
}

func startTableView(ctx context.Context, p *broker.Pulsar, topic string) (*tableView, error) {
	classPath, err := p.ClassPath().Compile(ctx, "TableViewZombie", tableViewSource)
	if err != nil {
		return nil, err
	}
	// The TableView stays empty under a short name.
	cmd := classPath.Command(ctx, slices.Concat(broker.PulsarOpens(), jvm.Quick), "TableViewZombie", p.URL(), "persistent://public/default/"+topic)
	input, inputErr := cmd.StdinPipe()
	output, outputErr := cmd.StdoutPipe()
	if err := errors.Join(inputErr, outputErr); err != nil {
		return nil, err
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	v := &tableView{input, bufio.NewScanner(output), func() { _, _ = cmd.Process.Kill(), cmd.Wait() }}
	if _, err := v.await("ready:"); err != nil {
		v.stop()
		return nil, err
	}
	return v, nil
}

// resume lets the view catch up, and returns its keys.
func (v *tableView) resume() ([]string, error) {
	if _, err := io.WriteString(v.input, "\n"); err != nil {
		return nil, err
	}
	keys, err := v.await("keys:")
	return strings.Fields(keys), err
}

// await returns the rest of the next line that has a prefix.
func (v *tableView) await(prefix string) (string, error) {
	var printed []string
	for v.output.Scan() {
		if rest, ok := strings.CutPrefix(v.output.Text(), prefix); ok {
			return rest, nil
		}
		printed = append(printed, v.output.Text())
	}
	return "", fmt.Errorf("the TableView ended early:\n%s", strings.Join(printed, "\n"))
}
