package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/integration/internal/product"
	"github.com/tabled/tabled/table"
)

// fleetSuite sets a forwarded get against a local one. Of two hosts, one holds the unique
// workload as a single shard. One client asks either for the same keys, one at a time.
func fleetSuite(ctx context.Context, b *bench) error {
	c, err := b.kafka(ctx)
	if err != nil {
		return err
	}
	t, err := b.topic(ctx, c, "unique")
	if err != nil {
		return err
	}
	binary, err := b.tabled(ctx)
	if err != nil {
		return err
	}
	var hosts [2]string
	for i := range hosts {
		if hosts[i], err = broker.FreeAddress(); err != nil {
			return err
		}
	}
	state := filepath.Join(b.dir, "fleet")
	defer os.RemoveAll(state)
	for i, address := range hosts {
		daemon, err := startWebServer(product.Command(ctx, binary, "--log", c.where, "--state", filepath.Join(state, fmt.Sprint(i)), "serve", t.name,
			"--listen", address, "--log-level", "error", "--fleet", "http://"+hosts[0]+",http://"+hosts[1], "--advertise", "http://"+address, "--replicas", "1", "--shards", "1"))
		if err != nil {
			return err
		}
		defer daemon.stop()
	}
	path := "/v1/tables/" + t.name
	holder, other, err := findHolder(ctx, hosts, path)
	if err != nil {
		return err
	}

	rows := t.workload.records
	records := packRecords(workloads["unique"].resized(rows).all(), min(hotRows, rows))
	for _, client := range []struct {
		name string
		get  func(address string, end time.Time) (int, error)
	}{
		{"net/http's client", func(address string, end time.Time) (int, error) {
			return fetchUntil(ctx, "http://"+address+path+"/keys/", records, end)
		}},
		{"a bare socket", func(address string, end time.Time) (int, error) {
			return getUntil(address, path+"/keys/", records, end)
		}},
	} {
		latency := func(name, address string) trial {
			return trial{name, func(context.Context, string) (figures, error) {
				if _, err := client.get(address, time.Now().Add(getWarmUp)); err != nil {
					return nil, err
				}
				start := time.Now()
				requests, err := client.get(address, start.Add(getTime))
				return figures{"us": 1e6 * time.Since(start).Seconds() / float64(requests)}, err
			}}
		}
		what := "a forwarded get, from " + client.name
		medians, err := b.alternate(ctx, what, latency("forwarded", other), latency("local", holder))
		if err != nil {
			return err
		}
		forwarded, local := medians["forwarded"]["us"], medians["local"]["us"]
		b.judge(verdict{
			what: what, peer: "a local one", unit: "us", ours: forwarded, theirs: local,
			result: fmt.Sprintf("%.2fx the latency", forwarded/local), target: "at most 2.5x", met: forwarded <= 2.5*local,
		})
	}
	return nil
}

// findHolder waits for the load, and tells which host has the table's one shard.
func findHolder(ctx context.Context, hosts [2]string, path string) (holder, other string, err error) {
	var status table.Status
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) { // until the hosts have met
		text, err := fetchText(ctx, "http://"+hosts[0]+path+"?fresh=true&wait=1m")
		if err == nil {
			err = json.Unmarshal([]byte(text), &status)
		}
		if err == nil && len(status.Shards) == 1 {
			break
		} else if time.Now().After(deadline) {
			return "", "", fmt.Errorf("the fleet has not one shard: %w", err)
		}
	}
	if strings.HasSuffix(status.Shards[0].Replicas[0].Host, hosts[0]) {
		return hosts[0], hosts[1], nil
	}
	return hosts[1], hosts[0], nil
}

// fetchUntil is [getUntil] with an ordinary client.
func fetchUntil(ctx context.Context, url string, records *packedRecords, end time.Time) (requests int, _ error) {
	for ; time.Until(end) > 0; requests++ {
		key, want := records.at(rand.IntN(records.len()))
		if got, err := fetchText(ctx, url+string(key)); err != nil {
			return requests, err
		} else if got != string(want) {
			return requests, fmt.Errorf("GET %s gave another value", key)
		}
	}
	return requests, nil
}
