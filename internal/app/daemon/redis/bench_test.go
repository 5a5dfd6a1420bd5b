package redis

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tabled/tabled/internal/app/backend"
	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/testkit/resp"
)

// BenchmarkGet is all of a GET but the socket.
func BenchmarkGet(b *testing.B) {
	tables, err := backend.Own(b.Context(), b.TempDir(), "", catalog.Options{}, backend.Security{})
	if err != nil {
		b.Fatal(err)
	}
	defer tables.Close()
	s := New(Config{Catalog: tables})
	s.hub = &hub{}
	c := &conn{server: s, ctx: b.Context(), permission: mayWrite}
	var p parser
	answer := func(input []byte) {
		args, _, _ := p.next(input, s.limits.command)
		c.out.buf = c.out.buf[:0]
		c.dispatch(args)
		c.finishBatch()
	}
	value := strings.Repeat("v", 100)
	answer(resp.Encode([]string{"SET", "users:000000000042", value}))
	input := resp.Encode([]string{"GET", "users:000000000042"})
	for b.ReportAllocs(); b.Loop(); {
		answer(input)
	}
	if string(c.out.buf) != fmt.Sprintf("$100\r\n%s\r\n", value) {
		b.Fatalf("%q", c.out.buf)
	}
}
