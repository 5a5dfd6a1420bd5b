package log_test

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/memory"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func ExamplePosition() {
	first := log.Position{}.With(0, log.OffsetAt(5), "")
	second := log.EventID{Partition: 1, Offset: log.OffsetAt(8)}.Position()

	// A wait for the merged position is a wait for both writes.
	both := first.Merge(second)
	for partition, next := range both.Offsets() {
		fmt.Println("partition", partition, "goes on at", next)
	}
	fmt.Println(both.Covers(first), first.Covers(both))
	// Output:
	// partition 0 goes on at 5
	// partition 1 goes on at 9
	// true false
}

func ExampleParsePosition() {
	position := must(log.ParseEventID("2:17")).Position()
	token := position.String() // fit for a URL, a header or a file

	parsed := must(log.ParsePosition(token))
	fmt.Println(parsed.Equal(position), parsed.Offset(2))
	// Output: true 18
}

// This prints the records of a log, tombstones too, and stops at its end. On a
// log with Info.ForgetsEnd, stop by Batch.AsOf instead.
func ExampleLog_read() {
	ctx := context.Background()
	lg := must(memory.New(log.CreateOptions{Partitions: 2}))
	defer lg.Close()
	must(lg.Append(ctx, 1, []log.Record{{Key: []byte("42"), Value: []byte("Ada")}, {Key: []byte("42")}}, nil))

	// Reading one partition at a time keeps the calls from being concurrent.
	for partition, end := range must(lg.End(ctx)).Offsets() {
		err := lg.Read(ctx, log.Position{}, []int{partition}, func(b *log.Batch) error {
			for _, r := range b.Records {
				fmt.Printf("%d:%v %s %q tombstone=%t\n", partition, r.Offset, r.Key, r.Value, r.Value == nil)
			}
			if b.Next.Compare(end) >= 0 {
				return io.EOF
			}
			return nil
		})
		if !errors.Is(err, io.EOF) {
			panic(err)
		}
	}
	// Output:
	// 1:0 42 "Ada" tombstone=false
	// 1:1 42 "" tombstone=true
}
