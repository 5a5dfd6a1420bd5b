// Orders joins each order with its customer, who may have been written only just before.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/memory"
	"github.com/tabled/tabled/table"
)

func main() {
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "orders:", err)
		os.Exit(1)
	}
}

type order struct{ Customer, Item string }

func run(ctx context.Context) (err error) {
	// On a broker, give both logs one Client, so that they share its connections.
	customerLog, customerErr := memory.New(log.CreateOptions{})
	orderLog, orderErr := memory.New(log.CreateOptions{})
	pool, poolErr := table.NewPool(table.PoolOptions{}) // one cache and one load budget, of the usual sizes
	if err := errors.Join(customerErr, orderErr, poolErr); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, customerLog.Close(), orderLog.Close()) }()
	customers, err := table.Open(ctx, customerLog, table.String(), table.Options{Pool: pool})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, customers.Close()) }()
	orders, err := table.Open(ctx, orderLog, table.JSON[order](), table.Options{Pool: pool})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, orders.Close()) }()

	if _, err := table.NewWriter(customerLog, table.String(), table.WriterOptions{}).Put(ctx, "c1", "Ada"); err != nil {
		return err
	}
	if _, err := table.NewWriter(orderLog, table.JSON[order](), table.WriterOptions{}).Put(ctx, "o1", order{"c1", "a kettle"}); err != nil {
		return err
	}

	for change, err := range orders.Watch(ctx, table.WatchOptions{}) {
		if err != nil {
			return err
		} else if change.Kind != table.Existing && change.Kind != table.Put {
			continue
		}
		// The two views follow their logs apart, so a plain Get could miss the customer.
		name, found, err := customers.GetFresh(ctx, change.Value.Customer)
		if err == nil && found {
			fmt.Println(name, "has ordered", change.Value.Item)
		}
		return err // a real service goes on
	}
	return nil
}
