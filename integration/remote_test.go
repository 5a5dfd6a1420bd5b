package integration

import (
	"bufio"
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// eachLogBehindDaemons runs a test on a new table of three partitions in each
// backend. Its flags start a daemon that serves the table.
func eachLogBehindDaemons(t *testing.T, backends []string, test func(t *testing.T, topic string, flags []string)) {
	for _, backend := range backends {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			direct, topic := cliAt(t, t.TempDir()), topicName(t)
			switch backend {
			case "kafka":
				direct = cliAt(t, "kafka://"+strings.Join(sharedKafka(t).Brokers(), ",")+"?transactions=on")
			case "pulsar":
				direct = pulsarCLI(t, sharedPulsar(t))
			}
			direct.run(0, "create", topic, "--partitions", "3")
			test(t, topic, slices.Concat(direct.flags, []string{topic}))
		})
	}
}

func TestCLIAndCurlThroughDaemon(t *testing.T) {
	eachLogBehindDaemons(t, []string{"embedded", "kafka", "pulsar"}, func(t *testing.T, topic string, flags []string) {
		url := startDaemon(t, flags...)
		tabled, table := cliAt(t, url), url+"/v1/tables/"+topic
		tabled.runsEveryCommand(topic)

		cliWatch := followOutput(t, tabled.command("watch", topic, "--prefix", "user/2"))
		curlWatch := followOutput(t, curlCommand(t, "--no-buffer", table+"/watch?prefix=user/2"))
		bothPrint := func(start string) {
			t.Helper()
			cliWatch(start)
			curlWatch(start)
		}
		bothPrint(`{"key":"user/2","value":"bob"}`)
		bothPrint(`{"caught_up":true,"position":"`)

		position := curlPut(t, table+"/keys/user%2F2", "by curl")
		if got := runCurl(t, table+"/keys/user%2F2?at_least="+position); got != "by curl" {
			t.Errorf("curl read %q after its write", got)
		}
		bothPrint(`{"key":"user/2","value":"by curl","position":"`)

		tabled.run(1, "put", topic, "user/2", "lost", "--if-version", "absent")
		tabled.prints("by tabled\n", "get", topic, "user/2", "--at-least", tabled.write("put", topic, "user/2", "by tabled"))
		bothPrint(`{"key":"user/2","value":"by tabled","position":"`)
		tabled.write("delete", topic, "user/2")
		bothPrint(`{"key":"user/2","value":null,"position":"`)

		// The log's own limit is told at the line that passes it.
		tabled.withInput(`{"key":"a","value":"1"}`+"\n"+`{"key":"b","value":"`+strings.Repeat("x", 9<<20)+`"}`).
			fails([]string{"line 2", "too large", "written: 1 record"}, "import", topic, "-")
	})
}

func TestReadYourWritesAcrossDaemons(t *testing.T) {
	eachLogBehindDaemons(t, []string{"kafka", "pulsar"}, func(t *testing.T, topic string, flags []string) {
		urls := []string{startDaemon(t, flags...), startDaemon(t, flags...)}
		for _, url := range urls {
			cliAt(t, url).prints("0\n", "count", topic)
		}
		for i := range 10 {
			here, there, value := urls[i%2], urls[1-i%2], strconv.Itoa(i)
			key := fmt.Sprintf("/v1/tables/%s/keys/k%d", topic, i%3)
			if got := runCurl(t, there+key+"?wait=1m&at_least="+curlPut(t, here+key, value)); got != value {
				t.Errorf("the other daemon gave %q after a write of %q", got, value)
			}
		}
		// The command needs no position, since it catches up first.
		for i, url := range urls {
			cliAt(t, url).write("put", topic, "k0", url)
			cliAt(t, urls[1-i]).prints(url+"\n", "get", topic, "k0")
		}
	})
}

func curlCommand(t *testing.T, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return exec.CommandContext(ctx, "curl", slices.Concat([]string{"--silent", "--show-error", "--fail-with-body", "--noproxy", "*"}, args)...)
}

func runCurl(t *testing.T, args ...string) string {
	t.Helper()
	out, err := curlCommand(t, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("curl %q: %v\n%s", args, err, out)
	}
	return string(out)
}

// curlPut returns the position of the write.
func curlPut(t *testing.T, url, value string) string {
	t.Helper()
	answer := runCurl(t, "--include", "-X", "PUT", "-d", value, url)
	_, rest, found := strings.Cut(answer, "Tabled-Position: ")
	if !found {
		t.Fatalf("the answer to a write has no position:\n%s", answer)
	}
	return strings.Fields(rest)[0]
}

// followOutput starts a watch. The function that it returns checks how the next
// line that has JSON starts, be that bare or an event's data.
func followOutput(t *testing.T, cmd *exec.Cmd) func(start string) {
	t.Helper()
	cmd.Stderr = t.Output()
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	lines := bufio.NewScanner(output)
	return func(start string) {
		t.Helper()
		for lines.Scan() {
			if line := strings.TrimPrefix(lines.Text(), "data: "); strings.HasPrefix(line, start) {
				return
			} else if strings.HasPrefix(line, "{") {
				t.Fatalf("%s printed %s, want %s", cmd.Path, line, start)
			}
		}
		t.Fatalf("%s ended before %s", cmd.Path, start)
	}
}
