package table_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tabled/tabled/internal/testkit/effort"
	"github.com/tabled/tabled/internal/testkit/storetest"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/memory"
	"github.com/tabled/tabled/table"
)

// logBook keeps what a view logs.
type logBook struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBook) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(data)
}

func (b *logBook) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func (b *logBook) logger() *slog.Logger { return slog.New(slog.NewTextHandler(b, nil)) }

func TestAFullDiskIsRetriedRarelyAndTheOldRowsAnswer(t *testing.T) {
	effort.Slow(t)
	t.Parallel()
	ctx, lg, disk, book := patient(t), newLog(t, 1), storetest.New(), new(logBook)
	patch(t, lg, rows{"a": "1"})
	reads := 0
	counted := &hookedLog{Log: lg, onBatch: func(_ context.Context, b *log.Batch) error {
		if b.Next == (log.Offset{}) {
			book.mu.Lock()
			defer book.mu.Unlock()
			reads++
		}
		return nil
	}}
	v := must(openOn(t, disk, counted, table.Options{Dir: "/view", Logger: book.logger()}))
	defer v.Close()
	written := patch(t, lg, rows{"b": "2"})
	check(t, v.WaitFor(ctx, written))
	disk.FillTables()
	patch(t, lg, manyRows(200, "x"))
	eventually(t, "the disk fails", func() bool { return v.Status().State == table.StateStale })
	time.Sleep(2 * time.Second)

	check(t, v.WaitFor(ctx, written))
	check(t, v.Refresh(ctx))
	if value, _, err := v.Get("b"); value != "2" || err != nil {
		t.Errorf("the old rows give %q, %v", value, err)
	}
	book.mu.Lock()
	if lines := strings.Count(book.text.String(), "\n"); reads < 2 || reads > 10 || lines > 3 {
		t.Errorf("the log was loaded %d times, and the view logged\n%s", reads, &book.text)
	}
	book.mu.Unlock()
	disk.Before(nil)
	check(t, v.WaitFor(ctx, patch(t, lg, rows{"c": "3"})))
}

var picky = table.Processor{Name: "picky", Process: func(c *table.ProcessorContext, u table.Update) error {
	if string(u.Value) == "bad" {
		return errors.New("not a number")
	}
	c.Set(u.Key, u.Value)
	return nil
}}

func TestAProcessorsErrorNamesTheKeyAndEndsWithItsCorrection(t *testing.T) {
	ctx, lg, disk, book := patient(t), newLog(t, 1), storetest.New(), new(logBook)
	patch(t, lg, rows{"a": "1"})
	opts := table.Options{Dir: "/view", Processors: []table.Processor{picky}}
	check(t, must(openOn(t, disk, lg, opts)).Close())
	live := open(t, lg, table.Options{Processors: opts.Processors, Logger: book.logger()})
	changes := listen(t, live, table.WatchOptions{})

	patch(t, lg, rows{"secret-key": "bad", "other": "bad"})
	eventually(t, "the view is stuck", func() bool { return live.Status().State == table.StateStale })
	if _, err := openOn(t, disk, lg, opts); err == nil || !strings.Contains(err.Error(), `key "other" at version 0:1`) || live.Status().Error != err.Error() {
		t.Errorf("a warm start gives %v, and the status is %q", err, live.Status().Error)
	}
	patch(t, lg, rows{"b": "2"})
	patch(t, lg, rows{"secret-key": "bad"}, "other")
	check(t, live.WaitFor(ctx, patch(t, lg, rows{"secret-key": "3"})))
	warm := must(openOn(t, disk, lg, opts))
	defer warm.Close()
	for _, v := range []*table.View[string]{live, warm} {
		if expect(t, v, rows{"a": "1", "b": "2", "secret-key": "3"}); v.Status().Rebuilds != 0 {
			t.Errorf("the status is %+v", v.Status())
		}
	}
	if first, second := receive(t, changes), receive(t, changes); first.Key != "b" || !first.More || second.Value != "3" || second.More {
		t.Errorf("the listener was told %+v and %+v", first, second)
	}
	if text := book.String(); !strings.Contains(text, "picky") || strings.Contains(text, "other") || strings.Contains(text, "secret-key") {
		t.Errorf("the view logged %s", text)
	}
}

func TestAViewThatStartsInAnOutageRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inner := must(memory.New(log.CreateOptions{}))
		defer inner.Close()
		patch(t, inner, rows{"a": "1"})
		lg := newFlakyLog(inner)
		lg.down.Store(true)
		if _, err := table.Open(t.Context(), lg, table.String(), table.Options{}); !errors.Is(err, log.ErrUnavailable) {
			t.Errorf("Open gives %v", err)
		}
		v := must(table.Start(t.Context(), lg, table.String(), table.Options{}))
		defer v.Close()
		if err := v.Ready(t.Context()); !errors.Is(err, log.ErrUnavailable) {
			t.Errorf("Ready gives %v", err)
		}
		time.Sleep(time.Hour)
		if s := v.Status(); s.State != table.StateLoading || s.Error == "" {
			t.Errorf("the status is %+v", s)
		}
		lg.down.Store(false)
		check(t, v.Ready(t.Context()))
		expect(t, v, rows{"a": "1"})
	})
}

func TestARollbackStartsOfflineAfterAFailedDeploy(t *testing.T) {
	lg, disk := newLog(t, 1), storetest.New()
	patch(t, lg, rows{"a": "bad"})
	old := table.Options{Dir: "/view", StartOffline: true}
	check(t, must(openOn(t, disk, lg, old)).Close())
	for _, deployed := range []log.Log{lg, downLog{lg}} {
		if _, err := openOn(t, disk, deployed, table.Options{Dir: old.Dir, StartOffline: true, Processors: []table.Processor{picky}}); err == nil {
			t.Fatal("the deploy worked")
		}
		v := must(openOn(t, disk, downLog{lg}, old))
		expect(t, v, rows{"a": "bad"})
		check(t, v.Close())
	}
}

func TestTheSpaceOfDeletedRowsComesBack(t *testing.T) {
	t.Parallel()
	ctx, lg, random := patient(t), newLog(t, 1), rand.NewChaCha8([32]byte{})
	write := func(value func() []byte) {
		p := table.NewWriter(lg, table.Bytes(), table.WriterOptions{}).Pipeline(ctx)
		for i := range 10_000 {
			check(t, p.Append(log.Record{Key: fmt.Append(nil, "key", i), Value: value()}))
		}
		must(p.Close())
	}
	write(func() []byte {
		value := make([]byte, 1000)
		_, _ = random.Read(value)
		return value
	})
	live, brief := open(t, lg, table.Options{Dir: t.TempDir()}), table.Options{Dir: t.TempDir()}
	check(t, open(t, lg, brief).Close())
	full := live.Status().DiskBytes
	write(func() []byte { return nil })

	check(t, open(t, lg, brief).Close())
	for _, v := range []*table.View[string]{live, open(t, lg, brief)} {
		eventually(t, "the files shrink to a tenth", func() bool { return v.Status().DiskBytes < full/10 })
		check(t, v.Refresh(ctx))
		expect(t, v, rows{})
	}
}

// Each row scans its own few entries, however many the commit has.
func BenchmarkProcessorScan(b *testing.B) {
	scanning := table.Processor{Name: "scanning", Process: func(c *table.ProcessorContext, u table.Update) error {
		c.Set(u.Key+"/", u.Value)
		for _, err := range c.Scan(table.Range{Prefix: u.Key + "/"}) {
			if err != nil {
				return err
			}
		}
		return nil
	}}
	for _, n := range []int{4000, 8000, 16_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			lg := must(memory.New(log.CreateOptions{}))
			defer lg.Close()
			must(writerOf(lg).Patch(b.Context(), table.Patch[string]{Set: manyRows(n, "v")}))
			for b.Loop() {
				_ = must(table.Open(b.Context(), lg, table.String(), table.Options{Processors: []table.Processor{scanning}})).Close()
			}
		})
	}
}
