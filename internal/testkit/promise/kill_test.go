package promise_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tabled/tabled/internal/testkit/effort"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
	"github.com/tabled/tabled/table"
)

// With this variable the test binary is a service that works in that directory.
const serviceDir = "TABLED_TEST_SERVICE_DIR"

func TestMain(m *testing.M) {
	if dir := os.Getenv(serviceDir); dir != "" {
		fmt.Fprintln(os.Stderr, serve(context.Background(), dir))
		os.Exit(1)
	}
	goleak.VerifyTestMain(m)
}

// Write n sets "head" and row n, and deletes the row that is this much older. The
// table is thus a function of its head, and large enough for a load to spill.
const liveRows = 200

func rowOf(n int) (key, value string) {
	return fmt.Sprint("row", n), strings.Repeat(fmt.Sprint(n, " "), 100)
}

// verify returns the head of a view whose rows are all that they should be.
func verify(ctx context.Context, v *table.View[string]) (int, error) {
	got, want := map[string]string{}, map[string]string{}
	if err := v.ForEach(ctx, func(key, value string) error { got[key] = value; return nil }); err != nil {
		return 0, err
	}
	head, _ := strconv.Atoi(got["head"])
	delete(got, "head")
	for n := max(1, head-liveRows+1); n <= head; n++ {
		key, value := rowOf(n)
		want[key] = value
	}
	if !maps.Equal(got, want) {
		return 0, fmt.Errorf("at write %d the view has %d rows that are not the %d it should have", head, len(got), len(want))
	}
	return head, nil
}

func openLogIn(ctx context.Context, dir string) (*embedded.Log, error) {
	return embedded.Open(ctx, embedded.Config{Dir: filepath.Join(dir, "log"), SegmentBytes: 8 << 10, DirtyRatio: 0.05, IfMissing: log.CreateOptions{TombstoneRetention: time.Nanosecond}})
}

func openViewIn(ctx context.Context, dir string, lg log.Log) (*table.View[string], error) {
	return table.Open(ctx, lg, table.String(), table.Options{Dir: filepath.Join(dir, "view"), MemoryBudget: 64 << 10})
}

// serve writes, compacts and restarts a view until it is killed. It prints the
// write that it found the table at, and then each that is acknowledged.
func serve(ctx context.Context, dir string) error {
	fmt.Println("started")
	lg, err := openLogIn(ctx, dir)
	if err != nil {
		return err
	}
	v, err := openViewIn(ctx, dir, lg)
	if err != nil {
		return err
	}
	head, err := verify(ctx, v)
	if err != nil {
		return err
	}
	fmt.Println("found", head)
	failed := make(chan error, 2)
	go func() {
		for err == nil {
			if err = v.Close(); err == nil {
				v, err = openViewIn(ctx, dir, lg)
			}
			if err == nil {
				_, err = verify(ctx, v)
			}
		}
		failed <- err
	}()
	go func() { failed <- writeFrom(ctx, lg, head+1) }()
	return <-failed
}

func writeFrom(ctx context.Context, lg log.Log, n int) error {
	for w := table.NewWriter(lg, table.String(), table.WriterOptions{}); ; n++ {
		key, value := rowOf(n)
		old, _ := rowOf(n - liveRows)
		if _, err := w.Patch(ctx, table.Patch[string]{Set: map[string]string{"head": fmt.Sprint(n), key: value}, Delete: []string{old}}); err != nil {
			return err
		}
		if _, err := fmt.Println("stored", n); err != nil {
			return err
		}
	}
}

// killService runs the service, and kills it a moment after so many lines. It
// returns the last write that is known to be stored.
func killService(t *testing.T, dir string, stored, lines int, moment time.Duration) int {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	service := exec.CommandContext(ctx, os.Args[0])
	var complaint strings.Builder
	service.Env, service.Stderr = append(os.Environ(), serviceDir+"="+dir), &complaint
	output, err := service.StdoutPipe()
	if err == nil {
		err = service.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	for scanner := bufio.NewScanner(output); scanner.Scan(); {
		what, number, _ := strings.Cut(scanner.Text(), " ")
		n, _ := strconv.Atoi(number)
		// One write may have been under way at the last kill.
		if what == "found" && n != stored && n != stored+1 {
			t.Errorf("write %d was acknowledged, and a restart finds the table at %d", stored, n)
		}
		stored = max(stored, n)
		if lines--; lines == 0 {
			time.Sleep(moment)
			cancel()
		}
	}
	_ = service.Wait() // it reports the kill
	if lines > 0 || complaint.Len() > 0 || !errors.Is(ctx.Err(), context.Canceled) {
		t.Fatalf("the service failed or hung: %s", &complaint)
	}
	return stored
}

func TestAKilledProcessLosesNothing(t *testing.T) {
	effort.Slow(t)
	kills := 12
	if effort.Soak() {
		kills = 200
	}
	dir, random, stored := t.TempDir(), rand.New(rand.NewPCG(1, 2)), 0
	for kill := range kills {
		lines := 30 + random.IntN(70)
		if kill%3 == 2 {
			lines = 1 // during recovery, or the view's rebuild
		}
		stored = killService(t, dir, stored, lines, time.Duration(random.IntN(20_000))*time.Microsecond)
	}
	lg, err := openLogIn(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	defer lg.Close()
	v, err := openViewIn(t.Context(), dir, lg)
	if err != nil {
		t.Fatal(err)
	}
	defer v.Close()
	if head, err := verify(t.Context(), v); err != nil || head < stored || head <= liveRows {
		t.Errorf("after %d acknowledged writes the table is at %d, and must be past %d to have deletes: %v", stored, head, liveRows, err)
	}
	t.Logf("%d kills, %d writes", kills, stored)
}
