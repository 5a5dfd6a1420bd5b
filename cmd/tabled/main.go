// Command tabled reads and writes tables that are folded from a compacted log,
// in a directory, on Kafka or on Pulsar. Run "tabled help" for the commands.
//
// Data goes to standard output, and progress and errors to standard error. The
// exit status is 0 for success, 1 for an absent key, a failed condition or a view
// that differs from its log, and 2 for any other error.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/tabled/tabled/internal/app/rowio"
	"github.com/tabled/tabled/internal/app/terminal"

	"github.com/tabled/tabled/internal/logio/dirlock"
	"github.com/tabled/tabled/table"
)

const (
	exitOK    = 0
	exitNo    = 1 // an absent key, a failed condition, or a view that differs
	exitError = 2
)

var (
	errAbsent      = errors.New("no such key")
	errInterrupted = rowio.ErrInterrupted
)

func main() {
	// The default for each of these is to die on the spot, and leave temporary
	// state behind.
	signal.Ignore(syscall.SIGPIPE)
	stopping := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		stopping = append(stopping, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), stopping...)
	context.AfterFunc(ctx, stop) // a second signal does kill

	os.Exit(run(ctx, &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}, os.Args[1:]))
}

// run runs one command line, and returns its exit status.
func run(ctx context.Context, a *app, args []string) int {
	root := a.rootCommand()
	root.SetArgs(args)
	err := root.ExecuteContext(dirlock.WithReport(ctx, a.warnOf))
	switch {
	case errors.Is(err, errOutputClosed):
		err = nil
	case ctx.Err() != nil && (errors.Is(ctx.Err(), err) || errors.Is(context.Cause(ctx), err)):
		// Only a bare cancellation: one that is wrapped may say what was written.
		err = errInterrupted
	}
	if errors.Is(err, table.ErrPartial) && a.AllowPartial && a.tables.Connection != nil && a.tables.ThroughDaemon() {
		err = fmt.Errorf("%w\na daemon has the view, so give the flag to `tabled serve`", err)
	}
	if closeErr := a.tables.Close(); err == nil {
		err = closeErr
	}
	if err == nil {
		return exitOK
	}
	_, _ = fmt.Fprintln(a.stderr, "tabled:", terminal.Printable(withoutCredentials(err.Error())))
	if errors.Is(err, errAbsent) || errors.Is(err, errDiffers) || errors.Is(err, table.ErrConflict) {
		return exitNo
	}
	return exitError
}
