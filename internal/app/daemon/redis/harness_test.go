package redis

import (
	"context"
	"crypto/tls"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/tabled/tabled/internal/app/backend"
	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/testkit/resp"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fixture is a server on embedded tables: t has one partition, and wide has four.
type fixture struct {
	t       *testing.T
	server  *Server
	address string
	tls     *tls.Config
	patches atomic.Int64
	tables  catalog.Catalog
}

type countingCatalog struct {
	catalog.Catalog
	patches *atomic.Int64
}

type countingWriter struct {
	catalog.Writer
	patches *atomic.Int64
}

func (c countingCatalog) Writer(ctx context.Context, name string) (catalog.Writer, error) {
	w, err := c.Catalog.Writer(ctx, name)
	return countingWriter{w, c.patches}, err
}

func (w countingWriter) Patch(ctx context.Context, p table.Patch[[]byte], conditions map[string]table.Condition, meta catalog.Metadata) (log.Position, error) {
	w.patches.Add(1)
	return w.Writer.Patch(ctx, p, conditions, meta)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start lets adjust change the fixture before it serves.
func start(t *testing.T, cfg Config, adjust ...func(*fixture)) *fixture {
	t.Helper()
	return startWith(t, catalog.Options{Sweep: true, StateTable: "state"}, cfg, adjust...)
}

func startWith(t *testing.T, opts catalog.Options, cfg Config, adjust ...func(*fixture)) *fixture {
	t.Helper()
	t.Parallel()
	opts.Views.Indexes = []table.Index{table.JSONIndex("city", "city")}
	tables, err := backend.Own(t.Context(), t.TempDir(), "", opts, backend.Security{})
	check(t, err)
	t.Cleanup(func() { check(t, tables.Close()) })
	for name, partitions := range map[string]int{"t": 1, "wide": 4, "shop.public.customers": 1} {
		check(t, tables.Create(t.Context(), name, catalog.CreateOptions{CreateOptions: log.CreateOptions{Partitions: partitions}}))
		reader, err := tables.Reader(t.Context(), name)
		check(t, err)
		check(t, reader.Ready(t.Context()))
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	f := &fixture{t: t, address: listener.Addr().String(), tables: tables}
	cfg.Catalog = countingCatalog{tables, &f.patches}
	f.server = New(cfg)
	for _, fn := range adjust {
		fn(f)
	}
	stopped := make(chan error, 1)
	go func() { stopped <- f.server.Serve(t.Context(), listener, f.tls) }()
	t.Cleanup(func() { check(t, <-stopped) })
	return f
}

type user struct {
	*resp.Client
	t *testing.T
}

func (f *fixture) dial() user {
	f.t.Helper()
	c, err := resp.Dial(f.address)
	check(f.t, err)
	f.t.Cleanup(func() { _ = c.Close() })
	return user{c, f.t}
}

// hears takes the next reply, which must be want, or start as want does before "...".
func (u user) hears(want string) {
	u.t.Helper()
	got, err := u.Receive()
	check(u.t, err)
	if start, open := strings.CutSuffix(want, "..."); got.String() != want && (!open || !strings.HasPrefix(got.String(), start)) {
		u.t.Fatalf("got %.300s, want %s", got, want)
	}
}

// runs takes lines such as `GET t:a => "1"`. One with no command awaits a push.
func (u user) runs(script string) {
	u.t.Helper()
	for line := range strings.Lines(strings.TrimSpace(script)) {
		command, want, _ := strings.Cut(line, "=>")
		if words := strings.Fields(command); len(words) > 0 {
			u.t.Log(words)
			check(u.t, u.Send(words))
		}
		u.hears(strings.TrimSpace(want))
	}
}

func (u user) isCutOff() {
	u.t.Helper()
	if got, err := u.Receive(); !resp.IsHangUp(err) {
		u.t.Fatalf("got %.200s and %v, want the connection closed", got, err)
	}
}
