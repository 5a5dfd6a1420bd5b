// Inspect dumps a topic that another program owns, whose keys and values are
// binary, and tells where and when each key was last written.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/memory"
	"github.com/tabled/tabled/table"
)

func main() {
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "inspect:", err)
		os.Exit(1)
	}
}

// dump only reads. On Kafka it creates no topic and joins no consumer group.
func dump(ctx context.Context, lg log.Log) (err error) {
	view, err := table.Open(ctx, lg, table.Bytes(), table.Options{}) // returns at the log's end
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, view.Close()) }()

	for row, err := range view.Scan(ctx, table.Range{}) {
		if err != nil {
			return err
		}
		fmt.Printf("%x = %x  partition %d, offset %v, %s\n",
			row.Key, row.Value, row.Version.Partition, row.Version.Offset, row.Time.UTC().Format(time.RFC3339))
	}
	status := view.Status()
	fmt.Printf("%d rows from %d records, of which %d had no key\n", status.Rows, status.Records, status.Keyless)
	return nil
}

func run(ctx context.Context) (err error) {
	// This log stands for a topic such as __consumer_offsets, whose owner chooses
	// the partitions by a rule of its own.
	lg, err := memory.New(log.CreateOptions{Partitions: 2})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lg.Close()) }()
	noon := time.Date(2025, time.March, 1, 12, 0, 0, 0, time.UTC)
	for partition, records := range [][]log.Record{{
		{Key: []byte{0, 1, 0xfe}, Value: []byte{0, 7}, Time: noon},
		{Key: []byte{0, 1, 0xfe}, Value: []byte{0, 9}, Time: noon.Add(time.Minute)},
		{Value: []byte("no key")},
	}, {
		{Key: []byte{0, 1, 0xff}, Value: []byte{0, 3}, Time: noon},
		{Key: []byte{0, 2, 0x80}, Value: []byte{0, 1}, Time: noon},
		{Key: []byte{0, 2, 0x80}}, // a tombstone
	}} {
		if _, err := lg.Append(ctx, partition, records, nil); err != nil {
			return err
		}
	}
	return dump(ctx, lg)
}
