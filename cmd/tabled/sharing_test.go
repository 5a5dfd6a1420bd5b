//go:build unix

package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tabled/tabled/internal/testkit/effort"
	"github.com/tabled/tabled/log"
)

// shell runs commands, each a process, on the default directory of its own.
type shell struct {
	*testing.T
	dir string
}

func newShell(t *testing.T) shell { return shell{t, t.TempDir()} }

func (s shell) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// run returns what a command that must succeed has printed. It is safe on any goroutine.
func (s shell) run(line string) string {
	s.Helper()
	var stderr bytes.Buffer
	cmd := tabledIn(s.dir, strings.Fields(line)...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		s.Errorf("tabled %s: %v\n%s", line, err, &stderr)
	}
	return strings.TrimSuffix(string(out), "\n")
}

func (s shell) prints(want, line string) {
	s.Helper()
	if got := s.run(line); got != want {
		s.Errorf("tabled %s printed %.200q, want %.200q", line, got, want)
	}
}

func together(n int, fn func(i int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { fn(i) })
	}
	all.Wait()
}

func rowLines(from, to int) string {
	var text strings.Builder
	for i := from; i < to; i++ {
		fmt.Fprintf(&text, `{"key":"k%06d","value":"%0100d"}`+"\n", i, i)
	}
	return text.String()
}

// manyRows fill every buffer between two processes.
const manyRows = 5000

func (s shell) fill(name string) {
	s.Helper()
	s.check(os.WriteFile(filepath.Join(s.dir, "rows"), []byte(rowLines(0, manyRows)), 0o600))
	s.run("import " + name + " rows")
}

// process is a command that runs beside the test, with pipes at both ends.
type process struct {
	shell
	cmd    *exec.Cmd
	in     io.WriteCloser
	out    *bufio.Reader
	stderr bytes.Buffer
}

func (s shell) start(line string) *process {
	s.Helper()
	p := &process{shell: s, cmd: tabledIn(s.dir, strings.Fields(line)...)}
	in, err := p.cmd.StdinPipe()
	s.check(err)
	out, err := p.cmd.StdoutPipe()
	s.check(err)
	p.in, p.out, p.cmd.Stderr = in, bufio.NewReader(out), &p.stderr
	s.check(p.cmd.Start())
	// What would wait for ever ends here, and fails whoever waits for it.
	hung := time.AfterFunc(3*time.Minute, func() { _ = p.cmd.Process.Kill() })
	s.Cleanup(func() { hung.Stop(); p.kill() })
	return p
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}

func (p *process) line() string {
	p.Helper()
	line, err := p.out.ReadString('\n')
	if err != nil {
		p.Fatalf("%q ended with %v\n%s", p.cmd.Args, p.cmd.Wait(), &p.stderr)
	}
	return line
}

func (p *process) send(text string) {
	p.Helper()
	if _, err := io.WriteString(p.in, text); err != nil {
		p.Fatalf("%q ended with %v\n%s", p.cmd.Args, p.cmd.Wait(), &p.stderr)
	}
}

// finish returns the rest of the output of a process that must succeed.
func (p *process) finish() string {
	p.Helper()
	p.check(p.in.Close())
	rest, err := io.ReadAll(p.out)
	p.check(err)
	if err := p.cmd.Wait(); err != nil {
		p.Fatalf("%q: %v\n%s", p.cmd.Args, err, &p.stderr)
	}
	return string(rest)
}

func (p *process) stop() string {
	p.Helper()
	p.check(p.cmd.Process.Signal(syscall.SIGTERM))
	return p.finish()
}

func (s shell) serve(flags string) *process {
	s.Helper()
	daemon := s.start("serve --listen 127.0.0.1:0 " + flags)
	daemon.line()
	return daemon
}

func (s shell) watch(args string) *process {
	s.Helper()
	watch := s.start("watch " + args)
	for !strings.Contains(watch.line(), "caught_up") {
		continue // past the rows
	}
	return watch
}

// changes reads a watch's next changes, as KEY=VALUE.
func (p *process) changes(count int) (changes []string) {
	p.Helper()
	for range count {
		var change struct{ Key, Value, Position string }
		line := p.line()
		if err := json.Unmarshal([]byte(line), &change); err != nil || change.Key == "" || change.Position == "" {
			p.Fatalf("the watch printed %q: %v", line, err)
		}
		changes = append(changes, change.Key+"="+change.Value)
	}
	return changes
}

