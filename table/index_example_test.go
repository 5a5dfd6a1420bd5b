package table_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/memory"
	"github.com/tabled/tabled/table"
)

func ExampleView_Lookup() {
	ctx := context.Background()
	lg := must(memory.New(log.CreateOptions{}))
	defer lg.Close()
	type User struct{ Name, Email string }
	codec := table.JSON[User]()
	must(table.NewWriter(lg, codec, table.WriterOptions{}).Put(ctx, "42", User{"Ada", "Ada@example.com"}))

	byEmail := table.IndexBy("email", codec, func(u User) []string { return []string{strings.ToLower(u.Email)} })
	users := must(table.Open(ctx, lg, codec, table.Options{Indexes: []table.Index{byEmail}}))
	defer users.Close()

	for row, err := range users.Lookup(ctx, "email", "ada@example.com", table.Range{}) {
		if err != nil {
			panic(err)
		}
		fmt.Println(row.Key, row.Value.Name)
	}
	// Output: 42 Ada
}

func ExampleView_ScanIndex() {
	ctx := context.Background()
	lg := must(memory.New(log.CreateOptions{}))
	defer lg.Close()
	must(table.NewWriter(lg, table.String(), table.WriterOptions{}).Patch(ctx, table.Patch[string]{Set: map[string]string{
		"order-1": `{"items": [{"sku": "tea-green"}, {"sku": "cup"}]}`,
		"order-2": `{"items": [{"sku": "tea-black"}, {"sku": "tea-green"}]}`,
	}}))
	orders := must(table.Open(ctx, lg, table.String(), table.Options{Indexes: []table.Index{table.JSONIndex("sku", "items.sku")}}))
	defer orders.Close()

	for match, err := range orders.ScanIndex(ctx, "sku", table.Range{Prefix: "tea-"}) {
		if err != nil {
			panic(err)
		}
		fmt.Println(match.Term, match.Key)
	}
	// Output:
	// tea-black order-2
	// tea-green order-1
	// tea-green order-2
}
