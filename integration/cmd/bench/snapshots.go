package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/integration/internal/product"
	"github.com/tabled/tabled/internal/app/daemon/client"
	"github.com/tabled/tabled/internal/logio/backoff"
	"github.com/tabled/tabled/log/kafka"
	"github.com/tabled/tabled/snapshot/s3"
	"github.com/tabled/tabled/table"
)

// snapshotsSuite sets seeding and adding an index beside cold starts from Kafka.
func snapshotsSuite(ctx context.Context, b *bench) error {
	c, err := b.kafka(ctx)
	if err == nil {
		_, err = b.tabled(ctx)
	}
	if err == nil {
		err = b.withSnapshot(ctx, c, "ten-a-key", 10, func(snapshotted) error { return nil })
	}
	if err != nil {
		return err
	}
	return b.withSnapshot(ctx, c, "ten-million", 3, func(s snapshotted) error {
		// The children come first, since the peak memory of each starts at this process's.
		return errors.Join(s.judgeRemote(ctx), s.judgeIndex(ctx), s.judgeGets(ctx))
	})
}

// snapshotted is a topic with a view in state, and a snapshot of that in store.
type snapshotted struct {
	*bench
	cluster      *cluster
	topic        topic
	state, store string
	env          []string
}

func (s snapshotted) command(ctx context.Context, state string, args ...string) *exec.Cmd {
	cmd := product.Command(ctx, s.binary, slices.Concat([]string{"--log", s.cluster.where, "--state", state}, args, []string{s.topic.name})...)
	cmd.Env = append(cmd.Env, s.env...)
	return cmd
}

func (s snapshotted) save(ctx context.Context, to string) error {
	cmd := s.command(ctx, s.state, "snapshot")
	cmd.Args = append(cmd.Args, to)
	_, _, err := runChild(cmd)
	return err
}

// start times a command that opens a new view, and fails if a seed went unused.
func (s snapshotted) start(name string, flags ...string) trial {
	return trial{name, func(ctx context.Context, state string) (figures, error) {
		output, took, err := runChild(s.command(ctx, state, append([]string{"status", "--json"}, flags...)...))
		var status table.Status
		if err == nil {
			err = json.Unmarshal(output, &status)
		}
		if err == nil && (status.Rows != s.topic.contents.Rows || slices.Contains(flags, "--seed") && status.Records > 0) {
			err = fmt.Errorf("the view has %d rows, read %d records, and is %q", status.Rows, status.Records, status.Seed)
		}
		return took.figures(), err
	}}
}

func (b *bench) withSnapshot(ctx context.Context, c *cluster, workload string, times float64, then func(snapshotted) error) (err error) {
	dir := filepath.Join(b.dir, "snapshots")
	defer os.RemoveAll(dir)
	s := snapshotted{bench: b, cluster: c, state: filepath.Join(dir, "state"), store: filepath.Join(dir, "store")}
	if s.topic, err = b.topic(ctx, c, workload); err != nil {
		return err
	}
	if err := s.save(ctx, s.store); err != nil {
		return err
	}
	medians, err := b.alternate(ctx, "Seeding "+s.topic.workload.String(), s.start("seeded", "--seed", s.store), s.start("cold"))
	if err != nil {
		return err
	}
	b.judgeSpeed("ready from a local snapshot, "+workload, medians["seeded"], "a cold start", medians["cold"], times)
	return then(s)
}

func (s snapshotted) open(ctx context.Context, opts table.Options, use func(*table.View[[]byte]) error) error {
	lg, err := kafka.Open(ctx, kafka.Config{Brokers: s.cluster.kafka.Brokers(), Topic: s.topic.name})
	if err != nil {
		return err
	}
	defer lg.Close()
	view, err := table.Open(ctx, lg, table.Bytes(), opts)
	if err != nil {
		return err
	}
	return errors.Join(use(view), view.Close())
}

func (s snapshotted) judgeIndex(ctx context.Context) error {
	index := func(ctx context.Context, dir string) (figures, error) {
		began := time.Now()
		err := s.open(ctx, table.Options{Dir: dir, Indexes: []table.Index{table.JSONIndex("balance", "balance")}}, func(v *table.View[[]byte]) error {
			if entries := v.Status().Indexes[0].Entries; entries != s.topic.contents.Rows {
				return fmt.Errorf("the index has %d entries", entries)
			}
			return nil
		})
		return figures{wallFigure: time.Since(began).Seconds()}, err
	}
	medians, err := s.alternate(ctx, "Adding an index", trial{"in place", func(ctx context.Context, dir string) (figures, error) {
		seeds := []table.Seed{table.SeedFrom(table.SnapshotDir(s.store))}
		if err := s.open(ctx, table.Options{Dir: dir, Seeds: seeds}, func(*table.View[[]byte]) error { return nil }); err != nil {
			return nil, err
		}
		return index(ctx, dir)
	}}, trial{"cold", index})
	s.judgeSpeed("adding an index", medians["in place"], "a cold start with it", medians["cold"], 1)
	return err
}

