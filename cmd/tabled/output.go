package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/tabled/tabled/internal/app/terminal"
)

// errOutputClosed ends a command quietly when its reader has had enough, as
// head has.
var errOutputClosed = errors.New("standard output is closed")

// output is standard output, with its errors named.
type output struct{ app *app }

func (a *app) output() io.Writer { return output{a} }

func (o output) Write(p []byte) (int, error) {
	o.app.irrevocable = true
	o.app.tables.Printing()
	n, err := o.app.stdout.Write(p)
	switch {
	case errors.Is(err, syscall.EPIPE):
		return n, errOutputClosed
	case err != nil:
		return n, fmt.Errorf("the output is incomplete: %w", err)
	}
	return n, nil
}

func (a *app) bufferedOutput() *bufio.Writer { return bufio.NewWriterSize(a.output(), 64<<10) }

func (a *app) printLine(line string) error {
	_, err := io.WriteString(a.output(), line+"\n")
	return err
}

func (a *app) printJSON(value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return a.printLine(terminal.JSON(encoded))
}

// regularSize returns the size of a regular file, or false for a pipe or a terminal.
func regularSize(file *os.File) (int64, bool) {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return 0, false
	}
	return info.Size(), true
}
