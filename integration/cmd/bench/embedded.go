package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/tabled/tabled/integration/internal/product"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
	"github.com/tabled/tabled/table"
)

// The children of embeddedSuite.
const (
	fillEmbeddedChild   = "fill-embedded-child"
	digestEmbeddedChild = "digest-embedded-child"
	syncedWritesChild   = "synced-writes-child"
)

func embeddedSuite(ctx context.Context, b *bench) error {
	for _, writers := range []int{1, 64} {
		if err := b.judgeSyncedWrites(ctx, writers); err != nil {
			return err
		}
	}
	for _, workload := range chosen(b.workloads, "churn") {
		if err := b.judgeCompaction(ctx, workload); err != nil {
			return err
		}
	}
	return nil
}

// judgeCompaction times all of "tabled compact" beside all of "tabled count",
// each on a new copy of one log that was never compacted.
func (b *bench) judgeCompaction(ctx context.Context, workload string) error {
	binary, err := b.tabled(ctx)
	if err != nil {
		return err
	}
	t := topic{name: workload, workload: workloads[workload].resized(b.records)}
	original := filepath.Join(b.dir, "embedded-"+workload)
	defer os.RemoveAll(original)
	progress("filling an embedded log with %s", workload)
	if t.contents, err = b.digestFrom(ctx, fillEmbeddedChild, embeddedDir(original, t.name), workload, strconv.Itoa(b.records)); err != nil {
		return err
	}
	onACopy := func(fn func(ctx context.Context, logs, state string) (sample, error)) measure {
		return func(ctx context.Context, _, dir string) (sample, error) {
			logs := filepath.Join(dir, "logs")
			if err := os.CopyFS(logs, os.DirFS(original)); err != nil {
				return sample{}, err
			}
			settleDisks()
			return fn(ctx, logs, filepath.Join(dir, "views"))
		}
	}
	load := onACopy(func(ctx context.Context, logs, state string) (sample, error) {
		count, err := enterTabled(ctx, b, &cluster{where: logs})
		if err != nil {
			return sample{}, err
		}
		return count(ctx, t.name, state)
	})
	compact := onACopy(func(ctx context.Context, logs, state string) (sample, error) {
		_, s, err := runChild(product.Command(ctx, binary, "--log", logs, "--state", state, "compact", t.name))
		if err == nil {
			s.contents, err = b.digestFrom(ctx, digestEmbeddedChild, embeddedDir(logs, t.name))
		}
		return s, err
	})

	const loading, compacting = "cold start", "compaction"
	title := fmt.Sprintf("Compaction of an embedded log: %s (%s)", workload, t.workload)
	m, err := b.alternate(ctx, title, load.trial(loading, t), compact.trial(compacting, t))
	if err != nil {
		return err
	}
	took, allowed := m[compacting][wallFigure], m[loading][wallFigure]
	b.judge(verdict{
		what: "embedded compaction, " + workload, peer: "our cold start", unit: "s", ours: took, theirs: allowed,
		result: fmt.Sprintf("%.2fx the time", took/allowed), target: "at most 2x", met: took <= 2*allowed,
	})
	return nil
}

// embeddedDir returns where "tabled --log WHERE" keeps a table's log.
func embeddedDir(where, name string) string { return filepath.Join(where, "logs", name) }

// digestFrom runs a child that prints a digest.
func (b *bench) digestFrom(ctx context.Context, child string, args ...string) (d digest, err error) {
	output, _, err := runChild(b.child(ctx, child, args...))
	if err == nil {
		err = json.Unmarshal(output, &d)
	}
	return d, err
}

// fillEmbedded takes DIR WORKLOAD RECORDS, and prints the table's digest.
func fillEmbedded(ctx context.Context, args []string) error {
	records, err := strconv.Atoi(args[2])
	if err != nil {
		return err
	}
	w := workloads[args[1]].resized(records)
	lg, err := embedded.Open(ctx, embedded.Config{Dir: args[0], ManualCompaction: true, IfMissing: log.CreateOptions{Partitions: w.partitions}})
	if err != nil {
		return err
	}
	var contents digest
	pipeline := table.NewWriter(lg, table.Bytes(), table.WriterOptions{}).Pipeline(ctx)
	for r := range w.all() {
		if err = pipeline.Put(string(r.key), r.value); err != nil {
			break
		}
		if r.last {
			contents.add(r.key, r.value)
		}
	}
	_, stored := pipeline.Close()
	if err := errors.Join(err, stored, lg.Close()); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(contents)
}

// printEmbeddedDigest takes DIR.
func printEmbeddedDigest(ctx context.Context, args []string) error {
	d, err := digestEmbedded(ctx, args[0])
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(d)
}

// digestEmbedded takes each record for a row. It thus gives the table's digest
// only if the log holds the latest record of each key, and no other.
func digestEmbedded(ctx context.Context, dir string) (d digest, err error) {
	lg, err := embedded.Open(ctx, embedded.Config{Dir: dir, MustExist: true, ManualCompaction: true})
	if err != nil {
		return d, err
	}
	defer lg.Close()
	info, err := lg.Info(ctx)
	if err != nil {
		return d, err
	}
	atEnd := errors.New("at the end")
	for partition := range info.Partitions {
		err := lg.Read(ctx, log.Position{}, []int{partition}, func(b *log.Batch) error {
			for _, r := range b.Records {
				d.add(r.Key, r.Value)
			}
			if b.Next == b.End {
				return atEnd
			}
			return nil
		})
		if !errors.Is(err, atEnd) {
			return d, err
		}
	}
	return d, nil
}
