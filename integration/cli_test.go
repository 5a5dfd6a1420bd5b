package integration

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/integration/internal/product"
	"github.com/tabled/tabled/log"
)

// cli runs the built command on one log.
type cli struct {
	t      *testing.T
	flags  []string
	input  string
	binary string // today's, if empty
	env    []string
}

func kafkaCLI(t *testing.T, brokers ...string) cli {
	return cli{t: t, flags: []string{"--log", "kafka://" + strings.Join(brokers, ",")}}
}

func pulsarCLI(t *testing.T, p *broker.Pulsar) cli {
	return cli{t: t, flags: []string{"--log", p.URL() + "?admin=" + p.AdminURL()}}
}

func (c cli) withState(dir string) cli {
	c.flags = slices.Concat(c.flags, []string{"--state", dir})
	return c
}

func (c cli) withInput(input string) cli {
	c.input = input
	return c
}

func (c cli) command(args ...string) *exec.Cmd {
	binary := cmp.Or(c.binary, tabledBinary(c.t))
	// A command that waits for ever, where it should give up, ends here.
	ctx, cancel := context.WithTimeout(c.t.Context(), time.Minute)
	c.t.Cleanup(cancel)
	cmd := product.Command(ctx, binary, slices.Concat(c.flags, args)...)
	cmd.Dir, cmd.Stdin, cmd.Env = c.t.TempDir(), strings.NewReader(c.input), append(cmd.Env, c.env...)
	return cmd
}

func (c cli) run(wantExit int, args ...string) (stdout, stderr string) {
	c.t.Helper()
	var out, errs bytes.Buffer
	cmd := c.command(args...)
	cmd.Stdout, cmd.Stderr = &out, &errs
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != wantExit {
		c.t.Fatalf("tabled %q: %v, want exit %d\n%s%s", args, err, wantExit, &out, &errs)
	}
	return out.String(), errs.String()
}

func (c cli) prints(want string, args ...string) {
	c.t.Helper()
	if got, _ := c.run(0, args...); got != want {
		c.t.Errorf("tabled %q printed %.500q, want %.500q", args, got, want)
	}
}

var exportedTime = regexp.MustCompile(`,"time":"[^"]+"}\n`)

// exports wants the rows, each with a time.
func (c cli) exports(want, topic string) {
	c.t.Helper()
	got, _ := c.run(0, "export", topic)
	if exportedTime.ReplaceAllString(got, "}\n") != want || strings.Count(got, `"time"`) != strings.Count(want, "\n") {
		c.t.Errorf("tabled export printed %.500q, want times and %.500q", got, want)
	}
}

// write returns the position that the command printed.
func (c cli) write(args ...string) string {
	c.t.Helper()
	out, _ := c.run(0, args...)
	token := strings.TrimSuffix(out, "\n")
	if _, err := log.ParsePosition(token); err != nil {
		c.t.Fatalf("tabled %q printed %q: %v", args, out, err)
	}
	return token
}

func (c cli) decode(into any, args ...string) {
	c.t.Helper()
	out, _ := c.run(0, args...)
	if err := json.Unmarshal([]byte(out), into); err != nil {
		c.t.Fatalf("tabled %q printed %q: %v", args, out, err)
	}
}

// fails wants exit 2, no data, and an error with each of the words.
func (c cli) fails(words []string, args ...string) {
	c.t.Helper()
	stdout, stderr := c.run(2, args...)
	if stdout != "" {
		c.t.Errorf("tabled %q failed, yet printed %q", args, stdout)
	}
	for _, word := range words {
		if !strings.Contains(stderr, word) {
			c.t.Errorf("tabled %q does not mention %q: %s", args, word, stderr)
		}
	}
}

func (c cli) lists(topic string) bool {
	c.t.Helper()
	out, _ := c.run(0, "tables")
	return slices.Contains(strings.Fields(out), topic)
}

func TestCLIOnKafka(t *testing.T) {
	tabled, topic := kafkaCLI(t, sharedKafka(t).Brokers()...), topicName(t)
	tabled.run(0, "create", topic, "--partitions", "3", "--tombstone-retention", "2h")
	tabled.runsEveryCommand(topic)

	tabled.write("put", topic, "/wA=", "", "--key-base64")
	tabled.prints("\n", "get", topic, "/wA=", "--key-base64")
	tabled.exports(cliRows+`{"key_base64":"/wA=","value":""}`+"\n", topic)
	tabled.fails([]string{"segment.ms", "min.cleanable.dirty.ratio"}, "compact", topic)
}

const (
	cliUsers = `{"key":"user/1","value":"ann"}` + "\n" + `{"key":"user/2","value":"bob"}` + "\n"
	cliRows  = cliUsers + `{"key":"é","value":"text"}` + "\n"
)

