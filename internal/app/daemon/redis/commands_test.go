package redis

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// What Redis has too is compared with it in integration/. These are the differences.
func TestJSONRows(t *testing.T) {
	start(t, Config{}).dial().runs(`
		SET t:a {"id":1.50,"n":"Zoë","no":null,"ok":true,"l":[1,{"x":2}]} => +OK
		TYPE t:a => +hash
		HGETALL t:a => *["id" "1.50" "n" "Zoë" "ok" "true" "l" "[1,{\"x\":2}]"]
		HGET t:a no => $nil
		JSON.GET t:a $.l[-1].x => "[2]"
		JSON.GET t:a .n => "\"Zoë\""
		JSON.GET t:a $.id $.gone => "{\"$.id\":[1.50],\"$.gone\":[]}"
		JSON.GET t:a gone => -ERR Path 'gone' does not exist
		JSON.GET t:a $..x => -ERR tabled lacks the path...
		HSET t:a id 2 ok false n 7 new <8> => :1
		HDEL t:a l no => :1
		HINCRBY t:a visits 3 => :3
		GET t:a => "{\"id\":2,\"n\":\"7\",\"no\":null,\"ok\":false,\"new\":\"<8>\",\"visits\":3}"
		HSET t:a n ` + "\xff" + ` => -ERR a hash is stored as JSON...
		SET t:b {"cut": => +OK
		HGETALL t:b => -WRONGTYPE...
		JSON.GET t:b => -WRONGTYPE...`)
}

func TestLockIsReleasedOnlyByItsHolder(t *testing.T) {
	start(t, Config{}).dial().runs(`
		SET t:lock me NX PX 100000 => +OK
		SET t:lock you IFEQ other => $nil
		SET t:lock mine IFEQ me KEEPTTL => +OK
		DELIFEQ t:lock me => :0
		DELIFEQ t:lock mine => :1
		EVAL script 0 => -ERR unknown command 'EVAL'; tabled runs no scripts...`)
}

func TestUnknownTablesAndCommands(t *testing.T) {
	start(t, Config{}).dial().runs(`
		GET plain => -ERR the key "plain" names no table; a key is written TABLE:KEY...
		SET plain 1 => -ERR the key "plain" names no table...
		GET nope:a => -ERR no table "nope" is served; a key is written TABLE:KEY...
		MGET t:a nope:a => -ERR no table "nope"...
		DEL nope:a => -ERR no table "nope"...
		SET ../up:a 1 => -ERR no table "../up"...
		SCAN 0 MATCH nope:* => -ERR no table "nope"...
		SCAN 12345 => -ERR invalid cursor...
		LPUSH t:a 1 => -ERR unknown command 'LPUSH'...
		SET nope:a 1 => +OK
		FLUSHALL => -ERR tabled never empties a table...
		GET nope:a => "1"`)
}

func TestNamedTablesHaveShortNames(t *testing.T) {
	start(t, Config{OnlyNamed: true, Tables: []string{"shop.public.customers", "t"}}).dial().runs(`
		SET customers:42 Ann => +OK
		GET shop.public.customers:42 => "Ann"
		KEYS * => *["customers:42"]
		GET wide:a => -ERR no table "wide"...
		SET wide:a 1 => -ERR no table "wide"...`)
	if short := newTables(Config{OnlyNamed: true, Tables: []string{"a.x", "b.x", "c.y", "y"}}).short; len(short) > 0 {
		t.Errorf("these could mean two tables: %v", short)
	}
}

func TestWhatIsNotAtomicIsRefused(t *testing.T) {
	start(t, Config{}).dial().runs(`
		MSET wide:a 1 wide:b 1 wide:c 1 wide:d 1 wide:e 1 => -ERR...
		MSET t:a 1 wide:a 1 => -ERR...
		MULTI => +OK
		SET t:a 1 EX 100 => +QUEUED
		SET t:b 1 => +QUEUED
		EXEC => -ERR...
		MULTI => +OK
		SET wide:a 1 => +QUEUED
		SET wide:b 1 => +QUEUED
		SET wide:c 1 => +QUEUED
		SET wide:d 1 => +QUEUED
		EXEC => -ERR...
		DBSIZE => :0
		SET wide:a 1 => +OK
		SET wide:d 1 => +OK
		MULTI => +OK
		GET wide:a => +QUEUED
		GET t:a => +QUEUED
		EXEC => *["1" $nil]
		DEL wide:a wide:b wide:c wide:d wide:e => :2
		DBSIZE => :0`)
}

