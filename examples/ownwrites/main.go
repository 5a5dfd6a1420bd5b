// Ownwrites keeps a store that is derived from a table, the total of each
// customer's orders, and queries it with a bound so that it reads its own writes.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/tabled/tabled/log/embedded"
	"github.com/tabled/tabled/table"
)

func main() {
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "ownwrites:", err)
		os.Exit(1)
	}
}

// addToTotal handles an order, whose key is CUSTOMER/ID and whose value is its amount.
func addToTotal(c *table.ProcessorContext, u table.Update) error {
	customer, _, _ := strings.Cut(u.Key, "/")
	total, _, err := c.Get(customer)
	if err != nil {
		return err
	}
	c.Set(customer, strconv.AppendInt(nil, amount(total)-amount(u.Old)+amount(u.Value), 10))
	if record, ok := c.RecordMetadata(); ok {
		fmt.Printf("%s is at partition %d, offset %v\n", u.Key, record.Partition, record.Offset)
	}
	return nil
}

// amount takes an absent or malformed value for 0. An error would stop the view.
func amount(text []byte) int64 {
	n, _ := strconv.ParseInt(string(text), 10, 64)
	return n
}

func run(ctx context.Context) (err error) {
	dir, err := os.MkdirTemp("", "tabled-ownwrites-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	lg, err := embedded.Open(ctx, embedded.Config{Dir: dir})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lg.Close()) }()
	orders, err := table.Open(ctx, lg, table.String(), table.Options{
		Processors: []table.Processor{{Name: "totals", Process: addToTotal}},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, orders.Close()) }()

	writer := table.NewWriter(lg, table.String(), table.WriterOptions{})
	for _, order := range [][2]string{{"acme/1", "30"}, {"acme/2", "12"}, {"acme/1", "25"}} {
		written, err := writer.Put(ctx, order[0], order[1])
		if err != nil {
			return err
		}
		var total []byte
		seen, err := orders.Query(ctx, "totals", table.Bound{AtLeast: written}, func(totals *table.Derived) (err error) {
			total, _, err = totals.Get("acme")
			return err
		})
		if err != nil {
			return err
		}
		fmt.Printf("acme's total is %s before offset %v\n", total, seen.Offset(0))
	}
	return nil
}
