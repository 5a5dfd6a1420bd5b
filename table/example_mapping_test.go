package table_test

import (
	"bytes"
	"context"
	"fmt"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/memory"
	"github.com/tabled/tabled/table"
)

func ExampleMapping() {
	ctx := context.Background()
	lg := must(memory.New(log.CreateOptions{}))
	defer lg.Close()
	must(table.NewWriter(lg, table.String(), table.WriterOptions{}).
		Patch(ctx, table.Patch[string]{Set: map[string]string{"user/1": "Ada,active", "user/2": "Bob,closed", "order/9": "tea"}}))

	activeNames := table.Mapping{Name: "active-names", Version: "1", Map: func(_ context.Context, r log.Record) (table.Mapped, error) {
		id, isUser := bytes.CutPrefix(r.Key, []byte("user/"))
		if !isUser {
			return table.Mapped{}, nil // skipped
		}
		name, active := bytes.CutSuffix(r.Value, []byte(",active"))
		if !active {
			return table.Mapped{Key: id}, nil // deleted, as for a tombstone
		}
		return table.Mapped{Key: id, Value: name}, nil
	}}
	names := must(table.Open(ctx, lg, table.String(), table.Options{Mapping: activeNames}))
	defer names.Close()

	for row, err := range names.Scan(ctx, table.Range{}) {
		fmt.Println(row.Key, row.Value, string(row.LogKey), err)
	}
	// Output: 1 Ada user/1 <nil>
}

func ExampleSubsetError() {
	ctx := context.Background()
	lg := must(memory.New(log.CreateOptions{Partitions: 2}))
	defer lg.Close()
	must(table.NewWriter(lg, table.String(), table.WriterOptions{}).
		Patch(ctx, table.Patch[string]{Set: map[string]string{"a": "Ada", "d": "Dan"}}))

	half := must(table.Open(ctx, lg, table.String(), table.Options{Subset: []int{0}}))
	defer half.Close()
	fmt.Println(half.Get("a"))
	_, _, err := half.Get("d")
	fmt.Println(err)
	// Output:
	// Ada true <nil>
	// key "d" belongs to partition 1, which this view does not hold; ask a view that does
}
