package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tabled/tabled/cmd/tabled/internal/shape"
	"github.com/tabled/tabled/internal/catalog"
	"github.com/tabled/tabled/internal/jsonl"
	"github.com/tabled/tabled/table"
)

func TestRegistry(t *testing.T) {
	t.Parallel()
	const row = `{"type":"record","name":"Row","fields":[{"name":"id","type":"int"}]}`
	schemas := map[string]string{
		"1": row,
		"2": `{"type":"record","name":"Envelope","fields":[{"name":"before","type":["null",` + row + `]},{"name":"after","type":["null","Row"]},` +
			`{"name":"source","type":{"type":"record","name":"Source","fields":[{"name":"connector","type":"string"}]}},{"name":"op","type":"string"}]}`,
	}
	var down atomic.Bool
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch user, password, _ := r.BasicAuth(); {
		case down.Load():
			w.WriteHeader(http.StatusServiceUnavailable)
		case user != "app" || password != "hunter2":
			w.WriteHeader(http.StatusUnauthorized)
		default:
			_, _ = fmt.Fprintf(w, `{"schema":%q}`, schemas[strings.TrimPrefix(r.URL.Path, "/schemas/ids/")])
		}
	}))
	defer registry.Close()

	dir := t.TempDir()
	expect := func(line string, wants ...string) {
		t.Helper()
		got := transcript(t, dir, strings.Fields(line)...)
		for _, want := range wants {
			if !strings.Contains(got, want) || strings.Contains(got, "hunter") {
				t.Errorf("tabled %s gave %s\nwant %q in it, and no password", line, got, want)
			}
		}
	}
	// In Avro, 42 is "T".
	event := jsonl.Entry{Row: table.Row[[]byte]{Key: "\x00\x00\x00\x00\x01T", Value: []byte("\x00\x00\x00\x00\x02\x00\x02T\x0amysql\x02c")}}
	for name, data := range map[string][]byte{"events.jsonl": event.Append(nil), "password": []byte("hunter2\n")} {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	expect("import t events.jsonl", "exit 0")
	expect("get t 42", "exit 1", "--format registry --registry URL")
	expect("get t 42 --format debezium", "exit 2", "give --registry URL")
	get := "get t 42 --registry " + registry.URL + " --registry-username app --format "
	expect(get+"registry --registry-password hunter3 --stall-timeout 1ms", "exit 2", "is waiting", "stuck", "401", "--stall-timeout")
	expect(get+"registry --registry-password-file password", "exit 0", `"after":{"id":42}`)
	down.Store(true) // the schemas are kept, for any view
	expect(get+"debezium --registry-password-file password", "exit 0", "stdout: {\"id\":42}\n")

	// A stored view that meets a new schema does not answer from what it has.
	expect("put t AAAAAANU x --key-base64", "exit 0")
	expect(get+"registry --registry-password-file password --stall-timeout 1ms", "exit 2", "stuck", "503")
}

type statusReader struct {
	catalog.Reader
	status func() table.Status
}

func (r statusReader) Status(context.Context) (table.Status, error) { return r.status(), nil }

func TestOnlyAStuckViewIsGivenUpOn(t *testing.T) {
	for name, c := range map[string]struct {
		status      table.Status
		moves       bool
		limit       time.Duration
		told, stuck bool
	}{
		"a long load":          {status: table.Status{State: table.StateLoading}, limit: time.Minute},
		"a long rebuild":       {status: table.Status{State: table.StateRebuilding, Error: "down"}, limit: time.Minute},
		"a load that gets on":  {status: table.Status{State: table.StateLoading, Error: "down"}, moves: true, limit: time.Minute, told: true},
		"a stall":              {status: table.Status{State: table.StateLoading, Error: "down"}, limit: time.Minute, told: true, stuck: true},
		"a stall and no limit": {status: table.Status{State: table.StateStale, Error: "down"}, told: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			var warnings []string
			ctx, stop := watchStalls(t.Context(), statusReader{status: func() table.Status {
				if c.moves {
					c.status.Records++
				}
				return c.status
			}}, c.limit, func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) })
			time.Sleep(time.Hour)
			stop()
			if stuck := errors.Is(context.Cause(ctx), errStalled); stuck != c.stuck || len(warnings) > 1 || strings.Contains(fmt.Sprint(warnings), "down") != c.told {
				t.Errorf("%s: stuck is %v, with the warnings %q", name, stuck, warnings)
			}
		})
	}
}

func TestATablesShapeOverTheDaemons(t *testing.T) {
	daemon := shape.Flags{
		Format:  shape.Format{Name: "debezium", Registry: "http://a", Unwrapped: true, Credentials: shape.Credentials{Username: "app"}},
		Indexes: []string{"city"}, Subset: "0",
	}
	over := func(settings string) (shape.Flags, catalog.Shape, error) {
		tables, err := parseServeConfig("[tables.t]\n"+settings, serveFlagSet(t))
		if err != nil {
			return shape.Flags{}, nil, err
		}
		flags, err := tables["t"].shapeOver(daemon)
		if err != nil {
			return flags, nil, err
		}
		view, err := flags.View(table.Options{})
		return flags, view.Shape, err
	}
	for settings, want := range map[string]catalog.Shape{
		"": {"format": "debezium", "registry": "http://a", "unwrapped": "true", "index city": "city", "subset": "0"},
		"format = 'none'\nsubset = 'all'\n[tables.t.indexes]":                {},
		"format = 'Registry'\nsubset = [5, 2, 4]\nindexes = {'a.b' = 'c,d'}": {"format": "registry", "registry": "http://a", "index a.b": "c,d", "subset": "2,4-5"},
	} {
		if _, got, err := over(settings); err != nil || !maps.Equal(got, want) {
			t.Errorf("%q gives %v, %v, want %v", settings, got, err, want)
		}
	}
	if flags, _, err := over("registry = 'http://b'"); err != nil || flags.Format.Credentials.IsSet() {
		t.Errorf("another registry gets the daemon's credentials, or %v", err)
	}
	for settings, want := range map[string]string{
		"subset = 3":                       "lists the partitions to hold",
		"subset = []":                      "lists the partitions to hold",
		"indexes = ['city']":               "not a section",
		"indexes = {at.city = 'x'}":        "needs quotes",
		"format = 'none'\nraw-keys = true": "no format",
		"registry-password = 'hunter2'":    "no user",
	} {
		if _, _, err := over(settings); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", settings, err, want)
		}
	}
}
