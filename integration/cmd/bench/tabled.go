package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/tabled/tabled/integration/internal/product"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
	"github.com/tabled/tabled/log/kafka"
	"github.com/tabled/tabled/log/pulsar"
	"github.com/tabled/tabled/table"
)

// enterTabled times the whole process of "tabled count", which exits only when
// the view is on disk.
func enterTabled(ctx context.Context, b *bench, c *cluster) (measure, error) {
	if _, err := b.tabled(ctx); err != nil {
		return nil, err
	}
	return func(ctx context.Context, topic, state string) (sample, error) {
		rows, s, err := b.timeCount(ctx, c, topic, state)
		if err != nil {
			return s, err
		}
		output, _, err := runChild(b.child(ctx, storedViewChild, c.where, topic, filepath.Join(state, topic)))
		if err != nil {
			return s, err
		}
		if err = json.Unmarshal(output, &s.contents); err == nil && rows != s.contents.Rows {
			err = fmt.Errorf("count printed %d, and the view has %d rows", rows, s.contents.Rows)
		}
		return s, err
	}, nil
}

func (b *bench) timeCount(ctx context.Context, c *cluster, topic, state string) (rows int64, s sample, err error) {
	output, s, err := runChild(product.Command(ctx, b.binary, "--log", c.where, "--state", state, "count", topic))
	if err == nil {
		rows, err = strconv.ParseInt(string(output), 10, 64)
	}
	return rows, s, err
}

// storedViewChild is the first argument of the process that runs digestStoredView.
const storedViewChild = "stored-view-child"

// digestStoredView takes WHERE TOPIC DIR, and prints a digest. It fails if the
// view had records left to read, or it would quietly do the work that the timed
// process left undone.
func digestStoredView(ctx context.Context, args []string) (err error) {
	var lg log.Log
	if brokers, ok := strings.CutPrefix(args[0], "kafka://"); ok {
		lg, err = kafka.Open(ctx, kafka.Config{Brokers: strings.Split(brokers, ","), Topic: args[1]})
	} else if !strings.Contains(args[0], "://") {
		lg, err = embedded.Open(ctx, embedded.Config{Dir: embeddedDir(args[0], args[1]), MustExist: true})
	} else {
		url, admin, _ := strings.Cut(args[0], "?admin=")
		lg, err = pulsar.Open(ctx, pulsar.Config{URL: url, AdminURL: admin, Topic: args[1]})
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lg.Close()) }()
	view, err := table.Open(ctx, lg, table.Bytes(), table.Options{Dir: args[2]})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, view.Close()) }()
	if left := view.Status().Records; left != 0 {
		return fmt.Errorf("count did not leave the whole view on disk: %d records were left to read", left)
	}
	var d digest
	if err := view.ForEach(ctx, func(key string, value []byte) error { d.add([]byte(key), value); return nil }); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(d)
}
