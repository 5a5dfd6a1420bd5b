package fleet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/table"
)

// snapshotSilence is how long a peer may take over a piece of a snapshot, which has no heartbeats.
const snapshotSilence = time.Minute

// WriteSnapshot refuses, since no host has the whole table.
func (r *reader) WriteSnapshot(context.Context, io.Writer) error {
	return fmt.Errorf("%w: %q is spread over a fleet, and a snapshot is of one shard; give each host --snapshot-to, and it writes those of its shards", errors.ErrUnsupported, r.table.name)
}

// view returns this host's view of a shard, which a peer seeds if it is new.
func (t *shardedTable) view(ctx context.Context, s catalog.Shard) (catalog.ShardView, error) {
	return t.home.Shard(ctx, t.name, s, func() table.Seed {
		return table.SeedFromStream("a peer", func(ctx context.Context) (io.ReadCloser, error) { return t.openSnapshot(ctx, s) })
	})
}

// openSnapshot asks every other host, since one that is about to lose the shard has it too.
func (t *shardedTable) openSnapshot(ctx context.Context, of catalog.Shard) (io.ReadCloser, error) {
	l := t.layout.Load()
	for _, h := range ranked(t.fleet.hosts, t.name, of.First) {
		req := request{Op: opHead, Table: t.name, Shard: of, Partitions: l.partitions, Settings: l.settings}
		holds := false
		if !h.self {
			for _, err := range t.fleet.call(ctx, h, req) { // which soon gives up on a host that is silent
				holds = err == nil
			}
		}
		if req.Op = opSnapshot; holds {
			if body, err := t.fleet.post(ctx, h, req, snapshotSilence); err == nil {
				return body, nil
			}
		}
	}
	return nil, errors.New("no other host has the shard ready")
}

func (f *Fleet) serveSnapshot(ctx context.Context, req request, out *frameWriter) error {
	view, err := f.viewFor(ctx, req)
	if err == nil {
		err = view.WriteSnapshot(ctx, out)
	}
	if err != nil && out.begun {
		f.cfg.Logger.Warn("a snapshot for a peer broke off", "table", req.Table, "shard", req.Shard.First, "error", err)
		return nil // the peer finds it cut short
	}
	return err
}
