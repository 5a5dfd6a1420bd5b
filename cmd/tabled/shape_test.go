package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tabled/tabled/internal/app/rowio/jsonl"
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
	expect("get t 42", "exit 1", "--format debezium --registry URL")
	expect("get t 42 --format debezium", "exit 2", "give --registry URL")
	get := "get t 42 --registry " + registry.URL + " --registry-username app --format "
	expect(get+"registry --registry-password hunter3 --stall-timeout 1ms", "exit 2", "is waiting", "stuck", "401", "--stall-timeout")
	expect(get+"registry --registry-password-file password", "exit 0", `"after":{"id":42}`)
	down.Store(true) // the schemas are kept, for any view
	expect(get+"debezium --registry-password-file password", "exit 0", "stdout: {\"id\":42}\n")

	// A stored view that meets a new schema does not answer from what it has.
	expect("put t AAAAAANU x --key-base64 --any-encoding", "exit 0")
	expect(get+"registry --registry-password-file password --stall-timeout 1ms", "exit 2", "stuck", "503")
}
