package table_test

import (
	"context"
	"fmt"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/memory"
	"github.com/tabled/tabled/table"
)

// exampleTable returns a view that holds some rows, a writer to its log, and the
// function that closes them.
func exampleTable(rows map[string]string) (*table.View[string], *table.Writer[string], func()) {
	ctx := context.Background()
	lg := must(memory.New(log.CreateOptions{}))
	writer := table.NewWriter(lg, table.String(), table.WriterOptions{})
	must(writer.Patch(ctx, table.Patch[string]{Set: rows}))
	view := must(table.Open(ctx, lg, table.String(), table.Options{}))
	return view, writer, func() { _, _ = view.Close(), lg.Close() }
}

func ExampleOpen() {
	ctx := context.Background()
	lg := must(memory.New(log.CreateOptions{})) // or kafka.Open, pulsar.Open, embedded.Open
	defer lg.Close()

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

func ExampleStart() {
	ctx := context.Background()
	lg := must(memory.New(log.CreateOptions{}))
	defer lg.Close()

	users := must(table.Start(ctx, lg, table.String(), table.Options{}))
	defer users.Close()
	// The service can start its other parts here. Reads give ErrNotReady until the
	// view is ready, and Status tells how far the load has come.
	if err := users.Ready(ctx); err != nil {
		panic(err)
	}
	fmt.Println(users.Status().State)
	// Output: ready
}

func ExampleOptionsFromMap() {
	opts := must(table.OptionsFromMap(map[string]string{"cache-bytes": "1MiB", "max-staleness": "30s", "subset": "0,4-6"}))
	fmt.Println(opts.CacheBytes, opts.MaxStaleness, opts.Subset)
	// Output: 1048576 30s [0 4 5 6]
}

func ExampleView_Get() {
	users, _, done := exampleTable(map[string]string{"42": "Ada"})
	defer done()

	for _, key := range []string{"42", "7"} {
		name, ok, err := users.Get(key)
		fmt.Printf("%q %t %v\n", name, ok, err)
	}
	// Output:
	// "Ada" true <nil>
	// "" false <nil>
}

func ExampleView_Row() {
	users, _, done := exampleTable(map[string]string{"41": "Grace", "42": "Ada"})
	defer done()

	row, ok, err := users.Row("42")
	if err != nil {
		panic(err)
	}
	if ok {
		fmt.Println(row.Value, "is in partition", row.Version.Partition, "at offset", row.Version.Offset)
	}
	// Output: Ada is in partition 0 at offset 1
}

func ExampleView_GetMany() {
	users, _, done := exampleTable(map[string]string{"41": "Grace", "42": "Ada"})
	defer done()

	rows := must(users.GetMany("41", "42", "7"))
	fmt.Println(len(rows), rows["41"].Value, rows["42"].Value)
	// Output: 2 Grace Ada
}

func ExampleView_Scan() {
	ctx := context.Background()
	lg := must(memory.New(log.CreateOptions{}))
	defer lg.Close()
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

func ExampleView_WaitFor() {
	ctx := context.Background()
	users, writer, done := exampleTable(nil)
	defer done()

	// The token can travel to another process, such as in a cookie.
	token := must(writer.Put(ctx, "42", "Ada")).String()

	if err := users.WaitFor(ctx, must(log.ParsePosition(token))); err != nil {
		panic(err)
	}
	fmt.Println(users.Get("42"))
	// Output: Ada true <nil>
}

func ExampleView_Refresh() {
	ctx := context.Background()
	users, writer, done := exampleTable(nil)
	defer done()
	must(writer.Put(ctx, "42", "Ada"))

	// Refresh needs no position, since it asks the log for its end.
	if err := users.Refresh(ctx); err != nil {
		panic(err)
	}
	fmt.Println(users.Get("42"))
	// Output: Ada true <nil>
}

func ExampleView_Watch() {
	ctx := context.Background()
	flags, writer, done := exampleTable(map[string]string{"theme": "light"})
	defer done()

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

func ExampleView_Listen() {
	ctx := context.Background()
	flags, writer, done := exampleTable(map[string]string{"theme": "light"})
	defer done()

	changed := make(chan string, 1)
	listener := must(flags.Listen(ctx, table.WatchOptions{}, func(change table.Change[string], err error) {
		switch {
		case err != nil:
			fmt.Println(err)
		case change.Kind == table.Existing:
			fmt.Println(change.Key, "is", change.Value)
		case change.Kind == table.Put:
			changed <- change.Value
		}
	}))
	defer listener.Stop()

	must(writer.Put(ctx, "theme", "dark"))
	fmt.Println("and now", <-changed)
	// Output:
	// theme is light
	// and now dark
}

func ExampleView_Events() {
	ctx := context.Background()
	flags, writer, done := exampleTable(map[string]string{"theme": "light"})
	defer done()
	must(writer.Delete(ctx, "theme"))
	if err := flags.WaitFor(ctx, must(writer.Put(ctx, "beta", "on"))); err != nil {
		panic(err)
	}
	through := must(flags.GetMany("beta"))["beta"].Version

	for page := (table.EventPage[string]{}); !page.Done; {
		page = must(flags.Events(ctx, page.Next, through, 2))
		for _, event := range page.Events {
			fmt.Printf("%v %s %q deleted=%t\n", event.Version, event.Key, event.Value, event.Deleted)
		}
	}
	// Output:
	// 0:0 theme "light" deleted=false
	// 0:1 theme "" deleted=true
	// 0:2 beta "on" deleted=false
}

// A processor keeps the set of the users whose role is "admin".
func ExampleView_Query() {
	ctx := context.Background()
	lg := must(memory.New(log.CreateOptions{}))
	defer lg.Close()

	admins := table.Processor{Name: "admins", Process: func(c *table.ProcessorContext, u table.Update) error {
		if string(u.Value) == "admin" {
			c.Set(u.Key, nil)
		} else {
			c.Delete(u.Key)
		}
		return nil
	}}
	roles := must(table.Open(ctx, lg, table.String(), table.Options{Processors: []table.Processor{admins}}))
	defer roles.Close()
	written := must(table.NewWriter(lg, table.String(), table.WriterOptions{}).
		Patch(ctx, table.Patch[string]{Set: map[string]string{"ada": "admin", "bob": "guest"}}))

	must(roles.Query(ctx, "admins", table.Bound{AtLeast: written}, func(state *table.Derived) error {
		for entry, err := range state.Scan(table.Range{}) {
			if err != nil {
				return err
			}
			fmt.Println(entry.Key)
		}
		return nil
	}))
	// Output: ada
}
