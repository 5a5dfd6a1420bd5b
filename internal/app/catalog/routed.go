package catalog

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/tabled/tabled/internal/app/doctor"
	"github.com/tabled/tabled/statestore"
	"github.com/tabled/tabled/table"
)

// Routed is a [Catalog] whose tables lie in several others, which it owns. Its
// fields must not change once it is in use.
type Routed struct {
	// Main has component state, and every table that is not in ByName.
	Main   Catalog
	ByName map[string]Catalog
}

func (r Routed) home(name string) Catalog {
	if c := r.ByName[name]; c != nil {
		return c
	}
	return r.Main
}

// Tables implements [Catalog]. It takes those in ByName to exist, so that their
// logs cannot fail it.
func (r Routed) Tables(ctx context.Context) ([]string, error) {
	names, err := r.Main.Tables(ctx)
	if err != nil {
		return nil, err
	}
	names = slices.AppendSeq(names, maps.Keys(r.ByName))
	slices.Sort(names)
	return slices.Compact(names), nil
}

// Statuses implements [Catalog].
func (r Routed) Statuses(ctx context.Context) (map[string]table.Status, error) {
	all := map[string]table.Status{}
	for _, c := range r.catalogs() {
		statuses, err := c.Statuses(ctx)
		if err != nil {
			return nil, err
		}
		maps.Copy(all, statuses)
	}
	return all, nil
}

// Shape implements [Catalog].
func (r Routed) Shape(ctx context.Context, name string) (Shape, error) {
	return r.home(name).Shape(ctx, name)
}

// Create implements [Catalog].
func (r Routed) Create(ctx context.Context, name string, opts CreateOptions) error {
	return r.home(name).Create(ctx, name, opts)
}

// Reader implements [Catalog].
func (r Routed) Reader(ctx context.Context, name string) (Reader, error) {
	return r.home(name).Reader(ctx, name)
}

// Writer implements [Catalog].
func (r Routed) Writer(ctx context.Context, name string) (Writer, error) {
	return r.home(name).Writer(ctx, name)
}

// Compact implements [Catalog].
func (r Routed) Compact(ctx context.Context, name string) error {
	return r.home(name).Compact(ctx, name)
}

// Doctor implements [Catalog].
func (r Routed) Doctor(ctx context.Context, name string, opts doctor.Options) (doctor.Report, error) {
	return r.home(name).Doctor(ctx, name, opts)
}

// States implements [Catalog].
func (r Routed) States(scope statestore.Scope) States { return r.Main.States(scope) }

// Close implements [Catalog].
func (r Routed) Close() (err error) {
	for _, c := range r.catalogs() {
		err = errors.Join(err, c.Close())
	}
	return err
}

func (r Routed) catalogs() []Catalog {
	all := []Catalog{r.Main}
	for _, c := range r.ByName {
		if !slices.Contains(all, c) {
			all = append(all, c)
		}
	}
	return all
}
