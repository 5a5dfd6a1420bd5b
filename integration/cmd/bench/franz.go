package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// franzChild is the first argument of the process that runs loadWithFranz.
const franzChild = "franz-go-child"

// loadWithFranz is the table that people write by hand: a consumer and a map,
// with nothing on disk. It takes BROKERS TOPIC, and prints a peerReport.
func loadWithFranz(ctx context.Context, args []string) error {
	brokers, topic := strings.Split(args[0], ","), args[1]
	start, startCPU := time.Now(), ownCPU()
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.ConsumeTopics(topic))
	if err != nil {
		return err
	}
	defer client.Close()
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
	if err := errors.Join(err, ends.Error()); err != nil {
		return err
	}
	var left int64
	ends.Each(func(end kadm.ListedOffset) { left += end.Offset })

	table := map[string][]byte{}
	for left > 0 {
		// The count is reached only if the cleaner has left the topic alone.
		poll, cancel := context.WithTimeout(ctx, time.Minute)
		fetches := client.PollFetches(poll)
		cancel()
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("with %d records left: %w", left, err)
		}
		fetches.EachRecord(func(r *kgo.Record) {
			left--
			if r.Value == nil {
				delete(table, string(r.Key))
			} else {
				table[string(r.Key)] = r.Value
			}
		})
	}
	r := peerReport{Wall: time.Since(start), CPU: ownCPU() - startCPU}

	for key, value := range table {
		r.add([]byte(key), value)
	}
	return json.NewEncoder(os.Stdout).Encode(r)
}
