package registry_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/tabled/tabled/format/registry"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
	"github.com/tabled/tabled/table"
)

func Example() {
	ctx := context.Background()
	dir := must(os.MkdirTemp("", "tabled-example-"))
	defer os.RemoveAll(dir)

	// A registry, and a topic that holds {"id":42} and {"name":"Ada"} in Avro.
	server := srfake.New()
	defer server.Close()
	server.SeedSchema("people-key", 1, 1, sr.Schema{Schema: intKey})
	server.SeedSchema("people-value", 1, 2, sr.Schema{Schema: person})
	lg := must(embedded.Open(ctx, embedded.Config{Dir: filepath.Join(dir, "log")})) // or kafka.Open
	defer lg.Close()
	must(lg.Append(ctx, 0, []log.Record{{Key: framed(1, long(42)), Value: framed(2, text("Ada"))}}, nil))

	decoder, err := registry.Open(registry.Config{URL: server.URL(), Dir: filepath.Join(dir, "schemas")})
	if err != nil {
		panic(err)
	}
	defer decoder.Close()

	type Person struct{ Name string }
	people, err := table.Open(ctx, lg, table.JSON[Person](), table.Options{Mapping: decoder.Mapping()})
	if err != nil {
		panic(err)
	}
	defer people.Close()
	fmt.Println(people.Get("42"))
	// Output: {Ada} true <nil>
}
