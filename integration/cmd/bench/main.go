// Command bench measures tabled beside its peers on real brokers.
//
// On each broker it fills a topic for each workload. For each measurement it
// then runs the contenders in turn, each in a new process with an empty state
// directory, checks the table that each one built, and prints the medians and
// their ratios to tabled's. Run it with "make bench" on an otherwise idle machine.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"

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
	brokers, workloads, contenders, measurements []string
	records, runs                                int
	hold                                         bool
}

func parsePlan(args []string) (plan, error) {
	p := plan{
		brokers:      []string{"kafka", "pulsar"},
		workloads:    []string{"unique", "churn"},
		contenders:   []string{ours, "streams", "streams-eager", "franz-go", "java-tableview", "go-tableview"},
		measurements: []string{coldStart, compaction},
	}
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	chooseFlag(flags, "brokers", &p.brokers, brokers)
	chooseFlag(flags, "workloads", &p.workloads, workloads)
	chooseFlag(flags, "contenders", &p.contenders, contenders)
	chooseFlag(flags, "measurements", &p.measurements, measurements)
	flags.IntVar(&p.records, "records", 0, "records in each topic (default: the workload's own number)")
	flags.IntVar(&p.runs, "runs", 3, "runs of each contender")
	flags.BoolVar(&p.hold, "hold", false, "only fill the first broker, print its address, and wait for a signal")
	if err := flags.Parse(args); err != nil {
		return p, err
	}
	if flags.NArg() > 0 || p.runs < 1 || p.records < 0 {
		return p, errors.New("give only flags, with positive numbers; see -help")
	}
	if p.hold {
		p.brokers = p.brokers[:1]
	}
	return p, nil
}

// chooseFlag defines a flag that lists some of the keys of known.
func chooseFlag[T any](flags *flag.FlagSet, name string, chosen *[]string, known map[string]T) {
	all := strings.Join(slices.Sorted(maps.Keys(known)), ",")
	flags.Func(name, fmt.Sprintf("a `list` out of %s (default %s)", all, strings.Join(*chosen, ",")), func(list string) error {
		*chosen = strings.Split(list, ",")
		for _, choice := range *chosen {
			if _, ok := known[choice]; !ok {
				return fmt.Errorf("%q is none of %s", choice, all)
			}
		}
		return nil
	})
}

func run(ctx context.Context, args []string) error {
	if len(args) == 3 && args[0] == franzChild {
		return loadWithFranz(ctx, strings.Split(args[1], ","), args[2])
	}
	if len(args) == 3 && args[0] == tableViewChild {
		return loadWithTableView(args[1], args[2])
	}
	p, err := parsePlan(args)
	if err != nil {
		return err
	}
	if err := jvm.Installed(); err != nil {
		return err
	}
	for _, name := range p.brokers {
		if err := runOn(ctx, p, name); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func runOn(ctx context.Context, p plan, broker string) error {
	progress("starting %s", broker)
	c, err := brokers[broker](ctx)
	if err != nil {
		return err
	}
	defer c.stop()

	var topics []topic
	for _, name := range p.workloads {
		progress("filling %s", name)
		t, err := c.fill(ctx, name, workloads[name].resized(p.records))
		if err != nil {
			return fmt.Errorf("fill %s: %w", name, err)
		}
		topics = append(topics, t)
	}
	if p.hold {
		fmt.Printf("%s has the topics %s\n", c.where, strings.Join(p.workloads, ", "))
		progress("interrupt process %d to stop", os.Getpid())
		<-ctx.Done()
		return nil
	}
	return compare(ctx, os.Stdout, p, c, topics)
}

func compare(ctx context.Context, out io.Writer, p plan, c *cluster, topics []topic) error {
	dir, err := os.MkdirTemp("", "tabled-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	progress("building the contenders")
	entries := map[string]entry{}
	for _, name := range p.contenders {
		if entries[name], err = contenders[name](ctx, c, dir); err != nil {
			return err
		}
	}
	if _, err := fmt.Fprintf(out, "\n%s, %s/%s, %d cores shared with the broker, medians of %d alternating runs\n",
		c.title, runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), p.runs); err != nil {
		return err
	}
	for _, measurement := range p.measurements {
		var results []result
		for _, name := range p.contenders {
			if measure := entries[name][measurement]; measure != nil {
				results = append(results, result{contender: name, measure: measure})
			}
		}
		for _, t := range topics {
			var filled []result
			switch {
			case measurement != compaction:
				filled, err = alternate(ctx, results, t, p.runs, dir)
			case c.pulsar != nil && t.workload.writes > 1:
				filled, err = alternateCompacted(ctx, c, results, t, p.runs, dir)
			}
			if err != nil {
				return fmt.Errorf("%s, %s: %w", measurement, t.name, err)
			}
			if len(filled) == 0 {
				continue
			}
			title := fmt.Sprintf("%s on %s (%s)", measurements[measurement], t.name, t.workload)
			if err := report(out, title, filled); err != nil {
				return err
			}
		}
	}
	return nil
}

// alternateCompacted runs the contenders on a compacted twin of t, in turn
// with ours on t itself.
func alternateCompacted(ctx context.Context, c *cluster, results []result, t topic, runs int, dir string) ([]result, error) {
	progress("filling and compacting a twin of %s", t.name)
	twin, err := compactedTwin(ctx, c.pulsar, t)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(results, func(r result) bool { return r.contender == ours }); i >= 0 {
		load := results[i].measure
		results = slices.Insert(slices.Clone(results), i+1, result{
			contender: ours + ", not compacted",
			measure:   func(ctx context.Context, _, state string) (sample, error) { return load(ctx, t.name, state) },
		})
	}
	return alternate(ctx, results, twin, runs, dir)
}

// alternate returns results with their samples. Each round starts with another
// contender, so that none always meets the broker cold.
func alternate(ctx context.Context, results []result, t topic, runs int, dir string) ([]result, error) {
	results = slices.Clone(results)
	for round := range runs {
		for turn := range results {
			r := &results[(round+turn)%len(results)]
			settleDisks() // or this run would wait for the writes of the last
			s, err := measureOnce(ctx, r.measure, t, dir)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", r.contender, err)
			}
			progress("%s, run %d: %s took %.2f s", t.name, round+1, r.contender, s.wall.Seconds())
			r.samples = append(r.samples, s)
		}
	}
	return results, nil
}

func measureOnce(ctx context.Context, m measure, t topic, dir string) (sample, error) {
	state, err := os.MkdirTemp(dir, "state-")
	if err != nil {
		return sample{}, err
	}
	defer os.RemoveAll(state)
	s, err := m(ctx, t.name, state)
	if err == nil && s.contents != t.contents {
		err = fmt.Errorf("the table is wrong: it has %v, and should have %v", s.contents, t.contents)
	}
	return s, err
}

func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
