package main

import (
	"bufio"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/tabled/tabled/integration/internal/product"
	"github.com/tabled/tabled/integration/internal/redisserver"
	"github.com/tabled/tabled/internal/testkit/resp"
	"github.com/tabled/tabled/log/embedded"
	"github.com/tabled/tabled/table"
)

const (
	fillRedisChild = "fill-redis"
	redisPeer      = "redis-server"
	redisTable     = "key"
	// redisKey has twelve digits put in its place by redis-benchmark.
	redisKey = redisTable + ":__rand_int__"
)

// redisPair is tabled and redis-server, with the same rows.
type redisPair struct {
	addresses map[string]string
	pids      map[string]int
	keys      int
}

// redisSuite sets "tabled serve --redis" against redis-server, by redis-benchmark with 50 clients.
func redisSuite(ctx context.Context, b *bench) error {
	scaled := func(n int) int { return max(workload{records: n}.resized(b.records).records, 100) }
	gets := func(p redisPair, pipeline int, least float64) error {
		what := fmt.Sprintf("Redis GET among %d keys, in pipelines of %d", p.keys, pipeline)
		return b.judgeRedis(ctx, what, p, least, "-n", strconv.Itoa(scaled(500_000)*min(pipeline, 8)), "-P", strconv.Itoa(pipeline), "GET", redisKey)
	}
	err := b.withRedisPair(ctx, scaled(100_000), nil, func(p redisPair) error { return errors.Join(gets(p, 1, 1), gets(p, 16, 0.8)) })
	if err != nil {
		return err
	}
	err = b.withRedisPair(ctx, scaled(10_000_000), nil, func(p redisPair) error {
		if err := gets(p, 1, 0.6); err != nil {
			return err
		}
		our, err := residentMiB(ctx, p.pids[ours])
		their, theirErr := residentMiB(ctx, p.pids[redisPeer])
		b.judge(verdict{
			what: fmt.Sprintf("Redis, resident memory after those GETs among %d keys", p.keys), peer: redisPeer, unit: "MiB", ours: our, theirs: their,
			result: fmt.Sprintf("%.0f%% of the memory", 100*our/their), target: "25%", met: our <= their/4,
		})
		return errors.Join(err, theirErr)
	})
	if err != nil {
		return err
	}
	return b.withRedisPair(ctx, scaled(100_000), []string{"--appendonly", "yes", "--appendfsync", "always"}, func(p redisPair) error {
		return b.judgeRedis(ctx, "Redis SET, synced", p, 1, "-n", strconv.Itoa(scaled(100_000)), "SET", redisKey, strings.Repeat("v", 100))
	})
}

func (b *bench) judgeRedis(ctx context.Context, what string, p redisPair, least float64, args ...string) error {
	run := func(name string) trial {
		return trial{name, func(ctx context.Context, _ string) (figures, error) {
			host, port, _ := net.SplitHostPort(p.addresses[name])
			// It stops with a failure at the first reply that is an error.
			cmd := exec.CommandContext(ctx, "redis-benchmark", append([]string{"-h", host, "-p", port, "-c", "50", "-r", strconv.Itoa(p.keys), "--csv"}, args...)...)
			cmd.Stderr = os.Stderr
			output, err := cmd.Output()
			if err != nil {
				return nil, err
			}
			lines, err := csv.NewReader(strings.NewReader(string(output))).ReadAll()
			if err != nil || len(lines) != 2 || len(lines[1]) < 7 {
				return nil, fmt.Errorf("redis-benchmark printed %q", output)
			}
			rate, rateErr := strconv.ParseFloat(lines[1][1], 64)
			p99, p99Err := strconv.ParseFloat(lines[1][6], 64)
			return figures{"requests/s": rate, "p99 ms": p99}, errors.Join(rateErr, p99Err)
		}}
	}
	medians, err := b.alternate(ctx, what, run(ours), run(redisPeer))
	if err == nil {
		b.judgeRate(what, redisPeer, medians[ours]["requests/s"], medians[redisPeer]["requests/s"], "requests/s", least)
	}
	return err
}

