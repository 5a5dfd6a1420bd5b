package embedded_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
)

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "users")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)

	lg, err := embedded.Open(ctx, embedded.Config{Dir: dir})
	if err != nil {
		panic(err)
	}
	defer lg.Close()

	for _, name := range []string{"Ada", "Grace"} {
		if _, err := lg.Append(ctx, 0, []log.Record{{Key: []byte("42"), Value: []byte(name)}}, nil); err != nil {
			panic(err)
		}
	}
	if err := lg.Compact(ctx); err != nil {
		panic(err)
	}

	err = lg.Read(ctx, log.Position{}, nil, func(b *log.Batch) error {
		for _, r := range b.Records {
			fmt.Printf("offset %v: %s = %s\n", r.Offset, r.Key, r.Value)
		}
		if b.Next == b.End {
			return io.EOF // or go on, and wait for more
		}
		return nil
	})
	if !errors.Is(err, io.EOF) {
		panic(err)
	}
	// Output: offset 1: 42 = Grace
}
