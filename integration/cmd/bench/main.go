// Command bench measures tabled beside its peers on real brokers.
//
// Each suite runs its contenders in turn, checks the table that each one built,
// and prints the medians with their ratios to tabled's. The run ends with every
// target and whether it was met. Run it with "make bench" on an otherwise idle machine.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tabled/tabled/integration/internal/jvm"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// plan is what the flags ask for.
type plan struct {
	suites                []string
	workloads, contenders []string // nil means all
	records               int      // of a standard workload; zero means the full size
	runs                  int
	hold                  bool
	heldKafka             string
	chart, profile        string
}

func parsePlan(args []string) (plan, error) {
	var p plan
	var names []string
	for _, s := range suites {
		names = append(names, s.name)
	}
	p.suites = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(extraSuites, name) })

	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	chooseFlag(flags, "suites", "the suites to run (default: all but "+strings.Join(extraSuites, ",")+")", &p.suites, names)
	chooseFlag(flags, "workloads", "measure cold starts only on these", &p.workloads, slices.Sorted(maps.Keys(workloads)))
	chooseFlag(flags, "contenders", "measure only the cold starts of these", &p.contenders, slices.Sorted(maps.Keys(contenders)))
	flags.IntVar(&p.records, "records", 0, "records in a standard workload; the others scale with it (default: the full size)")
	flags.IntVar(&p.runs, "runs", 3, "runs of each contender")
	flags.BoolVar(&p.hold, "hold", false, "only fill Kafka (or Pulsar, with -suites pulsar), print its address, and wait for a signal")
	flags.StringVar(&p.heldKafka, "kafka", "", "use the Kafka that -hold keeps at this `address`")
	flags.StringVar(&p.chart, "chart", "", "write a chart of the cold starts to this SVG `file`")
	flags.StringVar(&p.profile, "cpuprofile", "", "write this process's CPU profile to a `file`; it has the contenders that are not children")
	if err := flags.Parse(args); err != nil {
		return p, err
	}
	if flags.NArg() > 0 || p.runs < 1 || p.records < 0 {
		return p, errors.New("give only flags, with positive numbers; see -help")
	}
	return p, nil
}

// chooseFlag defines a flag that lists some of known.
func chooseFlag(flags *flag.FlagSet, name, usage string, chosen *[]string, known []string) {
	all := strings.Join(known, ",")
	flags.Func(name, usage+": a `list` out of "+all, func(list string) error {
		*chosen = strings.Split(list, ",")
		for _, choice := range *chosen {
			if !slices.Contains(known, choice) {
				return fmt.Errorf("%q is none of %s", choice, all)
			}
		}
		return nil
	})
}

func run(ctx context.Context, args []string) error {
	if len(args) > 0 && children[args[0]] != nil {
		return children[args[0]](ctx, args[1:])
	}
	p, err := parsePlan(args)
	if err != nil {
		return err
	}
	if p.profile != "" {
		file, err := os.Create(p.profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	if err := jvm.Installed(); err != nil {
		return err
	}
	b, err := newBench(p, os.Stdout)
	if err != nil {
		return err
	}
	defer b.close()
	if p.hold {
		return b.holdBroker(ctx)
	}

	fmt.Printf("%s/%s, %d cores shared with the broker, medians of %d alternating runs\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), p.runs)
	var failures error // one suite's failure need not cost the others' figures
	for _, s := range suites {
		if !slices.Contains(p.suites, s.name) || ctx.Err() != nil {
			continue
		}
		start := time.Now()
		if err := s.run(ctx, b); err != nil {
			progress("the suite %s failed: %v", s.name, err)
			failures = errors.Join(failures, fmt.Errorf("%s: %w", s.name, err))
		}
		progress("the suite %s took %.0f s", s.name, time.Since(start).Seconds())
	}
	return errors.Join(failures, ctx.Err(), summarize(b.out, b.verdicts), b.writeChart())
}

func (b *bench) holdBroker(ctx context.Context) error {
	start := b.kafka
	if slices.Equal(b.suites, []string{"pulsar"}) {
		start = b.pulsar
	}
	c, err := start(ctx)
	if err != nil {
		return err
	}
	if b.workloads == nil {
		b.workloads = []string{"unique", "churn"}
	}
	var names []string
	for _, workload := range b.workloads {
		t, err := b.topic(ctx, c, workload)
		if err != nil {
			return err
		}
		names = append(names, t.name)
	}
	fmt.Printf("%s has the topics %s\n", c.where, strings.Join(names, ", "))
	progress("interrupt process %d to stop", os.Getpid())
	<-ctx.Done()
	return nil
}

func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
