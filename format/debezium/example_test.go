package debezium_test

import (
	"context"
	"fmt"

	"github.com/tabled/tabled/format/debezium"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/memory"
	"github.com/tabled/tabled/table"
)

// exampleTopic returns a log that stands for a connector's topic. Each event is a
// key and a value.
func exampleTopic(events ...[2]string) log.Log {
	lg, err := memory.New(log.CreateOptions{})
	check(err)
	for _, event := range events {
		_, err := lg.Append(context.Background(), 0, []log.Record{{Key: []byte(event[0]), Value: []byte(event[1])}}, nil)
		check(err)
	}
	return lg
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// Rows are found by their primary key, and through an index by another column.
func Example() {
	ctx := context.Background()
	lg := exampleTopic(
		[2]string{`{"id":42}`, `{"op":"c","after":{"id":42,"name":"Ada","city":"Paris"}}`},
		[2]string{`{"id":43}`, `{"op":"c","after":{"id":43,"name":"Bob","city":"London"}}`},
		[2]string{`{"id":42}`, `{"op":"u","after":{"id":42,"name":"Ada","city":"London"}}`},
		[2]string{`{"id":43}`, `{"op":"d","before":{"id":43},"after":null}`},
	)
	defer lg.Close()

	type Customer struct{ Name, City string }
	customers, err := table.Open(ctx, lg, table.JSON[Customer](), table.Options{
		Mapping: debezium.Mapping(debezium.Options{}),
		Indexes: []table.Index{table.JSONIndex("by-city", "city")},
	})
	check(err)
	defer customers.Close()

	fmt.Println(customers.Get("42"))
	for row, err := range customers.Lookup(ctx, "by-city", "London", table.Range{}) {
		check(err)
		fmt.Println(row.Key, row.Value.Name)
	}
	// Output:
	// {Ada London} true <nil>
	// 42 Ada
}

func ExampleKey() {
	ctx := context.Background()
	lg := exampleTopic(
		[2]string{`{"ord":"A-1","line":1}`, `{"op":"c","after":{"ord":"A-1","line":1,"qty":5}}`},
		[2]string{`{"ord":"A-1","line":2}`, `{"op":"c","after":{"ord":"A-1","line":2,"qty":6}}`},
		[2]string{`{"ord":"A-10","line":1}`, `{"op":"c","after":{"ord":"A-10","line":1,"qty":8}}`},
	)
	defer lg.Close()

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
