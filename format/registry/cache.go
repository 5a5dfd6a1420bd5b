package registry

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/singleflight"
)

// cache holds compiled schemas, and loads each once for all who wait for it.
type cache struct {
	ready   sync.Map // of *schema, by schemaID
	loading singleflight.Group
}

var errAbandoned = errors.New("the caller that began the load gave up")

// get keeps no failure. A load ends with the context of the caller that began it,
// and another caller then begins again.
func (c *cache) get(ctx context.Context, id schemaID, load func(context.Context, schemaID) (*schema, error)) (*schema, error) {
	for {
		if s, ok := c.ready.Load(id); ok {
			return s.(*schema), nil
		}
		if err := c.fill(ctx, id, load); err != nil && !errors.Is(err, errAbandoned) {
			return nil, err
		}
	}
}

func (c *cache) fill(ctx context.Context, id schemaID, load func(context.Context, schemaID) (*schema, error)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	loaded := c.loading.DoChan(fmt.Sprintf("%#v", id), func() (any, error) {
		if _, ok := c.ready.Load(id); ok { // another load ended just before this one began
			return nil, nil
		}
		s, err := load(ctx, id)
		if err == nil {
			c.ready.Store(id, s)
		} else if ctx.Err() != nil {
			err = errAbandoned
		}
		return nil, err
	})
	select {
	case result := <-loaded:
		return result.Err
	case <-ctx.Done():
		return ctx.Err()
	}
}
