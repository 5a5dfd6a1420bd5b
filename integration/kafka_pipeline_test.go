package integration

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka"
	"github.com/tabled/tabled/table"
)

// stageCounter counts the batches that are staged.
type stageCounter struct {
	*kafka.Log
	staged atomic.Int64
}

func (s *stageCounter) Stages(lg log.Log) bool { return lg == log.Log(s) }

func (s *stageCounter) Stage(partition int, records []log.Record) func(context.Context) (log.EventID, error) {
	s.staged.Add(1)
	return s.Log.Stage(partition, records)
}

func TestKafkaPipelineThroughLostAnswers(t *testing.T) {
	t.Parallel()
	cluster, faults := sharedKafka(t), &requestFaults{key: kmsg.Produce}
	cfg := kafka.Config{Brokers: cluster.Brokers(), Topic: topicName(t), TopicSettings: map[string]string{"max.message.bytes": "4000"}}
	k := &kafkaTopic{t: t, cfg: cfg, cluster: cluster}
	k.check(kafka.Create(t.Context(), cfg, log.CreateOptions{}))
	k = k.reopen(func(cfg *kafka.Config) { cfg.Dial, cfg.Compression = faults.dial, kafka.Zstd })
	lg := &stageCounter{Log: k.Log}
	pipeline := table.NewWriter(lg, table.String(), table.WriterOptions{}).Pipeline(t.Context())
	var want []string
	for n := range 3000 {
		if n%500 == 0 {
			faults.loseResponses.Store(1)
		}
		want = append(want, fmt.Sprint(n, "=v"))
		k.check(pipeline.Put(fmt.Sprint(n), "v"))
	}
	if _, err := pipeline.Close(); err != nil || pipeline.Stored() != 3000 || lg.staged.Load() == 0 {
		t.Fatalf("Close = %v, with %d records stored and %d batches staged", err, pipeline.Stored(), lg.staged.Load())
	}
	at := k.want(log.Position{}, want...)

	// With no answer at all, the first batch is in doubt, and no later one is sent.
	var sent [][]string
	note := func(_ context.Context, c table.Commit) error {
		sent = append(sent, nil)
		for _, r := range c.Records {
			sent[len(sent)-1] = append(sent[len(sent)-1], string(r.Key)+"=w")
		}
		return nil
	}
	hasty := k.reopen(func(cfg *kafka.Config) { cfg.WriteTimeout = time.Second })
	pipeline = table.NewWriter(hasty.Log, table.String(), table.WriterOptions{BeforeCommit: []func(context.Context, table.Commit) error{note}}).Pipeline(t.Context())
	faults.loseResponses.Store(1 << 20)
	for n := 0; n < 3000 && pipeline.Put(fmt.Sprint("other-", n), "w") == nil; {
		n++
	}
	if _, err := pipeline.Close(); !errors.Is(err, log.ErrUnknownOutcome) || pipeline.Stored() != 0 || len(sent) != 1 {
		t.Fatalf("Close = %v, with %d records stored of %d batches", err, pipeline.Stored(), len(sent))
	}
	k.want(at, sent[0]...)
}