func (b *bench) withRedisPair(ctx context.Context, keys int, redisFlags []string, measure func(redisPair) error) error {
	binary, err := b.tabled(ctx)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp(b.dir, "redis-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	peer, err := redisserver.Start(ctx, dir, redisFlags...)
	if err != nil {
		return err
	}
	defer peer.Stop()
	progress("filling both servers with %d keys", keys)
	where := filepath.Join(dir, "tabled")
	if output, err := b.child(ctx, fillRedisChild, embeddedDir(where, redisTable), peer.Address, strconv.Itoa(keys)).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}

	cmd := product.Command(ctx, binary, "--log", where, "serve", redisTable, "--listen", "127.0.0.1:0", "--redis", "127.0.0.1:0", "--log-level", "warn")
	cmd.Stderr = os.Stderr
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	defer (&webServer{cmd: cmd}).stop()
	var web, front string
	if _, err := fmt.Fscanf(bufio.NewReader(output), "serving on %s\nserving on redis://%s\n", &web, &front); err != nil {
		return fmt.Errorf("tabled printed no addresses: %w", err)
	}
	p := redisPair{map[string]string{ours: front, redisPeer: peer.Address}, map[string]int{ours: cmd.Process.Pid, redisPeer: peer.PID}, keys}
	for name, address := range p.addresses {
		if err := checkRedisRows(address, keys); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return measure(p)
}

func redisRow(id int) (key string, value []byte) {
	return fmt.Sprintf("%012d", id), jsonValue(rand.New(rand.NewPCG(1, uint64(id))), id, 1, 100)
}

// checkRedisRows waits for a load, and checks the count and a sample, since redis-benchmark
// would take nil for an answer.
func checkRedisRows(address string, keys int) error {
	c, err := resp.Dial(address)
	if err != nil {
		return err
	}
	defer c.Close()
	size, err := c.Do("DBSIZE")
	for ; err == nil && strings.HasPrefix(size.Text, "LOADING"); size, err = c.Do("DBSIZE") {
		time.Sleep(100 * time.Millisecond)
	}
	if err != nil || size.Text != strconv.Itoa(keys) {
		return errors.Join(err, fmt.Errorf("DBSIZE is %s, not %d", size, keys))
	}
	for range 1000 {
		key, value := redisRow(rand.IntN(keys))
		if got, err := c.Do("GET", redisTable+":"+key); err != nil || got.Text != string(value) {
			return errors.Join(err, fmt.Errorf("the key %s has %s", key, got))
		}
	}
	return nil
}

// fillForRedis takes DIR ADDRESS KEYS, and puts the same rows in an embedded log and in a redis-server.
func fillForRedis(ctx context.Context, args []string) error {
	keys, err := strconv.Atoi(args[2])
	if err != nil {
		return err
	}
	peer, err := net.Dial("tcp", args[1])
	if err != nil {
		return err
	}
	defer peer.Close()
	lg, err := embedded.Open(ctx, embedded.Config{Dir: args[0], ManualCompaction: true})
	if err != nil {
		return err
	}
	pipeline, toPeer := table.NewWriter(lg, table.Bytes(), table.WriterOptions{}).Pipeline(ctx), bufio.NewWriterSize(peer, 1<<20)
	_, _ = toPeer.WriteString("CLIENT REPLY OFF\r\n") // Flush tells of any error
	for id := 0; id < keys && err == nil; id++ {
		key, value := redisRow(id)
		_, _ = toPeer.Write(resp.Encode([]string{"SET", redisTable + ":" + key, string(value)}))
		err = pipeline.Put(key, value)
	}
	_, _ = toPeer.WriteString("CLIENT REPLY ON\r\n")
	_, stored := pipeline.Close()
	if err := errors.Join(err, stored, lg.Close(), toPeer.Flush()); err != nil {
		return err
	}
	_, err = io.ReadFull(peer, make([]byte, len("+OK\r\n")))
	return err
}

func residentMiB(ctx context.Context, pid int) (float64, error) {
	output, err := exec.CommandContext(ctx, "ps", "-o", "rss=", "-p", strconv.Itoa(pid)).Output()
	if err != nil {
		return 0, fmt.Errorf("ps: %w", err)
	}
	kib, err := strconv.ParseFloat(strings.TrimSpace(string(output)), 64)
	return kib / 1024, err
}