func TestManyCommandsAtOnce(t *testing.T) {
	effort.Slow(t)
	s := newShell(t)
	const puts, reads = 200, 40
	s.run("put t first 1")
	watch := s.watch("t")
	offsets := make([]int64, puts)
	together(puts, func(i int) {
		position, _ := log.ParsePosition(s.run(fmt.Sprintf("put t k%d %d", i%100, i)))
		offsets[i] = position.Offset(0).Int64()
	})
	for i, change := range watch.changes(puts) {
		if put := slices.Index(offsets, int64(i+2)); change != fmt.Sprintf("k%d=%d", put%100, put) {
			t.Fatalf("change %d is %s, and the log has put %d there", i, change, put)
		}
	}
	together(reads, func(int) { s.prints("101", "count t") })
	if rest := watch.stop(); rest != "" {
		t.Errorf("the watch went on with %q", rest)
	}

	// The one copy of the view that the watch made necessary goes with the watch.
	copies := filepath.Join(s.dir, "tabled-data", "views", "@copies", "*", "*")
	for _, want := range []int{1, 0} {
		if found, err := filepath.Glob(copies); err != nil || len(found) != want {
			t.Errorf("the copies are %q and %v, want %d", found, err, want)
		}
		s.prints("1", "get t first")
	}
}

func TestShapesStateAndConditionsAtOnce(t *testing.T) {
	effort.Slow(t)
	s := newShell(t)
	const each = 6
	s.run("create t --partitions 2")
	s.run(`put t a {"f0":"x","f1":"x","f2":"x","f3":"x","f4":"x","f5":"x"}`)
	var versions [2][each]string
	var won sync.Map
	kinds := []func(i int){
		func(int) { s.prints("1", "count t --subset 0-1") },
		func(int) { s.run("status t --format debezium") },
		func(i int) { // more shapes than a table keeps
			if got := s.run(fmt.Sprintf("lookup t f%d x --index f%[1]d", i)); !strings.HasPrefix(got, `{"key":"a"`) {
				t.Errorf("the lookup printed %q", got)
			}
		},
		func(i int) { versions[0][i] = s.run(fmt.Sprintf(`state patch c {"k%d":"1"}`, i)) },
		func(i int) { versions[1][i] = s.run(fmt.Sprintf(`state patch c {"k%d":"1"} --scope local`, i)) },
		func(int) { s.run("compact t") },
		func(i int) {
			if got := transcript(t, s.dir, "put", "new", "lock", "1", "--if-version", "absent"); !strings.HasPrefix(got, "exit 1") {
				won.Store(i, got)
			}
		},
	}
	together(each*len(kinds), func(i int) { kinds[i%len(kinds)](i / len(kinds)) })
	for _, scope := range versions {
		if slices.Sort(scope[:]); strings.Join(scope[:], "") != "012345" {
			t.Errorf("the writes of state got the versions %q", scope)
		}
	}
	var winners []string
	for _, got := range won.Range {
		winners = append(winners, got.(string))
	}
	if len(winners) != 1 || !strings.HasPrefix(winners[0], "exit 0") {
		t.Errorf("the conditional puts that did not conflict gave %q", winners)
	}
}

func TestPipesBetweenCommands(t *testing.T) {
	s := newShell(t)
	s.fill("a")
	want := s.run("export a")
	for _, name := range []string{"b", "a"} {
		from, to := s.start("export a"), s.start("import "+name+" -")
		_, err := io.Copy(to.in, from.out)
		s.check(err)
		from.finish()
		to.finish()
		s.prints(want, "export "+name)
	}
}

func TestCommandsThatWaitKeepNobodyOut(t *testing.T) {
	effort.Slow(t)
	s := newShell(t)
	s.fill("t")
	scan, idle := s.start("scan t"), s.start("import t -")
	first := scan.line()
	watch := s.watch("t --prefix idle")
	idle.send(`{"key":"idle","value":"1"}` + "\n")
	watch.changes(1)

	s.run("put t k004999 new")
	s.prints("new", "get t k004999")
	s.run("compact t")
	daemon := s.serve("t")
	s.run("delete t k004998")
	s.prints(strconv.Itoa(manyRows), "count t")
	daemon.stop()

	if first+scan.finish() != rowLines(0, manyRows) {
		t.Error("the scan is not the snapshot that it began with")
	}
	idle.finish()
}

