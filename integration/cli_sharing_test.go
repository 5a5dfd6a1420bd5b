package integration

import (
	"bufio"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
)

func TestCLISharesStateOnKafka(t *testing.T) {
	tabled, topic, states := kafkaCLI(t, sharedKafka(t).Brokers()...).withState(t.TempDir()), topicName(t), topicName(t)
	tabled.run(0, "create", topic, "--partitions", "2")
	tabled.run(0, "create", states)
	tabled.write("put", topic, "a", "1")
	tabled.run(0, "state", "set", "c", "{}", "--state-table", states)
	readsAtOnce := func(rows string) {
		t.Helper()
		var reads sync.WaitGroup
		for range 4 {
			for want, args := range map[string][]string{
				rows + "\n":                       {"count", topic},
				"1\n":                             {"get", topic, "a", "--index", "f"},
				`{"version":0,"state":{}}` + "\n": {"state", "get", "c", "--state-table", states},
			} {
				cmd := tabled.command(args...)
				reads.Go(func() {
					if got, err := cmd.CombinedOutput(); err != nil || string(got) != want {
						t.Errorf("tabled %q: %v: %s", args, err, got)
					}
				})
			}
		}
		reads.Wait()
	}
	tabled.write("put", topic, "b", "2")
	readsAtOnce("2")

	watch := tabled.command("watch", topic)
	out, err := watch.StdoutPipe()
	if err == nil {
		err = watch.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = watch.Process.Kill(), watch.Wait() }()
	lines := bufio.NewScanner(out)
	await := func(text string) {
		t.Helper()
		for !strings.Contains(lines.Text(), text) {
			if !lines.Scan() {
				t.Fatalf("the watch ended before %s", text)
			}
		}
	}
	await("caught_up")
	readsAtOnce("2")

	daemon := cli{t: t, flags: []string{"--log", startDaemon(t, slices.Concat(tabled.flags, []string{"--state-table", states, topic})...)}}
	daemon.write("put", topic, "c", "3")
	daemon.prints("3\n", "count", topic)
	daemon.run(0, "state", "get", "c")
	await(`"key":"c"`)
	readsAtOnce("3")
}

func TestCLICarriesTimesAndHeadersOnKafka(t *testing.T) {
	tabled, from, to := kafkaCLI(t, sharedKafka(t).Brokers()...), topicName(t), topicName(t)
	tabled.run(0, "create", from, "--partitions", "2")
	tabled.run(0, "create", to)
	const row = `{"key":"%s","value":"1","time":"2020-01-02T03:04:05.678Z","headers":[{"key":"h","value":null},{"key":"h","value_base64":"/w=="}]}` + "\n"
	rows := fmt.Sprintf(row, "a") + fmt.Sprintf(row, "b")
	tabled.withInput(rows).write("import", from, "-")
	tabled.prints(rows, "export", from)

	daemon := cli{t: t, flags: []string{"--log", startDaemon(t, slices.Concat(tabled.flags, []string{to})...)}}
	daemon.withInput(rows).write("import", to, "-")
	daemon.prints(rows, "export", to)
}
