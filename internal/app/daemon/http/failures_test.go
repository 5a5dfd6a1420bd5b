package http

import (
	"context"
	"io/fs"
	"net/http"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/logio/disk"
	"github.com/tabled/tabled/log"
)

// smallDisk is a directory whose logs can write nothing while full is set.
type smallDisk struct {
	directory
	full *atomic.Bool
}

func (d smallDisk) Open(ctx context.Context, name string, forWriting bool) (log.Log, error) {
	return d.directory.Open(disk.With(ctx, smallFS{full: d.full}), name, forWriting)
}

type smallFS struct {
	disk.OS
	full *atomic.Bool
}

func (s smallFS) Open(name string, mode disk.Mode) (disk.File, error) {
	file, err := s.OS.Open(name, mode)
	return smallFile{file, s.full}, err
}

type smallFile struct {
	disk.File
	full *atomic.Bool
}

func (f smallFile) WriteAt(data []byte, at int64) (int, error) {
	if f.full.Load() {
		return 0, &fs.PathError{Op: "write", Path: "segment", Err: syscall.ENOSPC}
	}
	return f.File.WriteAt(data, at)
}

func TestAFullDiskIs507(t *testing.T) {
	var full atomic.Bool
	tables := catalog.NewLocal(smallDisk{directory: directory{root: t.TempDir()}, full: &full}, catalog.Options{StateTable: "tabled-state"})
	t.Cleanup(func() { check(t, tables.Close()) })
	d := start(t, Config{Catalog: tables})
	d.do("PUT /v1/tables/t/keys/a", "1").is(http.StatusOK)
	d.do("PUT /v1/state/cluster/c", `{}`).is(http.StatusOK)

	full.Store(true)
	for line, body := range map[string]string{
		"PUT /v1/tables/t/keys/a":    "2",
		"PUT /v1/tables/new/keys/a":  "2",
		"DELETE /v1/tables/t/keys/a": "",
		"PATCH /v1/tables/t":         `{"rows":[{"key":"a","value":"2"}],"conditions":[{"key":"a","version":"0:0"}]}`,
		"POST /v1/tables/t/records":  `{"records":[{"key":"a","value":"2"}]}`,
		"PUT /v1/state/cluster/c":    `{"a":"2"}`,
	} {
		d.do(line, body).fails(http.StatusInsufficientStorage, "disk_full", "no space left")
	}
	d.do("GET /v1/tables/t/keys/a?fresh=true", "").gives("1")

	full.Store(false)
	d.do("PUT /v1/tables/t/keys/a", "3").is(http.StatusOK)
	d.do("GET /v1/tables/t/keys/a?fresh=true", "").gives("3")
}

func TestTheTableOfStateRefusesPlainWrites(t *testing.T) {
	d := start(t, Config{})
	d.do("PUT /v1/state/cluster/c", `{"a":"1"}`).is(http.StatusOK)
	const state = " /v1/tables/tabled-state"
	for line, body := range map[string]string{
		"PUT" + state + "/keys/c/:a":    "2",
		"DELETE" + state + "/keys/c/:a": "",
		"PATCH" + state:                 `{"rows":[{"key":"c/:a","value":null}]}`,
		"POST" + state + "/records":     `{"records":[{"key":"c/:a","value":null}]}`,
		"POST" + state + "/doctor":      `{"delete_older_sources":true}`,
	} {
		d.do(line, body).fails(http.StatusUnprocessableEntity, "refused", "/v1/state")
	}
	d.do("GET /v1/state/cluster/c", "").gives(`{"version":0,"state":{"a":"1"}}` + "\n")
}

// silentLog does not tell its end while silent is set.
type silentLog struct {
	log.Log
	silent *atomic.Bool
}

func (l silentLog) End(ctx context.Context) (log.Position, error) {
	if l.silent.Load() {
		<-ctx.Done()
	}
	return l.Log.End(ctx)
}

func TestATimeoutNamesWhatItWaitedFor(t *testing.T) {
	var silent atomic.Bool
	tables := newCatalog(t, func(_ string, lg log.Log) log.Log { return silentLog{lg, &silent} })
	d := start(t, Config{Catalog: tables})
	for _, name := range []string{"t", "unwritten"} {
		d.do("PUT /v1/tables/"+name, "").is(http.StatusCreated)
		d.do("GET /v1/tables/"+name+"/count?wait=1m", "").is(http.StatusOK)
	}
	d.do("PUT /v1/state/cluster/c", `{}`).is(http.StatusOK)

	silent.Store(true)
	d.do("GET /v1/tables/t/count?fresh=true&wait=10ms", "").fails(http.StatusGatewayTimeout, "timeout", "waiting for the log to tell its end")
	d = start(t, Config{Catalog: tables}, func(l *limits) { l.work = 10 * time.Millisecond })
	for _, c := range []struct{ line, body, awaited string }{
		{"PUT /v1/tables/unwritten/keys/a", "1", "the log to take the write"},
		{"POST /v1/tables/unwritten/records", `{"records":[{"key":"a","value":"1"}]}`, "the log to take the write"},
		{"PATCH /v1/tables/t", `{"rows":[],"conditions":[{"key":"a","version":"absent"}]}`, "the view to check the conditions"},
		{"GET /v1/state/cluster/c", "", "the table of component state"},
	} {
		d.do(c.line, c.body).fails(http.StatusGatewayTimeout, "timeout", "timed out waiting for "+c.awaited)
	}
}
