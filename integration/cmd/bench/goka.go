package main

import (
	"context"
	"encoding/json"
	"os"
	"strings"
	"time"

	"github.com/tabled/tabled/integration/internal/gokaview"
)

// gokaChild is the first argument of the process that runs loadWithGoka.
const gokaChild = "goka-child"

func enterGoka(_ context.Context, b *bench, c *cluster) (measure, error) {
	return func(ctx context.Context, topic, state string) (sample, error) {
		return runPeer(b.child(ctx, gokaChild, strings.Join(c.kafka.Brokers(), ","), topic, state))
	}, nil
}

// loadWithGoka takes BROKERS TOPIC DIR, and prints a peerReport.
func loadWithGoka(ctx context.Context, args []string) error {
	var r peerReport
	start, startCPU := time.Now(), ownCPU()
	err := gokaview.Load(ctx, strings.Split(args[0], ","), args[1], args[2],
		func() { r.Wall, r.CPU = time.Since(start), ownCPU()-startCPU },
		func(key string, value []byte) { r.add([]byte(key), value) })
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(r)
}
