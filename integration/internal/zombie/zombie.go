// Package zombie deletes a key while a peer's table and ours are not looking,
// has the broker purge the tombstone, and reports what each table then holds.
package zombie

import (
	"context"
	"errors"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// Outcome lists which of the keys a, b and c each table has. b was deleted.
type Outcome struct {
	// Log is what a new reader finds.
	Log []string
	// Peer and Ours are the tables that had b before.
	Peer, Ours []string
	// Goka is a second such peer, on Kafka.
	Goka []string
	// Told are the keys whose delete reached a watch of ours, if one ran.
	Told []string
}

// story is the range of the keys that matter. Others sort after it.
var story = table.Range{To: "d"}

// keysOf opens a view, lists its keys and closes it.
func keysOf(ctx context.Context, lg log.Log, opts table.Options) ([]string, error) {
	view, err := table.Open(ctx, lg, table.String(), opts)
	if err != nil {
		return nil, err
	}
	keys, err := keysIn(ctx, view)
	return keys, errors.Join(err, view.Close())
}

func keysIn(ctx context.Context, view *table.View[string]) (keys []string, err error) {
	for key, err := range view.Keys(ctx, story) {
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	return keys, nil
}

func patch(ctx context.Context, lg log.Log, set []string, remove ...string) error {
	p := table.Patch[string]{Set: map[string]string{}, Delete: remove}
	for _, key := range set {
		p.Set[key] = "1"
	}
	_, err := table.NewWriter(lg, table.String(), table.WriterOptions{}).Patch(ctx, p)
	return err
}
