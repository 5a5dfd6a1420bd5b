package integration

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tabled/tabled/format/debezium"
	"github.com/tabled/tabled/integration/internal/product"
	"github.com/tabled/tabled/internal/testkit/effort"
	"github.com/tabled/tabled/table"
)

// shopSetup adds to the guide's table one with many types and a composite key,
// and one that lacks the guide's cure for TOAST. Rows with negative numbers are
// for shopPulse alone.
const shopSetup = `
ALTER TABLE customers ALTER bio SET STORAGE EXTERNAL;
INSERT INTO customers (id, name, balance) SELECT -n, 'pulse', 0 FROM generate_series(1, 12) n;

CREATE TABLE lines (
  line bigint, ord text, serial bigint, price numeric(30,4), ratio numeric, weight float8, paid boolean, ref uuid,
  due date, at time, made timestamp, sent timestamptz, label bytea, extra jsonb, tags text[], sizes integer[], note text,
  PRIMARY KEY (ord, line)
);
ALTER TABLE lines ALTER note SET STORAGE EXTERNAL, REPLICA IDENTITY FULL;
INSERT INTO lines (ord, line, serial) SELECT 'pulse', -n, 0 FROM generate_series(1, 12) n;

CREATE TABLE pages (id integer PRIMARY KEY, title text, body text);
ALTER TABLE pages ALTER body SET STORAGE EXTERNAL;
INSERT INTO pages VALUES (1, 'long', repeat('x', 3000)), (2, 'short', 'y');

ALTER PUBLICATION shop ADD TABLE lines, pages;
GRANT SELECT ON lines, pages TO debezium;
`

// shopPulse writes to every partition. That rolls segments for the cleaner, and
// a view that has these rows has all that came before.
const shopPulse = `
UPDATE customers SET balance = balance + 1 WHERE id < 0;
UPDATE lines SET serial = serial + 1 WHERE line < 0;
`

// shopChanges returns n inserts, updates, deletes and key changes for each of
// customers and lines, and then a pulse.
func shopChanges(r *rand.Rand, n int) string {
	pick := func(values ...string) string { return values[r.IntN(len(values))] }
	orNull := func(values ...string) string { return pick(append(values, "NULL")...) }
	text := func() string {
		return orNull("''", `'a<b & "c" \ é😀'`, `E'two\nlines'`, fmt.Sprintf("repeat('%03d', 900)", r.IntN(1000)))
	}
	day := func() string { return orNull(fmt.Sprintf("date '1970-01-01' + %d", r.IntN(60000)-30000)) }
	moment := func() string {
		return orNull("'1969-12-31 23:59:59.999999'", "'2024-01-02 03:04:05'", "'2024-02-29 12:00:00.12+05:30'",
			fmt.Sprintf("to_timestamp(%d.%06d)", r.Int32(), r.IntN(1e6)))
	}
	id := func() string { return fmt.Sprint(100 + r.IntN(40)) }
	lineKey := func() string {
		return pick("'A-1'", "'A-10'", "'A-1,2'", `'é/ %"'`, "''") + ", " + pick("1", "2", "10", "11", "12", "9007199254740992", "9007199254740993")
	}
	email := func() string { return orNull("'a@example.com'", "'b@example.com'", "'a@example.com.au'") }
	tags := func() string { return orNull("'{}'", "'{red}'", "'{red,blue,red}'", `'{blue,NULL,"dark red"}'`) }

	var script strings.Builder
	add := func(format string, args ...any) { fmt.Fprintf(&script, format+";\n", args...) }
	for range n {
		switch r.IntN(7) {
		case 0, 1, 2:
			add("INSERT INTO customers VALUES (%s, 'new', %s, %s, %s, %s) ON CONFLICT DO NOTHING",
				id(), email(), orNull("0", "-0.01", fmt.Sprintf("%d / 100.0", r.Int32())), day(), text())
			add("INSERT INTO lines (ord, line, serial, price, ratio, weight, paid, ref, due, at, made, sent, label, extra, tags, sizes, note) VALUES (%s) ON CONFLICT DO NOTHING",
				strings.Join([]string{
					lineKey(),
					orNull("-9223372036854775808", fmt.Sprint(r.Int64())),
					orNull("-0.0001", "128", fmt.Sprintf("%d999.5", r.Int64())),
					orNull("0", "1.5", "-0.000000000000000000012"),
					orNull("0.1", "-2.5"),
					orNull("true", "false"),
					orNull(fmt.Sprintf("md5('%d')::uuid", r.Int64())),
					day(),
					orNull("'00:00:00'", "'23:59:59.999999'", "'12:30:00.25'"),
					moment(), moment(),
					orNull("''", fmt.Sprintf(`'\x00ff%016x'`, r.Uint64())),
					orNull(`'{"b": 9007199254740993, "a": [true, null, "é"]}'`, `'"text"'`, "'[]'"),
					tags(),
					orNull("'{}'", "'{1,NULL,-3}'"),
					text(),
				}, ", "))
		case 3, 4: // these leave the large values alone
			add("UPDATE customers SET name = 'name %d', email = %s WHERE id = %s", r.IntN(1000), email(), id())
			add("UPDATE lines SET serial = %d, tags = %s WHERE (ord, line) = (%s)", r.Int64(), tags(), lineKey())
		case 5:
			add("DELETE FROM customers WHERE id = %s", id())
			add("DELETE FROM lines WHERE (ord, line) = (%s)", lineKey())
		case 6:
			add("UPDATE customers SET id = %[1]s WHERE id = %[2]s AND NOT EXISTS (SELECT FROM customers WHERE id = %[1]s)", id(), id())
			add("UPDATE lines SET (ord, line) = (%[1]s) WHERE (ord, line) = (%[2]s) AND NOT EXISTS (SELECT FROM lines WHERE (ord, line) = (%[1]s))",
				lineKey(), lineKey())
		}
	}
	return script.String() + shopPulse
}

