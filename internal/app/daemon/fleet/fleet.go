// Package fleet is a [catalog.Catalog] whose tables are spread over several daemons.
// docs/fleet.md is its manual.
//
// A table's partitions fall into shards, and rendezvous hashing gives each shard to some
// hosts. A read sends a request to a holder of each shard that it needs. The holder answers
// from its own view or refuses, so nothing is forwarded twice, and hosts need not agree on
// who holds what. Each answer has a head: the shard's position, and which partitioners
// explain its keys. While one explains them in every shard, a key has one source and one
// shard to ask. Otherwise every shard is asked, for its tombstones too.
package fleet

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/http"
	"sync"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/table"
)

// Config describes a fleet, and this daemon's place in it.
type Config struct {
	// Hosts are the URLs of all its daemons, as [ParseHost] gives them. Self is one of them.
	Hosts []string
	Self  string
	// Replicas is how many hosts hold each shard. Shards is the most that a table has.
	Replicas, Shards int
	// Token, unless empty, goes with each request to a peer.
	Token string
	// TLS is for https hosts. Nil trusts the system's authorities.
	TLS *tls.Config
	// ReadOnly refuses the writes that peers forward.
	ReadOnly bool
	Logger   *slog.Logger
}

// Fleet is this daemon's part of a fleet. What needs no view is left to the local catalog.
type Fleet struct {
	catalog.Routed
	cfg    Config
	hosts  []*host
	client *http.Client
	tables map[string]*shardedTable

	end     context.CancelFunc
	pollers sync.WaitGroup
}

// New spreads the named tables of a local catalog, which must have [catalog.Options.Sharded]
// set, and which it then owns. It starts to load this host's shards.
func New(local catalog.Routed, names []string, cfg Config) (*Fleet, error) {
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	f := &Fleet{Routed: local, cfg: cfg, client: newClient(cfg.TLS), tables: map[string]*shardedTable{}}
	for i, url := range cfg.Hosts {
		f.hosts = append(f.hosts, &host{url: url, number: i, self: url == cfg.Self})
	}
	for _, name := range names {
		home, ok := local.ShardedHome(name)
		if !ok {
			return nil, fmt.Errorf("%q is not in this process, so it cannot be spread", name)
		}
		f.tables[name] = newShardedTable(f, name, home)
	}
	life, end := context.WithCancel(context.Background())
	f.end = end
	for _, t := range f.tables {
		for _, h := range f.hosts {
			f.pollers.Go(func() { t.keepPolling(life, h) })
		}
	}
	return f, nil
}

func (f *Fleet) table(name string) (*shardedTable, error) {
	if t := f.tables[name]; t != nil {
		return t, nil
	}
	return nil, fmt.Errorf("%w: %.250q; name it to `tabled serve` on every host", api.ErrNotServed, name)
}

// Reader implements [catalog.Catalog]. No read of a reader is older than its last, or than
// what it has waited for.
func (f *Fleet) Reader(ctx context.Context, name string) (catalog.Reader, error) {
	t, err := f.table(name)
	if err == nil {
		_, err = t.current(ctx)
	}
	if err != nil {
		return nil, err
	}
	return t.home.WithKeyFormat(name, &reader{table: t}), nil
}

// Writer implements [catalog.Catalog].
func (f *Fleet) Writer(ctx context.Context, name string) (catalog.Writer, error) {
	t, err := f.table(name)
	if err != nil {
		return nil, err
	}
	plain, err := f.Routed.Writer(ctx, name)
	if err != nil {
		return nil, err
	}
	return writer{plain, t}, nil
}

// Statuses implements [catalog.Catalog], from what the hosts last reported.
func (f *Fleet) Statuses(context.Context) (map[string]table.Status, error) {
	statuses := map[string]table.Status{}
	for name, t := range f.tables {
		statuses[name] = t.status()
	}
	return statuses, nil
}

// Close implements [catalog.Catalog].
func (f *Fleet) Close() error {
	f.end()
	f.pollers.Wait()
	defer f.client.CloseIdleConnections()
	return f.Routed.Close()
}