func TestWatch(t *testing.T) {
	f := start(t, Config{})
	a, b := f.dial(), f.dial()
	a.runs("WATCH t:k => +OK\n MULTI => +OK\n SET t:other 1 => +QUEUED")
	b.runs("SET t:k 1 => +OK")
	a.runs("EXEC => *nil\n GET t:other => $nil")
}

func TestWritesKeepHeaders(t *testing.T) {
	f := start(t, Config{})
	w, err := f.tables.Writer(t.Context(), "t")
	check(t, err)
	_, err = w.Patch(t.Context(), table.Patch[[]byte]{Set: map[string][]byte{"a": []byte("1")}}, nil, catalog.Metadata{Headers: []log.Header{{Key: "h", Value: []byte("v")}}})
	check(t, err)
	f.dial().runs("EXPIRE t:a 100 => :1\n INCR t:a => :2\n PERSIST t:a => :1")
	r, err := f.tables.Reader(t.Context(), "t")
	check(t, err)
	if row, _, err := r.Row(t.Context(), "a"); err != nil || len(row.Headers) != 1 || string(row.Headers[0].Value) != "v" {
		t.Errorf("%+v, %v", row, err)
	}
}

func TestPipelineSharesPatches(t *testing.T) {
	f := start(t, Config{})
	u := f.dial()
	var pipeline [][]string
	for i := range 100 {
		pipeline = append(pipeline, []string{"SET", fmt.Sprint("wide:", i), "v"})
	}
	check(t, u.Send(pipeline...))
	for range pipeline {
		u.hears("+OK")
	}
	if n := f.patches.Load(); n > 10 {
		t.Errorf("100 writes took %d patches", n)
	}
	check(t, u.Send([]string{"SET", "t:a", "1"}, []string{"SET", "t:big", strings.Repeat("x", 15<<20)}, []string{"INCR", "t:a"}, []string{"GET", "t:a"}))
	u.runs("=> +OK\n => -ERR...\n => :2\n => \"2\"")
}

func TestConcurrentIncrementsAllCount(t *testing.T) {
	f := start(t, Config{})
	var wg sync.WaitGroup
	for range 8 {
		u := f.dial()
		wg.Go(func() {
			for range 10 {
				if got, err := u.Do("INCR", "t:n"); err != nil || got.Kind != ':' {
					t.Error(got, err)
				}
			}
		})
	}
	wg.Wait()
	if f.dial().runs(`GET t:n => "80"`); f.patches.Load() != 80 {
		t.Errorf("80 increments took %d patches, so they did not queue", f.patches.Load())
	}
}

func TestScanGoesOnOverAnyConnection(t *testing.T) {
	f := start(t, Config{}, func(f *fixture) { f.server.limits.rows = 3 })
	f.dial().runs(`
		MSET t:a 1 t:b 1 t:c {} => +OK
		SET wide:a 1 => +OK
		KEYS * => -ERR KEYS looks through at most 3 rows...
		KEYS t:[ab] => *["t:a" "t:b"]
		SCAN 0 MATCH t:* TYPE hash => *["0" *["t:c"]]`)
	var found []string
	for cursor := "0"; len(found) == 0 || cursor != "0"; {
		page, err := f.dial().Do("SCAN", cursor, "COUNT", "1")
		check(t, err)
		cursor, found = page.Items[0].Text, append(found, page.Items[1].Items[0].Text)
	}
	if !slices.Equal(found, []string{"t:a", "t:b", "t:c", "wide:a"}) {
		t.Error(found)
	}
}