// followedTable is a table with a view that follows it, and one that is away.
type followedTable struct {
	*shopTable
	// lookups are terms of the index on field, and where selects a term's rows.
	field, where string
	lookups      []string

	live             *table.View[sqlRow]
	liveDir, awayDir string
}

// wantEqual compares at once, as an open view has all that the topic does.
func (f *followedTable) wantEqual(what string, view *table.View[sqlRow]) table.Status {
	f.t.Helper()
	if err := differ(view.Scan(f.t.Context(), table.Range{}), f.selectAll("true")); err != nil {
		f.t.Fatalf("%s, %s: %v", f.name, what, err)
	}
	for _, term := range f.lookups {
		if err := differ(view.Lookup(f.t.Context(), f.field, term, table.Range{}), f.selectAll(fmt.Sprintf(f.where, term))); err != nil {
			f.t.Fatalf("%s, %s, lookup of %s: %v", f.name, what, term, err)
		}
	}
	status := view.Status()
	if status.Unreadable != 0 || status.Keyless != 0 || status.TwoSources != 0 {
		f.t.Errorf("%s, %s: %+v", f.name, what, status)
	}
	return status
}

func TestDebezium(t *testing.T) {
	t.Parallel()
	changes := 150
	if effort.Soak() {
		changes = 5000
	}
	r := rand.New(rand.NewPCG(1, 0))
	s := startShop(t, shopSetup+shopChanges(r, changes), "customers", "lines", "pages")
	customers := &followedTable{shopTable: s.table("customers", "id"), field: "email", where: "email = '%s'", lookups: []string{"a@example.com", "b@example.com"}}
	lines := &followedTable{shopTable: s.table("lines", "ord", "line"), field: "tags", where: "'%s' = ANY(tags)", lookups: []string{"red", "blue"}}
	tables := []*followedTable{customers, lines}

	// The snapshot. One view of each table then goes away.
	before := map[*followedTable]map[string]sqlRow{}
	for _, f := range tables {
		f.liveDir, f.awayDir = t.TempDir(), t.TempDir()
		f.live = f.view(f.liveDir, f.field)
		f.awaitEqual(f.live)
		away := f.view(f.awayDir, f.field)
		f.wantEqual("after the snapshot", away)
		s.check(away.Close())
		before[f] = f.selectAll("true")
	}

	s.sql(shopChanges(r, changes))
	for _, f := range tables {
		f.awaitEqual(f.live)
		if status := f.wantEqual("live", f.live); status.Rebuilds != 0 {
			t.Errorf("%s: the live view was rebuilt: %+v", f.name, status)
		}
		for key := range f.selectAll("true") {
			delete(before[f], key)
		}
		if c := f.census(); c.tombstones == 0 || len(before[f]) == 0 {
			t.Fatalf("%s: no row of the view that is away was deleted: %+v", f.name, c)
		}
	}

	purgeTombstones(s, tables)
	for _, f := range tables {
		f.awaitEqual(f.live)
		f.wantEqual("live, after compaction", f.live)
		s.check(f.live.Close())
		f.wantEqual("cold, after compaction", f.view(t.TempDir(), f.field))
		if status := f.wantEqual("away while tombstones were purged", f.view(f.awayDir, f.field)); status.Rebuilds != 1 {
			t.Errorf("%s: the view that was away was rebuilt %d times, want once", f.name, status.Rebuilds)
		}
	}

	// A warm start reads what was written meanwhile, and nothing else.
	written := map[*followedTable]int64{}
	for _, f := range tables {
		written[f] = f.census().written
	}
	s.sql(shopChanges(r, changes/3))
	for _, f := range tables {
		f.awaitEqual(f.view("")) // so the topic has it all
		f.live = f.view(f.liveDir, f.field)
		missed := f.census().written - written[f]
		if status := f.wantEqual("warm", f.live); status.Rebuilds != 0 || status.Records != missed {
			t.Errorf("%s: a warm start should read %d records: %+v", f.name, missed, status)
		}
		f.wantEqual("cold", f.view(t.TempDir(), f.field))
	}
	s.check(differ(lines.live.Scan(t.Context(), table.Range{Prefix: debezium.KeyPrefix("A-1")}), lines.selectAll("ord = 'A-1'")))

	checkMissingToast(s)
	checkGuideCommands(s)
	checkRedisGuide(t, s.cluster.Brokers()[0])
}

