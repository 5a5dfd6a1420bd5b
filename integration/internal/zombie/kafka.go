package zombie

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/integration/internal/gokaview"
	"github.com/tabled/tabled/integration/internal/jvm"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka"
	"github.com/tabled/tabled/table"
)

//go:embed StreamsZombie.java
var streamsSource string

// OnKafka stops a GlobalKTable, a view of Goka and one of ours, which keep their state in dir, for
// longer than a new topic keeps its tombstones.
func OnKafka(ctx context.Context, k *broker.Kafka, topic, dir string) (o Outcome, err error) {
	classPath, err := k.ClassPath().Compile(ctx, "StreamsZombie", streamsSource)
	if err != nil {
		return o, err
	}
	cfg := kafka.Config{
		Brokers: k.Brokers(), Topic: topic, Timeout: time.Minute,
		TopicSettings: map[string]string{"segment.ms": "50", "min.cleanable.dirty.ratio": "0"},
	}
	if err := kafka.Create(ctx, cfg, log.CreateOptions{TombstoneRetention: 100 * time.Millisecond}); err != nil {
		return o, err
	}
	lg, err := kafka.Open(ctx, cfg)
	if err != nil {
		return o, err
	}
	defer lg.Close()

	runAll := func() error {
		flags := append([]string{"-Djava.io.tmpdir=" + dir}, jvm.Quick...)
		output, err := classPath.Command(ctx, flags, "StreamsZombie", strings.Join(k.Brokers(), ","), topic, dir).CombinedOutput()
		_, keys, found := strings.Cut(string(output), "keys:")
		if err != nil || !found {
			return errors.Join(err, fmt.Errorf("the GlobalKTable printed: %s", output))
		}
		keys, _, _ = strings.Cut(keys, "\n")
		o.Peer, o.Goka = strings.Fields(keys), nil
		err = gokaview.Load(ctx, k.Brokers(), topic, filepath.Join(dir, "goka"), func() {}, func(key string, _ []byte) { o.Goka = append(o.Goka, key) })
		if err != nil {
			return err
		}
		o.Ours, err = keysOf(ctx, lg, table.Options{Dir: filepath.Join(dir, "view")})
		return err
	}
	if err := patch(ctx, lg, []string{"a", "b"}); err != nil {
		return o, err
	}
	if err := runAll(); err != nil {
		return o, err
	}
	if err := patch(ctx, lg, nil, "b"); err != nil {
		return o, err
	}
	// The cleaner works only on closed segments, and a write closes one.
	for held := true; held; time.Sleep(100 * time.Millisecond) {
		if err := patch(ctx, lg, []string{"c"}); err != nil {
			return o, err
		}
		if held, err = mentions(ctx, lg, "b"); err != nil {
			return o, err
		}
	}
	if err := runAll(); err != nil {
		return o, err
	}
	o.Log, err = keysOf(ctx, lg, table.Options{})
	return o, err
}

// mentions reports whether a log of one partition may have a record of a key.
func mentions(ctx context.Context, lg log.Log, key string) (bool, error) {
	errPresent, errAbsent := errors.New("present"), errors.New("absent")
	err := lg.Read(ctx, log.Position{}, nil, func(b *log.Batch) error {
		for _, r := range b.Records {
			if string(r.Key) == key {
				return errPresent
			}
		}
		if !b.AsOf.IsZero() {
			return errAbsent
		}
		return nil
	})
	switch {
	case errors.Is(err, errPresent), errors.Is(err, log.ErrStale):
		return true, nil
	case errors.Is(err, errAbsent):
		return false, nil
	}
	return false, err
}
