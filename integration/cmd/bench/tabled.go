package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"

	"github.com/tabled/tabled/integration/internal/product"
)

// enterTabled times the whole process of "tabled count", which exits only when
// the view is on disk.
func enterTabled(ctx context.Context, b *bench, c *cluster) (measure, error) {
	binary, err := b.tabled(ctx)
	if err != nil {
		return nil, err
	}
	load := func(ctx context.Context, topic, state string) (sample, error) {
		tabled := func(args ...string) *exec.Cmd {
			return product.Command(ctx, binary, append([]string{"--log", c.where, "--state", state}, args...)...)
		}
		count, s, err := runChild(tabled("count", topic))
		if err != nil {
			return s, err
		}
		if err := checkOnDisk(tabled("status", topic, "--json")); err != nil {
			return s, err
		}
		if s.contents, err = digestExport(tabled("export", topic)); err != nil {
			return s, err
		}
		if string(count) != strconv.FormatInt(s.contents.Rows, 10) {
			return s, fmt.Errorf("count printed %q, and export gave %d rows", count, s.contents.Rows)
		}
		return s, nil
	}
	return load, nil
}

// checkOnDisk fails if the next process had records left to read, as export
// would quietly do the work that the timed one left undone.
func checkOnDisk(status *exec.Cmd) error {
	output, _, err := runChild(status)
	if err != nil {
		return err
	}
	var s struct {
		Records *int64 `json:"records"`
	}
	if err := json.Unmarshal(output, &s); err != nil {
		return err
	}
	if s.Records == nil || *s.Records != 0 {
		return fmt.Errorf("count did not leave the whole view on disk: %s", output)
	}
	return nil
}

func digestExport(export *exec.Cmd) (digest, error) {
	var d digest
	export.Stderr = os.Stderr
	output, err := export.StdoutPipe()
	if err != nil {
		return d, err
	}
	if err := export.Start(); err != nil {
		return d, err
	}
	lines := bufio.NewScanner(output)
	for err == nil && lines.Scan() {
		var row struct{ Key, Value string }
		err = json.Unmarshal(lines.Bytes(), &row)
		d.add([]byte(row.Key), []byte(row.Value))
	}
	// Closing the pipe ends an export that was not read to its end.
	return d, errors.Join(err, lines.Err(), output.Close(), export.Wait())
}