// runsEveryCommand takes a new table of three partitions, and leaves cliRows in it.
func (c cli) runsEveryCommand(topic string) {
	tabled, t := c, c.t
	tabled.fails([]string{topic, "exists"}, "create", topic)
	if !tabled.lists(topic) {
		t.Errorf("tables lacks %s", topic)
	}
	tabled.prints("0\n", "count", topic)

	tabled.prints("1\n", "get", topic, "a", "--at-least", tabled.write("put", topic, "a", "1"))
	tabled.write("patch", topic, `{"a":null,"user/1":"ann","user/2":"bob","z":"26"}`)
	tabled.write("put", topic, "w6k=", "text", "--key-base64")
	tabled.write("delete", topic, "z")
	tabled.run(1, "get", topic, "a")
	tabled.run(1, "get", topic, "z")
	tabled.prints("bob\n", "get", topic, "user/2")
	var row struct {
		Value   string
		Version *log.EventID
	}
	if tabled.decode(&row, "get", topic, "user/1", "--json"); row.Value != "ann" || row.Version == nil {
		t.Errorf("get --json gave %+v", row)
	}

	tabled.prints("3\n", "count", topic)
	tabled.prints(cliUsers, "scan", topic, "--prefix", "user/")
	tabled.prints(cliRows, "scan", topic)
	tabled.exports(cliRows, topic)

	var status struct {
		Rows       int
		Partitions []json.RawMessage
	}
	if tabled.decode(&status, "status", topic, "--json"); status.Rows != 3 || len(status.Partitions) != 3 {
		t.Errorf("status --json gave %d rows and %d partitions, want 3 of each", status.Rows, len(status.Partitions))
	}
	if out, _ := tabled.run(0, "status", topic); !strings.Contains(out, topic) {
		t.Errorf("status does not name the table: %s", out)
	}
}

func TestCLIImportAndRestartOnKafka(t *testing.T) {
	testCLIImportAndRestart(t, kafkaCLI(t, sharedKafka(t).Brokers()...))
}

func testCLIImportAndRestart(t *testing.T, c cli) {
	tabled, topic := c.withState(t.TempDir()), topicName(t)
	tabled.run(0, "create", topic, "--partitions", "4")
	var rows strings.Builder
	for i := range 30_000 { // more than a batch for each partition
		fmt.Fprintf(&rows, `{"key":"%06d","value":"%0200d"}`+"\n", i, i)
	}
	file := filepath.Join(t.TempDir(), "rows.jsonl")
	if err := os.WriteFile(file, []byte(rows.String()), 0o644); err != nil {
		t.Fatal(err)
	}
	tabled.run(0, "import", topic, file)
	tabled.exports(rows.String(), topic)

	// Without the state, since a command that writes opens the stored view, which may then read the write.
	c.withInput(`{"key":"000000","value":null}`+"\n").run(0, "import", topic, "-")
	var status struct{ Rows, Records int }
	if tabled.decode(&status, "status", topic, "--json"); status.Rows != 29_999 || status.Records != 1 {
		t.Errorf("a restart gave %+v, want 29999 rows from reading 1 record", status)
	}
}

func TestCLIWatchOnKafka(t *testing.T) {
	testCLIWatch(t, kafkaCLI(t, sharedKafka(t).Brokers()...))
}

func testCLIWatch(t *testing.T, tabled cli) {
	topic := topicName(t)
	tabled.run(0, "create", topic)
	tabled.write("patch", topic, `{"a1":"old","b":"hidden"}`)

	watch := tabled.withState(t.TempDir()).command("watch", topic, "--prefix", "a")
	watch.Stderr = t.Output()
	output, err := watch.StdoutPipe()
	if err == nil {
		err = watch.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	defer func() {
		_ = watch.Process.Kill()
		_ = watch.Wait()
	}()
	lines := bufio.NewScanner(output)
	expect := func(parts ...string) {
		t.Helper()
		lines.Scan()
		for _, part := range parts {
			if !strings.Contains(lines.Text(), part) {
				t.Fatalf("watch printed %q, want %s in it", lines.Text(), part)
			}
		}
	}
	expect(`"key":"a1"`, `"value":"old"`)
	expect(`"caught_up":true`, `"position":"`)
	tabled.write("put", topic, "b", "still hidden")
	tabled.write("put", topic, "a2", "new")
	expect(`"key":"a2"`, `"value":"new"`, `"position":"`)
	tabled.write("delete", topic, "a1")
	expect(`"key":"a1"`, `"value":null`, `"position":"`)
}

func TestCLIMissingTopicOnKafka(t *testing.T) {
	testCLIMissingTopic(t, kafkaCLI(t, sharedKafka(t).Brokers()...))
}

func testCLIMissingTopic(t *testing.T, c cli) {
	tabled, topic := c.withInput(`{"key":"a","value":"1"}`), topicName(t)
	for _, args := range [][]string{
		{"put", "a", "1"}, {"delete", "a"}, {"patch", `{"a":"1"}`}, {"import", "-"},
		{"get", "a"}, {"scan"}, {"count"}, {"watch"}, {"export"}, {"status"}, {"compact"},
	} {
		tabled.fails([]string{topic, "create"}, slices.Insert(args, 1, topic)...)
	}
	// This broker makes topics for any client that lets it.
	if tabled.lists(topic) {
		t.Errorf("a command other than create made %s", topic)
	}
}

func TestCLIUnreachableBroker(t *testing.T) {
	closed, err := broker.FreeAddress()
	if err != nil {
		t.Fatal(err)
	}
	for _, args := range [][]string{{"tables"}, {"create", "t"}, {"put", "t", "a", "1"}, {"get", "t", "a"}} {
		t.Run(args[0], func(t *testing.T) {
			t.Parallel()
			kafkaCLI(t, closed).fails([]string{closed, "check"}, args...)
		})
	}
}

func TestCLIRecordTooLarge(t *testing.T) {
	k, topic := sharedKafka(t), topicName(t)
	tabled := kafkaCLI(t, k.Brokers()...)
	tabled.run(0, "create", topic)
	tabled.withInput(`{"key":"a","value":"`+strings.Repeat("x", 2<<20)+`"}`).fails([]string{"too large", "limit"}, "import", topic, "-")

	setTopicSetting(t, k, "max.message.bytes", "2000", topic)
	tabled.fails([]string{"too large", "limit"}, "put", topic, "a", strings.Repeat("x", 2000))
	tabled.write("put", topic, "b", strings.Repeat("x", 1500))
	tabled.prints("1\n", "count", topic)
}