func (s snapshotted) judgeGets(ctx context.Context) error {
	const p99 = "p99 µs"
	return s.open(ctx, table.Options{Dir: filepath.Join(s.state, s.topic.name)}, func(v *table.View[[]byte]) error {
		during := func(name string, work func(ctx context.Context, dir string) error) trial {
			return trial{name, func(ctx context.Context, dir string) (figures, error) {
				done := make(chan error, 1)
				go func() { done <- work(ctx, dir) }()
				var micros []float64
				for len(done) == 0 {
					key, began := string(s.topic.workload.key(rand.IntN(s.topic.workload.keys()))), time.Now()
					if _, found, err := v.Get(key); !found {
						return nil, errors.Join(fmt.Errorf("%s is missing", key), err, <-done)
					}
					micros = append(micros, time.Since(began).Seconds()*1e6)
				}
				slices.Sort(micros)
				return figures{p99: micros[len(micros)*99/100]}, <-done
			}}
		}
		medians, err := s.alternate(ctx, "Random gets", during("during a snapshot", func(ctx context.Context, dir string) error {
			_, err := table.SaveSnapshot(ctx, v, table.SnapshotDir(dir), 0)
			return err
		}), during("alone", func(ctx context.Context, _ string) error { return backoff.Sleep(ctx, 2*time.Second) }))
		s.judgeAtMost("the p99 of gets during a snapshot", "that of gets alone", medians["during a snapshot"][p99], medians["alone"][p99], "µs", 2)
		return err
	})
}

// judgeRemote sets seeding beside a download of the same bytes to a file that is synced.
func (s snapshotted) judgeRemote(ctx context.Context) error {
	files, err := os.MkdirTemp(filepath.Dir(s.store), "s3-")
	if err != nil {
		return err
	}
	server, err := broker.StartS3(ctx, files)
	if err != nil {
		return err
	}
	defer server.Stop()
	s.env = server.Env()
	if err := s.save(ctx, server.URL()); err != nil {
		return err
	}
	bucket, err := s3.Open(s3.Config{Bucket: "snapshots", Prefix: "tabled", Endpoint: server.Endpoint, Region: "us-east-1", AccessKeyID: broker.S3Key, SecretAccessKey: broker.S3Key})
	if err != nil {
		return err
	}
	names, err := bucket.List(ctx, "")
	if err != nil {
		return err
	}
	if err := s.judgeSeed(ctx, "S3", server.URL(), func() (io.ReadCloser, error) { return bucket.Get(ctx, slices.Min(names)) }); err != nil {
		return err
	}
	peer, err := startWebServer(s.command(ctx, s.state, "serve", "--listen", "127.0.0.1:0", "--log-level", "warn"))
	if err != nil {
		return err
	}
	defer peer.stop()
	daemon, err := client.New("http://"+peer.address, client.Options{})
	if err != nil {
		return err
	}
	defer daemon.Close()
	if _, _, err := runChild(product.Command(ctx, s.binary, "--log", "http://"+peer.address, "count", s.topic.name)); err != nil {
		return err
	}
	return s.judgeSeed(ctx, "a peer", "http://"+peer.address, func() (io.ReadCloser, error) { return daemon.OpenSnapshot(ctx, s.topic.name, nil) })
}

func (s snapshotted) judgeSeed(ctx context.Context, source, seed string, open func() (io.ReadCloser, error)) error {
	medians, err := s.alternate(ctx, "Seeding from "+source, s.start("seeded", "--seed", seed), trial{"copied", func(_ context.Context, dir string) (figures, error) {
		began := time.Now()
		from, err := open()
		if err != nil {
			return nil, err
		}
		defer from.Close()
		to, err := os.Create(filepath.Join(dir, "copy"))
		if err != nil {
			return nil, err
		}
		size, err := io.Copy(to, from)
		err = errors.Join(err, to.Sync(), to.Close())
		return figures{wallFigure: time.Since(began).Seconds(), "MB": float64(size) / 1e6}, err
	}})
	s.judgeAtMost("ready from "+source, "copying its bytes", medians["seeded"][wallFigure], medians["copied"][wallFigure], "s", 2)
	s.judgeAtMost("peak memory, seeding from "+source, "the limit", medians["seeded"][peakFigure], 256, "MB", 1)
	return err
}
