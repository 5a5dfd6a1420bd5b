package catalog_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
	"github.com/tabled/tabled/table"
)

// broker gives embedded logs that, like a broker's, cannot be compacted on demand.
type broker struct {
	catalog.Backend
	dir string
}

func (b broker) Open(ctx context.Context, name string, _ bool) (log.Log, error) {
	lg, err := embedded.Open(ctx, embedded.Config{Dir: filepath.Join(b.dir, name)})
	return struct{ log.Log }{lg}, err
}
func (broker) CompactAdvice(string) string { return "ask the broker" }
func (broker) Close() error                { return nil }

func TestLocalSharesALogAndRemovesTemporaryState(t *testing.T) {
	ctx, logs, temp := t.Context(), t.TempDir(), t.TempDir()
	t.Setenv("TMPDIR", temp)
	t.Setenv("TMP", temp)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	tables := catalog.NewLocal(broker{dir: logs}, catalog.Options{})
	defer tables.Close()
	for _, value := range []string{"1", "2"} {
		reader, err := tables.Reader(ctx, "t")
		must(err)
		writer, err := tables.Writer(ctx, "t")
		must(err)
		position, err := writer.Patch(ctx, table.Patch[[]byte]{Set: map[string][]byte{"a": []byte(value)}}, nil, catalog.Metadata{})
		must(err)
		must(reader.Ready(ctx))
		must(reader.WaitFor(ctx, position))
		if row, _, err := reader.Row(ctx, "a"); err != nil || string(row.Value) != value {
			t.Errorf("Row = %q, %v, want %q", row.Value, err, value)
		}
	}
	if err := tables.Compact(ctx, "t"); err == nil || !strings.Contains(err.Error(), "ask the broker") {
		t.Errorf("Compact = %v, want the backend's advice", err)
	}
	if entries, _ := os.ReadDir(temp); len(entries) != 1 {
		t.Errorf("temporary state while open: %v", entries)
	}
	must(tables.Close())
	if entries, _ := os.ReadDir(temp); len(entries) != 0 {
		t.Errorf("temporary state after Close: %v", entries)
	}
	if _, err := tables.Reader(ctx, "t"); !errors.Is(err, log.ErrClosed) {
		t.Errorf("Reader after Close = %v", err)
	}
}

func TestCheckName(t *testing.T) {
	for name, valid := range map[string]bool{
		"shop.public.Order_items-2": true, "...": true, strings.Repeat("a", 249): true,
		"t/n/a:b c": true, "t/n/é=1": true, "t/n/": false, "t/n/..": false, "t/n/a/b": false, "t/n/a%b": false, "t/n/a\x1b": false, "t/n/" + strings.Repeat(":", 90): false,
		"": false, ".": false, "..": false, "../a": false, `a\b`: false, "a b": false, "a\n": false, "é": false, strings.Repeat("a", 250): false,
	} {
		if err := catalog.CheckName(name); (err == nil) != valid {
			t.Errorf("CheckName(%q) = %v", name, err)
		}
	}
}

func (broker) MakesOnWrite() bool { return false }
