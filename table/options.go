package table

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tabled/tabled/internal/engine"
	"github.com/tabled/tabled/internal/engine/index"
	"github.com/tabled/tabled/internal/engine/process"
	"github.com/tabled/tabled/internal/engine/route"

	"github.com/dustin/go-humanize"

	"github.com/tabled/tabled/internal/logio/partitioner"
	"github.com/tabled/tabled/log"
)

// Options configure a view. The zero value gives a view in memory.
type Options struct {
	// Dir is where the view is kept, so that a restart reads only what is new.
	// One view owns it at a time. If it is empty, the view lives in memory.
	Dir string

	// MemoryBudget is about how many bytes a load may use. Past it, the sort
	// spills to Dir. Zero means 256 MiB, and the least is 64 KiB.
	MemoryBudget int

	// CacheBytes bounds the memory that keeps recently read rows. Zero means
	// 64 MiB.
	CacheBytes int

	// Pool, unless nil, has the memory that the view shares with others. Leave
	// MemoryBudget and CacheBytes zero then.
	Pool *Pool

	// PartitionRefresh is how often the view looks for new partitions. Zero
	// means one minute.
	PartitionRefresh time.Duration

	// MaxStaleness, unless zero, makes reads fail with [ErrBehind] once the view
	// has not been known to be current for this long. An idle log confirms a
	// view about once a second, so choose several seconds or more.
	MaxStaleness time.Duration

	// StartOffline lets the view become ready from Dir alone if the log is out
	// of reach. It then lacks what was written meanwhile, until the log is back.
	// A view that was found stale and is not yet rebuilt does not start so. Open
	// a broker's log with Lazy in its Config, or that call fails first.
	StartOffline bool

	// Version is any text of yours. When it changes, the view in Dir is loaded
	// afresh, and is not ready until that is done. The mapping and each
	// processor have a Version of their own, with the same effect.
	Version string

	// Seeds are tried in order by a view that would otherwise start by loading the whole
	// log. It then catches up from the snapshot, as after a restart. It passes over one that
	// is stale, damaged, or of another log or mapping, and says why in [Status.Seed].
	Seeds []Seed

	// Mapping turns records into rows. A view that has one refuses conditional
	// writes.
	Mapping Mapping

	// Indexes find rows by something other than their key; see [View.Lookup].
	Indexes []Index

	// Subset, unless nil, is the only partitions that the view holds. They
	// must exist. A read of a key that belongs to another one, or may, gives a
	// [*SubsetError]. Waits and watches ignore what a position says of other
	// partitions.
	Subset []int

	// Partitioner tells a subset which partition a key belongs to. The zero value
	// is learnt from the log, so a new subset first reads the keys of all partitions.
	Partitioner log.Partitioner

	// AllowPartial lets the view load a log that is not compacted and has lost its
	// start, and so lack the rows that were last written there. Without it, that
	// load fails with [ErrPartial]. A view that read those records in time needs no
	// such option, and keeps their rows.
	AllowPartial bool

	// Processors keep derived state in the view's commits.
	Processors []Processor

	// OnProgress, unless nil, is called about ten times a second until the view
	// is ready, and once more then. Calls come from one goroutine. It must not
	// wait for the view, as Close and Ready do.
	OnProgress func(Status)

	// Logger gets changes of state, never keys or values. Nil discards them.
	Logger *slog.Logger
}

const minMemoryBudget = 64 << 10

// Pool is one cache and one memory budget for any number of views; see [Options.Pool].
// Loads that run at once divide the budget. None waits for another, so each gets at least
// 8 MiB. At most 128 MiB of changes wait for all the views' watches together, and past that
// the watch that is furthest behind ends with a [*LagError]. A pool needs no closing.
type Pool engine.Pool

// PoolOptions configure a [Pool]. The zero value gives it the memory of one view.
type PoolOptions struct {
	// MemoryBudget and CacheBytes are as in [Options], for all the pool's views together.
	MemoryBudget, CacheBytes int
}

// NewPool returns a pool. It fails only if a size is out of range.
func NewPool(opts PoolOptions) (*Pool, error) {
	if _, err := (Options{MemoryBudget: opts.MemoryBudget, CacheBytes: opts.CacheBytes}).forEngine(); err != nil {
		return nil, err
	}
	return (*Pool)(engine.NewPool(opts.MemoryBudget, opts.CacheBytes)), nil
}