func TestAWatchAndAnImportOutlastDaemons(t *testing.T) {
	effort.Slow(t)
	s := newShell(t)
	s.run("create t")
	watch, imports := s.watch("t --index f"), s.start("import t -")
	sent, puts := 0, 0
	seen := map[string]bool{}
	// during keeps the import and some puts busy for as long as event takes.
	during := func(event func()) {
		t.Helper()
		var busy sync.WaitGroup
		done := make(chan struct{})
		repeat := func(pause time.Duration, fn func()) {
			busy.Go(func() {
				for {
					fn()
					select {
					case <-done:
						return
					case <-time.After(pause):
					}
				}
			})
		}
		repeat(time.Millisecond, func() {
			_, _ = io.WriteString(imports.in, rowLines(sent, sent+1)) // its end is reported below
			sent++
		})
		repeat(0, func() {
			together(3, func(i int) { s.run(fmt.Sprintf("put t p%d 1", puts+i)) })
			puts += 3
		})
		event()
		close(done)
		busy.Wait()
		for _, change := range watch.changes(sent + puts - len(seen)) {
			if seen[change] {
				t.Fatalf("the watch repeated %s", change)
			}
			seen[change] = true
		}
	}
	settle := func() { s.run("count t") }
	var daemon *process
	for _, flags := range []string{"t", "--write-token sesame"} {
		during(func() { settle(); daemon = s.serve(flags); settle() })
		during(func() { settle(); daemon.stop(); settle() })
	}
	during(func() { daemon = s.serve("t"); settle() })
	// No write is under way by now. One that was would have an unknown outcome.
	settle()
	daemon.kill()
	during(settle)

	end, err := log.ParsePosition(strings.TrimSpace(imports.finish()))
	s.check(err)
	s.prints(strconv.Itoa(sent+puts), "count t")
	last, err := log.ParsePosition(s.run("put t last 1"))
	s.check(err)
	if records := last.Offset(0).Int64() - 1; records != int64(sent+puts) || end.Offset(0).Int64() < int64(sent) {
		t.Errorf("the log has %d records of %d rows and %d puts, and the import ended at %v", records, sent, puts, end.Offset(0))
	}
	if got := watch.changes(1); got[0] != "last=1" {
		t.Errorf("the watch went on with %s", got)
	}
}

func TestAWatchSaysWhenADaemonHasOtherRows(t *testing.T) {
	s := newShell(t)
	s.run("create t --partitions 2")
	watch := s.watch("t")
	s.serve("--subset 0")
	if err := watch.cmd.Wait(); err == nil || !strings.Contains(watch.stderr.String(), "another format or subset") || !strings.Contains(watch.stderr.String(), "--from=") {
		t.Errorf("the watch ended with %v: %s", err, &watch.stderr)
	}
}

func TestAKilledCommandBlocksNobody(t *testing.T) {
	effort.Slow(t)
	s := newShell(t)
	s.fill("t")
	for round, line := range []string{"import t -", "watch t", "scan t", "import t -"} {
		victim := s.start(line)
		var others sync.WaitGroup
		if strings.HasPrefix(line, "import") {
			rows := rowLines(0, manyRows)
			victim.send(rows) // so it has its turn
			others.Go(func() {
				for err := error(nil); err == nil; {
					_, err = io.WriteString(victim.in, rows)
				}
			})
			s.run("put t beside 1") // a busy import gives way too
		} else {
			victim.line()
		}
		others.Go(func() { together(5, func(i int) { s.run(fmt.Sprintf("put t %d-%d 1", round, i)) }) })
		others.Go(func() { together(3, func(int) { s.prints("1", "get t beside") }) })
		victim.kill()
		others.Wait()
		s.prints(strconv.Itoa(manyRows+1+5*(round+1)), "count t")
	}
}

func TestShortCommandsGiveSpaceBack(t *testing.T) {
	s := newShell(t)
	s.run("create t --partitions 128")
	hot := strings.Repeat(`{"key":"hot","value":"`+strings.Repeat("v", 10_000)+`"}`+"\n", 20)
	s.check(os.WriteFile(filepath.Join(s.dir, "rows"), []byte(hot), 0o600))
	for range 6 {
		s.run("import t rows")
	}
	segments, err := filepath.Glob(filepath.Join(s.dir, "tabled-data", "logs", "t", "*", "*.log"))
	s.check(err)
	var size int64
	for _, segment := range segments {
		info, err := os.Stat(segment)
		s.check(err)
		size += info.Size()
	}
	if size == 0 || size > 2*int64(len(hot)) {
		t.Errorf("one key takes %d bytes", size)
	}
}
