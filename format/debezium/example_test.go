package debezium_test

import (
	"context"
	"fmt"
	"os"

	"github.com/tabled/tabled/format/debezium"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
	"github.com/tabled/tabled/table"
)

func Example() {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "lines")
	check(err)
	defer os.RemoveAll(dir)

	// This log stands for the connector's topic.
	lg, err := embedded.Open(ctx, embedded.Config{Dir: dir})
	check(err)
	defer lg.Close()
	_, err = lg.Append(ctx, 0, []log.Record{
		{Key: []byte(`{"ord":"A-1","line":1}`), Value: []byte(`{"op":"c","after":{"ord":"A-1","line":1,"qty":5}}`)},
		{Key: []byte(`{"ord":"A-1","line":2}`), Value: []byte(`{"op":"c","after":{"ord":"A-1","line":2,"qty":6}}`)},
		{Key: []byte(`{"ord":"A-10","line":1}`), Value: []byte(`{"op":"c","after":{"ord":"A-10","line":1,"qty":8}}`)},
	}, nil)
	check(err)

	type Line struct{ Qty int }
	lines, err := table.Open(ctx, lg, table.JSON[Line](), table.Options{Mapping: debezium.Mapping(debezium.Options{})})
	check(err)
	defer lines.Close()

	line, _, err := lines.Get(debezium.Key("A-10", "1"))
	check(err)
	fmt.Println(line.Qty)
	for row, err := range lines.Scan(ctx, table.Range{Prefix: debezium.KeyPrefix("A-1")}) {
		check(err)
		fmt.Println(row.Key, row.Value.Qty)
	}
	// Output:
	// 8
	// A-1,1 5
	// A-1,2 6
}
