// Package gokaview opens a view of Goka, one of tabled's peers.
package gokaview

import (
	"context"
	"errors"
	"io"
	"log"

	"github.com/lovoo/goka"
	"github.com/lovoo/goka/codec"
	"github.com/lovoo/goka/storage"
)

// Load brings a view in dir up to date, calls ready, lends each of its rows, and closes it.
// The view fetches more at a time than by default, which is faster.
func Load(ctx context.Context, brokers []string, topic, dir string, ready func(), each func(key string, value []byte)) (err error) {
	cfg := goka.DefaultConfig()
	cfg.Consumer.Fetch.Default, cfg.ChannelBufferSize = 8<<20, 20_000
	view, err := goka.NewView(brokers, goka.Table(topic), new(codec.Bytes),
		goka.WithViewStorageBuilder(storage.DefaultBuilder(dir)),
		goka.WithViewConsumerSaramaBuilder(goka.SaramaConsumerBuilderWithConfig(cfg)),
		goka.WithViewLogger(log.New(io.Discard, "", 0)))
	if err != nil {
		return err
	}
	running, stop := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() { ended <- view.Run(running) }()
	select {
	case <-view.WaitRunning():
		defer func() { stop(); err = errors.Join(err, <-ended) }()
	case err := <-ended:
		stop()
		return errors.Join(errors.New("the view of Goka ended before it was ready"), err)
	}
	ready()
	rows, err := view.Iterator()
	if err != nil {
		return err
	}
	defer rows.Release()
	for rows.Next() {
		value, err := rows.Value()
		if err != nil {
			return err
		}
		data, _ := value.([]byte) // as its codec gives
		each(rows.Key(), data)
	}
	return rows.Err()
}
