// Enrich adds product names to a stream of orders. The catalog is too large for
// one worker, so each holds some of its partitions, and of each product only the
// name.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/memory"
	"github.com/tabled/tabled/table"
)

func main() {
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "enrich:", err)
		os.Exit(1)
	}
}

type product struct{ Name, Description string }

// nameOnly projects a product to its name. Change the version with the function,
// so that a view on disk is loaded afresh.
var nameOnly = table.Mapping{Name: "name-only", Version: "1", Map: func(_ context.Context, r log.Record) (table.Mapped, error) {
	if r.Value == nil {
		return table.Mapped{Key: r.Key}, nil // a tombstone
	}
	var p product
	err := json.Unmarshal(r.Value, &p)
	return table.Mapped{Key: r.Key, Value: []byte(p.Name), Err: err}, nil
}}

// enrich prints the names of some products. catalogAt is the position that the
// order's sender had seen, so a product that was added just now is not missed.
func enrich(ctx context.Context, names *table.View[string], catalogAt log.Position, skus []string) error {
	if err := names.WaitFor(ctx, catalogAt); err != nil {
		return err
	}
	rows, err := names.GetMany(skus...)
	if err != nil {
		return err
	}
	for _, sku := range skus {
		if row, ok := rows[sku]; ok {
			fmt.Println(sku, "is", row.Value)
		} else {
			fmt.Println(sku, "is not in the catalog")
		}
	}
	return nil
}

func run(ctx context.Context) (err error) {
	const partitions = 4
	mine := []int{0, 1}
	lg, err := memory.New(log.CreateOptions{Partitions: partitions})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lg.Close()) }()
	// With a Dir, the view is on disk and may be larger than memory.
	names, err := table.Open(ctx, lg, table.String(), table.Options{Subset: mine, Mapping: nameOnly})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, names.Close()) }()

	catalog := table.NewWriter(lg, table.JSON[product](), table.WriterOptions{})
	written, err := catalog.Patch(ctx, table.Patch[product]{Set: map[string]product{
		"p0": {"green tea", "Steamed, rolled and dried."},
		"p1": {"a cup", "Holds 200 ml."},
		"p4": {"a kettle", "Boils a litre in three minutes."},
	}})
	if err != nil {
		return err
	}

	// One key of another worker would fail the whole of GetMany.
	var skus []string
	for _, sku := range []string{"p0", "p1", "p4", "p6"} {
		if partition := lg.Route(sku, partitions); slices.Contains(mine, partition) {
			skus = append(skus, sku)
		} else {
			fmt.Println(sku, "is for the worker with partition", partition)
		}
	}
	return enrich(ctx, names, written, skus)
}