// purgeTombstones runs Kafka's cleaner until the topics hold no tombstone, and
// then holds it back. The retention stays short: a view that is away cannot know
// of one that was lowered and raised again.
func purgeTombstones(s *shop, tables []*followedTable) {
	s.t.Helper()
	for _, f := range tables {
		f.configure(map[string]string{"segment.ms": "100", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "100"})
	}
	s.await(func() error {
		s.sql(shopPulse)
		for _, f := range tables {
			if c := f.census(); c.tombstones > 0 || c.records >= c.written {
				return fmt.Errorf("%s is not compacted: %+v", f.name, c)
			}
		}
		return nil
	})
	for _, f := range tables {
		f.configure(map[string]string{"segment.ms": "86400000", "min.cleanable.dirty.ratio": "1"})
	}
}

// checkMissingToast wants an error for the one row whose large value Debezium
// left out, until the cure that the error names is applied.
func checkMissingToast(s *shop) {
	s.t.Helper()
	const cure = "REPLICA IDENTITY"
	pages := s.table("pages", "id")
	view := pages.view("")
	pages.awaitEqual(view)
	s.sql("UPDATE pages SET title = 'changed'")
	s.await(func() error {
		_, _, err := view.Get("1")
		if _, ok := errors.AsType[*table.KeyError](err); !ok || !strings.Contains(err.Error(), cure) {
			return errors.Join(errors.New("a row that lacks its large value gives no KeyError with the cure"), err)
		}
		return nil
	})
	if _, ok, err := view.Get("2"); !ok || err != nil {
		s.t.Errorf("the row beside it gives %t, %v", ok, err)
	}
	s.sql("ALTER TABLE pages " + cure + " FULL; UPDATE pages SET title = 'cured'")
	pages.awaitEqual(view)
}

// checkGuideCommands types the guide's commands, with the test's addresses for
// the default ones.
func checkGuideCommands(s *shop) {
	t := s.t
	t.Helper()
	if _, err := exec.LookPath("curl"); err != nil {
		need(t, fmt.Errorf("%w; install curl", err))
	}
	brokers := s.cluster.Brokers()[0]
	local := strings.NewReplacer("localhost:9092", brokers, "http://127.0.0.1:8080", startGuideService(s, brokers), "$ tabled ", `$ "$0" `)
	for _, block := range guideBlocks(t, "console") {
		var script, want strings.Builder
		for line := range strings.Lines(local.Replace(block)) {
			if command, ok := strings.CutPrefix(line, "$ "); ok {
				script.WriteString(command)
			} else {
				want.WriteString(line)
			}
		}
		cmd := product.Command(t.Context(), "sh", "-ec", script.String(), tabledBinary(t))
		cmd.Dir, cmd.Env, cmd.Stderr = t.TempDir(), append(cmd.Env, "no_proxy=127.0.0.1"), t.Output()
		if got, err := cmd.Output(); err != nil || string(got) != want.String() {
			t.Errorf("%sgave %v and\n%swant\n%s", &script, err, got, &want)
		}
	}
}

// startGuideService builds and starts examples/debezium, and returns its URL.
func startGuideService(s *shop, brokers string) string {
	t := s.t
	t.Helper()
	binary := filepath.Join(t.TempDir(), "service")
	build := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-s -w", "-o", binary, "./examples/debezium")
	build.Dir, build.Env, build.Stderr = "..", append(os.Environ(), "CGO_ENABLED=0"), t.Output()
	s.check(build.Run())

	ctx, kill := context.WithTimeout(t.Context(), 5*time.Minute)
	t.Cleanup(kill)
	service := exec.CommandContext(ctx, binary, "-brokers", brokers, "-dir", t.TempDir(), "-listen", "127.0.0.1:0")
	service.Stderr = t.Output()
	stdout, err := service.StdoutPipe()
	s.check(err)
	s.check(service.Start())
	t.Cleanup(func() { _ = service.Wait() }) // the end of the test's context kills it
	line, err := bufio.NewReader(stdout).ReadString('\n')
	s.check(err)
	return strings.TrimSpace(strings.TrimPrefix(line, "serving on "))
}

func TestDebeziumGuideQuotesItsExample(t *testing.T) {
	source, err := os.ReadFile(filepath.Join("..", "examples", "debezium", "main.go"))
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(guideBlocks(t, "go")[0]) {
		if !strings.Contains(string(source), strings.TrimSpace(line)) {
			t.Errorf("the example lacks the guide's %q", line)
		}
	}
}
