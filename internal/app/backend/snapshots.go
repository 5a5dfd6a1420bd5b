package backend

import (
	"context"
	"errors"
	"io"
	"net/url"
	"strings"

	"github.com/tabled/tabled/internal/app/credential"

	"github.com/tabled/tabled/snapshot/s3"
	"github.com/tabled/tabled/table"

	remote "github.com/tabled/tabled/internal/app/daemon/client"
)

// SnapshotStore returns the store at a directory or an s3:// URL, without touching it.
// No error repeats the URL, which may hold a secret.
func SnapshotStore(where string) (table.SnapshotStore, error) {
	if where != "" && !urlPattern.MatchString(where) {
		return table.SnapshotDir(where), nil
	}
	u, err := url.Parse(where)
	if err != nil || u.Scheme != "s3" || u.User != nil || u.Port() != "" {
		return nil, errors.New("snapshots are in a directory, or at s3://bucket/prefix[?endpoint=URL&region=NAME&iam=on]; the keys come from AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	query, err := url.ParseQuery(u.RawQuery)
	cfg := s3.Config{Bucket: u.Host, Prefix: u.Path, Endpoint: query.Get("endpoint"), Region: query.Get("region")}
	if cfg.UseRole = query.Get("iam") == "on"; cfg.UseRole {
		delete(query, "iam")
	}
	delete(query, "endpoint")
	if delete(query, "region"); err != nil || len(query) > 0 {
		return nil, errors.New("an s3:// URL takes only the parameters endpoint, region and iam=on")
	}
	store, err := s3.Open(cfg)
	if err != nil {
		return nil, err
	}
	return store, nil
}

// Seeds returns the seeds of each table, given places that are stores or daemons. The
// daemons are asked with the token in tokenFile, and trusted by caFile, if those are named.
func Seeds(places []string, tokenFile, caFile string) (func(name string) []table.Seed, error) {
	var each []func(name string) table.Seed
	for _, where := range places {
		if !strings.HasPrefix(where, "http://") && !strings.HasPrefix(where, "https://") {
			store, err := SnapshotStore(where)
			if err != nil {
				return nil, err
			}
			each = append(each, func(string) table.Seed { return table.SeedFrom(store) })
			continue
		}
		security, opts := Security{Token: credential.Source{Name: "--seed-token-file", File: tokenFile}}, remote.Options{}
		if strings.HasPrefix(where, "https://") {
			security.CA = credential.Source{Name: "--seed-tls-ca", File: caFile}
		}
		if err := security.secure(&opts); err != nil {
			return nil, err
		}
		peer, err := remote.New(where, opts)
		if err != nil {
			return nil, err
		}
		each = append(each, func(name string) table.Seed {
			return table.SeedFromStream(where, func(ctx context.Context) (io.ReadCloser, error) {
				return peer.OpenSnapshot(ctx, name, url.Values{"if_ready": {"true"}})
			})
		})
	}
	return func(name string) (seeds []table.Seed) {
		for _, seed := range each {
			seeds = append(seeds, seed(name))
		}
		return seeds
	}, nil
}