// OptionsFromMap reads options from text, such as a section of a configuration
// file. The names are dir, memory-budget, cache-bytes, partition-refresh,
// max-staleness, start-offline, allow-partial, partitioner, version and subset. Sizes are like "256MiB",
// times like "30s", and a subset like "0,2,4-7". An unknown name is an error.
func OptionsFromMap(settings map[string]string) (Options, error) {
	var o Options
	parsers := map[string]func(string) error{
		"dir":               parseInto(&o.Dir, parseText),
		"memory-budget":     parseInto(&o.MemoryBudget, parseSize),
		"cache-bytes":       parseInto(&o.CacheBytes, parseSize),
		"partition-refresh": parseInto(&o.PartitionRefresh, time.ParseDuration),
		"max-staleness":     parseInto(&o.MaxStaleness, time.ParseDuration),
		"start-offline":     parseInto(&o.StartOffline, strconv.ParseBool),
		"allow-partial":     parseInto(&o.AllowPartial, strconv.ParseBool),
		"partitioner":       parseInto(&o.Partitioner.Name, parseText),
		"version":           parseInto(&o.Version, parseText),
		"subset":            parseInto(&o.Subset, route.ParseSubset),
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		parse, known := parsers[name]
		if !known {
			return Options{}, fmt.Errorf("unknown option %q; the options are %s", name, strings.Join(slices.Sorted(maps.Keys(parsers)), ", "))
		}
		if err := parse(settings[name]); err != nil {
			return Options{}, fmt.Errorf("option %s: %w", name, err)
		}
	}
	_, err := o.forEngine()
	return o, err
}

func parseInto[T any](field *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		*field, err = parse(text)
		return err
	}
}

func parseText(text string) (string, error) { return text, nil }

func parseSize(text string) (int, error) {
	n, err := humanize.ParseBytes(text)
	if err != nil || int(n) < 0 || uint64(int(n)) != n {
		return 0, fmt.Errorf("%q is not a size, such as 256MiB", text)
	}
	return int(n), nil
}

// forEngine checks the options.
func (o Options) forEngine() (e engine.Options, err error) {
	switch {
	case o.MemoryBudget != 0 && o.MemoryBudget < minMemoryBudget:
		return e, fmt.Errorf("the memory budget is %d bytes; give at least %d, or zero for the default", o.MemoryBudget, minMemoryBudget)
	case o.Pool != nil && (o.MemoryBudget != 0 || o.CacheBytes != 0):
		return e, errors.New("the view has both a pool and a memory budget or cache size of its own; give those to NewPool")
	case o.CacheBytes < 0 || o.PartitionRefresh < 0 || o.MaxStaleness < 0:
		return e, errors.New("the cache size, the partition refresh and the maximum staleness must not be negative; zero gives the default")
	}
	e = engine.Options{
		Dir: o.Dir, MemoryBudget: o.MemoryBudget, CacheBytes: o.CacheBytes, PartitionRefresh: o.PartitionRefresh, MaxStaleness: o.MaxStaleness,
		StartOffline: o.StartOffline, AllowPartial: o.AllowPartial, Partitioner: o.Partitioner, Logger: o.Logger, Pool: (*engine.Pool)(o.Pool),
		Version: o.Version, Mapping: o.Mapping.forEngine(), Processors: processorsForEngine(o.Processors),
		Outside: func(key string, partition int) error { return &SubsetError{key, partition} },
	}
	if o.OnProgress != nil {
		e.OnProgress = func(v *engine.View) { o.OnProgress(statusOf(v)) }
	}
	indexes := make([]index.Index, len(o.Indexes))
	for i, x := range o.Indexes {
		indexes[i] = index.Index(x)
	}
	for _, seed := range o.Seeds {
		if e.Seeds = append(e.Seeds, seed.source); seed.source.Snapshots == nil {
			return e, errors.New("a seed is empty; make it with SeedFrom or SeedFromStream")
		}
	}
	var subsetErr, indexErr error
	e.Subset, subsetErr = route.NewSubset(o.Subset)
	e.Indexes, indexErr = index.NewSet(indexes)
	return e, cmp.Or(subsetErr, partitioner.Check(o.Partitioner), process.Check(e.Processors), indexErr)
}
