package integration

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/tabled/tabled/internal/testkit/resp"
)

// startRedisFront runs a command line that serves, on free ports, and returns the address
// of its Redis front.
func startRedisFront(t *testing.T, args ...string) string {
	t.Helper()
	return launchDaemon(t, nil, slices.Concat(args, []string{"--listen", "127.0.0.1:0", "--redis", "127.0.0.1:0"})...).redisAddress(t)
}

func (d *daemonProcess) redisAddress(t *testing.T) string {
	t.Helper()
	line, err := d.output.ReadString('\n')
	address, ok := strings.CutPrefix(strings.TrimSpace(line), "serving on redis://")
	if !ok {
		t.Fatalf("tabled printed %q, and no Redis address: %v", line, err)
	}
	return address
}

// dialRedis returns a connection once some tables are loaded.
func dialRedis(t *testing.T, address string, tables ...string) *resp.Client {
	t.Helper()
	c, err := resp.Dial(address)
	scenarioStep(t, err)
	t.Cleanup(func() { _ = c.Close() })
	for _, name := range tables {
		eventually(t, name+" is loaded", func() bool {
			got, err := c.Do("TABLED.WAIT", name)
			if err != nil || got.Kind == '-' && !strings.HasPrefix(got.Text, "LOADING") {
				t.Fatal(got, err)
			}
			return got.Kind == '+'
		})
	}
	return c
}

func needPrograms(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		_, err := exec.LookPath(name)
		need(t, err)
	}
}

// checkRedisGuide runs the start of docs/redis.md on the topic of the Debezium guide.
func checkRedisGuide(t *testing.T, brokers string) {
	t.Helper()
	needPrograms(t, "redis-cli")
	page := readPage(t, "../docs/redis.md")
	address := startRedisFront(t, strings.Fields(strings.ReplaceAll(page.blocks("sh")[0], "localhost:9092", brokers))[1:]...)
	dialRedis(t, address, "customers")
	_, port, _ := strings.Cut(address, ":")
	command, want, _ := strings.Cut(strings.TrimPrefix(page.blocks("console")[0], "$ "), "\n")
	if got, err := shell(t, t.TempDir(), strings.ReplaceAll(command, "6379", port)); err != nil || got != want {
		t.Errorf("%s gave %v and\n%swant\n%s", command, err, got, want)
	}
}
