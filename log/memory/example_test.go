package memory_test

import (
	"context"
	"fmt"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/memory"
	"github.com/tabled/tabled/table"
)

func ExampleNew() {
	ctx := context.Background()
	lg, err := memory.New(log.CreateOptions{Partitions: 3})
	if err != nil {
		panic(err)
	}
	defer lg.Close()
	if _, err := table.NewWriter(lg, table.String(), table.WriterOptions{}).Put(ctx, "42", "Ada"); err != nil {
		panic(err)
	}

	users, err := table.Open(ctx, lg, table.String(), table.Options{}) // no Dir, so in memory too
	if err != nil {
		panic(err)
	}
	defer users.Close()
	fmt.Println(users.Get("42"))
	// Output: Ada true <nil>
}
