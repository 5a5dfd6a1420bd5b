// Package params carries in a context the parameters that each commit starts with,
// for the two packages that make commits.
package params

import (
	"context"
	"maps"
)

type key struct{}

// With returns a context that has a copy of params, in place of any that ctx has.
func With(ctx context.Context, params map[string]string) context.Context {
	return context.WithValue(ctx, key{}, maps.Clone(params))
}

// Into sets the context's parameters in empty, and returns it.
func Into[P interface {
	Set(name, value string) error
}](ctx context.Context, empty P) P {
	params, _ := ctx.Value(key{}).(map[string]string)
	for name, value := range params {
		_ = empty.Set(name, value) // only a repeated name fails
	}
	return empty
}
