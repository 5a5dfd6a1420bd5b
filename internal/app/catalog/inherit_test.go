package catalog_test

import (
	"context"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
	"github.com/tabled/tabled/table"
)

func TestACommandWithOneMoreIndexReadsOnlyWhatIsNew(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, dir := t.Context(), t.TempDir()
	open := func(ctx context.Context, _ string) (log.Log, error) {
		return embedded.Open(ctx, embedded.Config{Dir: filepath.Join(dir, "log")})
	}
	for n, step := range []struct {
		indexes []string
		read    int64 // one record is written before each step
	}{{nil, 1}, {[]string{"a"}, 1}, {[]string{"a", "b"}, 1}, {[]string{"b", "c"}, 3}, {[]string{"a"}, 3}, {nil, 5}} {
		lg, err := open(ctx, "")
		must(err)
		_, err = table.NewWriter(lg, table.String(), table.WriterOptions{}).Put(ctx, fmt.Sprint(n), `{"a":"x","b":"x","c":"x"}`)
		must(err)
		must(lg.Close())

		view := catalog.View{Options: table.Options{Dir: filepath.Join(dir, "views")}, Shape: catalog.Shape{}}
		for _, name := range step.indexes {
			view.Indexes, view.Shape[catalog.ShapeIndex+name] = append(view.Indexes, table.JSONIndex(name, name)), name
		}
		tables := catalog.NewLocal(scripted{open: open}, catalog.Options{Views: view, StateTable: "state", Brief: true})
		reader, err := tables.Reader(ctx, "t")
		must(err)
		must(reader.Ready(ctx))
		status, err := reader.Status(ctx)
		for i := range step.indexes {
			for ; err == nil && status.Indexes[i].Building; status, err = reader.Status(ctx) {
				time.Sleep(time.Millisecond)
			}
			if must(err); status.Indexes[i].Entries != int64(n+1) {
				t.Errorf("step %d: the index is %+v", n, status.Indexes[i])
			}
		}
		if must(err); status.Records != step.read || status.Rows != int64(n+1) {
			t.Errorf("step %d: it read %d records and has %d rows, want %d and %d", n, status.Records, status.Rows, step.read, n+1)
		}
		must(tables.Close())
	}
}