func TestOwnCommands(t *testing.T) {
	u := start(t, Config{}).dial()
	u.runs(`
		HSET t:1 city Oslo => :1
		HSET t:2 city Oslo => :1
		HSET t:3 city Rome => :1
		TABLED.COUNT t => :3
		TABLED.COUNT t city Oslo => :2
		TABLED.LOOKUP t city Oslo LIMIT 1 => *["t:1" "{\"city\":\"Oslo\"}"]
		TABLED.LOOKUP t city Oslo AFTER t:1 => *["t:2" "{\"city\":\"Oslo\"}"]
		TABLED.LOOKUP t nope Oslo => -ERR...
		TABLED.WAIT t => +OK
		TABLED.WAIT t nonsense => -ERR...`)
	at, err := u.Do("TABLED.POSITION", "t")
	check(t, err)
	u.runs("TABLED.WAIT t " + at.Text + " => +OK\n TABLED.WAIT wide " + at.Text + " => -...")
}

// faultyCatalog has tables that fail as their names say.
type faultyCatalog struct{ catalog.Catalog }

type faultyReader struct {
	catalog.Reader
	whole, row error
}

func (faultyCatalog) Reader(_ context.Context, name string) (catalog.Reader, error) {
	switch name {
	case "loading":
		return faultyReader{whole: table.ErrNotReady, row: table.ErrNotReady}, nil
	case "stale":
		return faultyReader{whole: table.ErrBehind, row: table.ErrBehind}, nil
	case "unreadable":
		return faultyReader{row: &table.KeyError{Key: "a", Err: errors.New("two\r\n+lines")}}, nil
	}
	return nil, log.ErrUnavailable
}

func (faultyReader) Ready(ctx context.Context) error    { <-ctx.Done(); return ctx.Err() }
func (r faultyReader) Len(context.Context) (int, error) { return 0, r.whole }

func (r faultyReader) Row(context.Context, string) (table.Row[[]byte], bool, error) {
	return table.Row[[]byte]{}, false, r.row
}

func (r faultyReader) GetMany(context.Context, ...string) (map[string]table.Row[[]byte], error) {
	return nil, r.row
}

func TestFaultsAreNeverNil(t *testing.T) {
	u := start(t, Config{}, func(f *fixture) { f.server = New(Config{Catalog: faultyCatalog{f.tables}}) }).dial()
	for name, code := range map[string]string{"loading": "LOADING", "stale": "STALE", "unreadable": "UNREADABLE", "away": "UNAVAILABLE"} {
		for _, command := range []string{"GET K", "MGET K K", "EXISTS K", "HGETALL K", "TTL K", "TYPE K", "INCR K", "DEL K"} {
			u.runs(strings.ReplaceAll(command, "K", name+":a") + " => -" + code + " ...")
		}
	}
}

func TestManualHasEachCommand(t *testing.T) {
	manual, err := os.ReadFile("../../../../docs/redis.md")
	check(t, err)
	listed := map[string]bool{}
	for _, cell := range regexp.MustCompile("(?m)^\\| (`[A-Z].*?) \\|").FindAllSubmatch(manual, -1) {
		for _, name := range regexp.MustCompile("`([A-Z.]+)").FindAllSubmatch(cell[1], -1) {
			if listed[strings.ToLower(string(name[1]))] = true; findCommand(name[1]) == nil {
				t.Errorf("the manual has %s, and the server does not", name[1])
			}
		}
	}
	for name := range commands {
		if !listed[name] {
			t.Errorf("the manual's table lacks %s", name)
		}
	}
}

func TestRandomFields(t *testing.T) {
	start(t, Config{}).dial().runs(`
		HRANDFIELD t:h => $nil
		HRANDFIELD t:h -2 => *[]
		SET t:h {"a":1,"b":null} => +OK
		HRANDFIELD t:h => "a"
		HRANDFIELD t:h 0 => *[]
		HRANDFIELD t:h 5 WITHVALUES => *["a" "1"]
		HRANDFIELD t:h -2 => *["a" "a"]
		HRANDFIELD t:h -9223372036854775808 => -ERR the reply would pass...
		HRANDFIELD t:h 1 VALUES => -ERR syntax error
		HELLO 3 => %...
		HRANDFIELD t:h -2 WITHVALUES => *[*["a" "1"] *["a" "1"]]`)
}
