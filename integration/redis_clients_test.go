package integration

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tabled/tabled/integration/internal/jvm"
)

func TestRedisClients(t *testing.T) {
	t.Parallel()
	address := startRedisFront(t, "serve", "t", "--write-token", "secret")
	_, port, _ := strings.Cut(address, ":")
	c := dialRedis(t, address)
	eventually(t, "the table takes a row", func() bool {
		_, err := c.Do("AUTH", "secret")
		scenarioStep(t, err)
		got, err := c.Do("SET", "t:row", `{"id":42,"name":"Ann"}`)
		return err == nil && got.Text == "OK"
	})

	for name, command := range map[string]func(t *testing.T) *exec.Cmd{
		"redis-py": func(t *testing.T) *exec.Cmd {
			need(t, exec.CommandContext(t.Context(), "python3", "-m", "pip", "--version").Run())
			cmd := exec.CommandContext(t.Context(), "python3", "testdata/redis/client.py", port)
			cmd.Env = append(os.Environ(), "PYTHONPATH="+fetchClient(t, "python3", "-m", "pip", "install", "--quiet", "redis==8.2.1", "--target"))
			return cmd
		},
		"ioredis": func(t *testing.T) *exec.Cmd {
			needPrograms(t, "npm", "node")
			cmd := exec.CommandContext(t.Context(), "node", "testdata/redis/client.js", port)
			cmd.Env = append(os.Environ(), "NODE_PATH="+fetchClient(t, "npm", "install", "--no-audit", "--ignore-scripts", "ioredis@6.2.0", "--prefix")+"/node_modules")
			return cmd
		},
		"Jedis": func(t *testing.T) *exec.Cmd {
			return redisJavaClient(t, "JedisClient", "redis.clients:jedis:7.0.0", port)
		},
		"Lettuce": func(t *testing.T) *exec.Cmd {
			return redisJavaClient(t, "LettuceClient", "io.lettuce:lettuce-core:7.0.0.RELEASE", port)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cmd := command(t)
			defer killLate(cmd).Stop()
			if output, err := cmd.CombinedOutput(); err != nil || !strings.HasSuffix(string(output), "passed\n") {
				t.Errorf("%v\n%s", err, output)
			}
		})
	}
	for _, protocol := range []int{2, 3} {
		t.Run(fmt.Sprint("redis-cli/RESP", protocol), func(t *testing.T) {
			needPrograms(t, "redis-cli")
			cmd := exec.CommandContext(t.Context(), "redis-cli", fmt.Sprint("-", protocol), "-p", port, "--no-auth-warning", "-a", "secret")
			cmd.Stdin = strings.NewReader("SET t:cli \"a b\"\nGET t:cli\nHGET t:row name\nDEL t:cli\n")
			if output, err := cmd.CombinedOutput(); err != nil || string(output) != "OK\na b\nAnn\n1\n" {
				t.Errorf("%v\n%s", err, output)
			}
		})
	}
	t.Run("go-redis", func(t *testing.T) { checkGoRedis(t, &redis.Options{Addr: address, Password: "secret"}) })
	t.Run("go-redis/RESP2", func(t *testing.T) { checkGoRedis(t, &redis.Options{Addr: address, Password: "secret", Protocol: 2}) })
}

// fetchClient returns the cached folder that a command fills, which takes it as its last argument.
func fetchClient(t *testing.T, program string, args ...string) string {
	t.Helper()
	dir, err := jvm.Cached(t.Context(), program, strings.Join(args, " "), func(dir string) error {
		if output, err := exec.CommandContext(t.Context(), program, append(args, dir)...).CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", program, err, output)
		}
		return nil
	})
	scenarioStep(t, err)
	return dir
}

func redisJavaClient(t *testing.T, class, jar, port string) *exec.Cmd {
	t.Helper()
	need(t, jvm.Installed())
	source, err := os.ReadFile("testdata/redis/" + class + ".java")
	scenarioStep(t, err)
	path, err := jvm.Fetch(t.Context(), jvm.Artifacts{Name: class, Jars: []string{jar}})
	scenarioStep(t, err)
	path, err = path.Compile(t.Context(), class, string(source))
	scenarioStep(t, err)
	return path.Command(t.Context(), []string{"-ea", "-XX:TieredStopAtLevel=1"}, class, port)
}

func checkGoRedis(t *testing.T, opts *redis.Options) {
	ctx, client := t.Context(), redis.NewClient(opts)
	defer client.Close()
	listener := client.Subscribe(ctx, "__keyspace@0__:t:go")
	defer listener.Close()
	_, err := listener.Receive(ctx)
	scenarioStep(t, err)
	scenarioStep(t, client.Set(ctx, "t:go", 1, time.Hour).Err())
	if message, err := listener.ReceiveMessage(ctx); err != nil || message.Payload != "set" {
		t.Error(message, err)
	}
	scenarioStep(t, client.Watch(ctx, func(tx *redis.Tx) error {
		_, err := tx.TxPipelined(ctx, func(p redis.Pipeliner) error { return p.Incr(ctx, "t:go").Err() })
		return err
	}, "t:go"))
	if got := client.Get(ctx, "t:go"); got.Val() != "2" {
		t.Error(got)
	}
	if got := client.Get(ctx, "t:none"); !errors.Is(got.Err(), redis.Nil) {
		t.Error(got)
	}
	if got := client.HGetAll(ctx, "t:row"); !maps.Equal(got.Val(), map[string]string{"id": "42", "name": "Ann"}) {
		t.Error(got)
	}
}
