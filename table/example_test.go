package table_test

import (
	"context"
	"fmt"
	"os"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
	"github.com/tabled/tabled/table"
)

// exampleLog returns an empty log, and the function that removes it.
func exampleLog() (log.Log, func()) {
	dir := must(os.MkdirTemp("", "tabled-example-"))
	lg := must(embedded.Open(context.Background(), embedded.Config{Dir: dir}))
	return lg, func() { _, _ = lg.Close(), os.RemoveAll(dir) }
}

func ExampleOpen() {
	ctx := context.Background()
	lg, remove := exampleLog() // or kafka.Open, or embedded.Open
	defer remove()

	type User struct{ Name string }
	users, err := table.Open(ctx, lg, table.JSON[User](), table.Options{})
	if err != nil {
		panic(err)
	}
	defer users.Close()

	position, err := table.NewWriter(lg, table.JSON[User](), table.WriterOptions{}).Put(ctx, "42", User{"Ada"})
	if err != nil {
		panic(err)
	}
	if err := users.WaitFor(ctx, position); err != nil {
		panic(err)
	}
	fmt.Println(users.Get("42"))
	// Output: {Ada} true <nil>
}

func ExampleView_Scan() {
	ctx := context.Background()
	lg, remove := exampleLog()
	defer remove()
	must(table.NewWriter(lg, table.Int32(), table.WriterOptions{}).
		Patch(ctx, table.Patch[int32]{Set: map[string]int32{"eu/de": 84, "eu/fr": 68, "sa/br": 212}}))
	people := must(table.Open(ctx, lg, table.Int32(), table.Options{}))
	defer people.Close()

	for row, err := range people.Scan(ctx, table.Range{Prefix: "eu/", Reverse: true}) {
		if err != nil {
			panic(err)
		}
		fmt.Println(row.Key, row.Value, row.Version)
	}
	// Output:
	// eu/fr 68 0:1
	// eu/de 84 0:0
}

func ExampleView_Watch() {
	ctx := context.Background()
	lg, remove := exampleLog()
	defer remove()
	writer := table.NewWriter(lg, table.String(), table.WriterOptions{})
	must(writer.Put(ctx, "theme", "light"))
	flags := must(table.Open(ctx, lg, table.String(), table.Options{}))
	defer flags.Close()

	for change, err := range flags.Watch(ctx, table.WatchOptions{}) {
		if err != nil {
			panic(err)
		}
		switch change.Kind {
		case table.Existing, table.Put:
			fmt.Println(change.Key, "is", change.Value)
		case table.CaughtUp:
			must(writer.Delete(ctx, "theme"))
		case table.Delete:
			fmt.Println(change.Key, "was", change.Old)
			return
		}
	}
	// Output:
	// theme is light
	// theme was light
}

func ExampleWriter_Pipeline() {
	lg, remove := exampleLog()
	defer remove()

	pipeline := table.NewWriter(lg, table.Int64(), table.WriterOptions{}).Pipeline(context.Background())
	for n := range int64(1000) {
		if err := pipeline.Put(fmt.Sprint(n), n*n); err != nil {
			panic(err)
		}
	}
	_, err := pipeline.Close()
	fmt.Println(pipeline.Stored(), err)
	// Output: 1000 <nil>
}
