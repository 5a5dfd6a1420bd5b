package table_test

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/memory"
	"github.com/tabled/tabled/table"
)

func ExampleWriter_Put() {
	ctx := context.Background()
	lg := must(memory.New(log.CreateOptions{}))
	defer lg.Close()

	writer := table.NewWriter(lg, table.String(), table.WriterOptions{})
	position, err := writer.Put(ctx, "42", "Ada")
	switch {
	case errors.Is(err, log.ErrUnknownOutcome):
		fmt.Println("perhaps stored:", err)
	case err != nil:
		fmt.Println("not stored:", err)
	default:
		fmt.Println("stored before offset", position.Offset(0))
	}
	// Output: stored before offset 1
}

func ExampleWriter_Patch() {
	ctx := context.Background()
	flags, writer, done := exampleTable(map[string]string{"banner": "sale", "theme": "light"})
	defer done()

	position := must(writer.Patch(ctx, table.Patch[string]{Set: map[string]string{"beta": "on"}, Delete: []string{"banner"}}))
	if err := flags.WaitFor(ctx, position); err != nil {
		panic(err)
	}
	for row, err := range flags.Scan(ctx, table.Range{}) {
		fmt.Println(row.Key, row.Value, err)
	}
	// Output:
	// beta on <nil>
	// theme light <nil>
}

func ExampleWriter_PutIf() {
	ctx := context.Background()
	owners, writer, done := exampleTable(map[string]string{"job": "nobody"})
	defer done()

	row, _, err := owners.Row("job")
	if err != nil {
		panic(err)
	}
	for _, node := range []string{"a", "b"} {
		_, err := writer.PutIf(ctx, owners, "job", node, table.IfVersion(row.Version))
		fmt.Println(node, "lost:", errors.Is(err, table.ErrConflict))
	}
	// Output:
	// a lost: false
	// b lost: true
}

// A key is renamed only if its new name is free.
func ExampleWriter_PatchIf() {
	ctx := context.Background()
	users, writer, done := exampleTable(map[string]string{"ada": "Ada", "grace": "Grace"})
	defer done()

	ada := must(users.GetMany("ada"))["ada"]
	for _, name := range []string{"grace", "countess"} {
		_, err := writer.PatchIf(ctx, users,
			table.Patch[string]{Set: map[string]string{name: ada.Value}, Delete: []string{"ada"}},
			map[string]table.Condition{"ada": table.IfVersion(ada.Version), name: table.IfAbsent()})
		fmt.Println(name, table.OutcomeOf(err))
	}
	// Output:
	// grace failed
	// countess stored
}

func ExampleWriter_Update() {
	ctx := context.Background()
	tallies, writer, done := exampleTable(nil)
	defer done()

	var visitors sync.WaitGroup
	for range 3 {
		visitors.Go(func() {
			must(writer.Update(ctx, tallies, "visits", func(tally string, _ bool) (string, bool, error) {
				return tally + "I", true, nil // false would delete the key
			}))
		})
	}
	visitors.Wait()
	if err := tallies.Refresh(ctx); err != nil {
		panic(err)
	}
	fmt.Println(tallies.Get("visits"))
	// Output: III true <nil>
}

func ExampleWriter_Pipeline() {
	lg := must(memory.New(log.CreateOptions{}))
	defer lg.Close()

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

// One listener vetoes the writes that name no user, and another reports each
// outcome.
func ExampleWriterOptions_commitListeners() {
	ctx := context.Background()
	lg := must(memory.New(log.CreateOptions{}))
	defer lg.Close()

	needUser := func(_ context.Context, c table.Commit) error {
		if _, ok := c.Params.Get("user"); !ok {
			return errors.New("no user")
		}
		return nil
	}
	audit := func(_ context.Context, c table.Commit) { fmt.Println(c.Outcome, c.Params.All()) }
	writer := table.NewWriter(lg, table.String(), table.WriterOptions{
		BeforeCommit: []func(context.Context, table.Commit) error{needUser},
		AfterCommit:  []func(context.Context, table.Commit){audit},
	})

	must(writer.Put(table.WithParams(ctx, map[string]string{"user": "ada"}), "theme", "dark"))
	_, err := writer.Put(ctx, "theme", "light")
	fmt.Println("refused:", errors.Is(err, log.ErrRefused))
	// Output:
	// stored map[user:ada]
	// failed map[]
	// refused: true
}
