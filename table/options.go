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

	"github.com/dustin/go-humanize"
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
	// afresh, and is not ready until that is done. The mapping, each index and
	// each processor have a Version of their own, with the same effect.
	Version string

	// Mapping turns records into rows. A view that has one refuses conditional
	// writes.
	Mapping Mapping

	// Indexes find rows by something other than their key; see [View.Lookup].
	Indexes []Index

	// Subset, unless nil, is the only partitions that the view holds. They
	// must exist. A read of a key from another one gives a [*SubsetError], unless
	// the status warns with [log.WarnRoutingUnknown]. Waits and watches ignore
	// what a position says of other partitions. [log.Log.Route] tells a key's
	// partition beforehand.
	Subset []int

	// Processors keep derived state in the view's commits.
	Processors []Processor

	// OnProgress, unless nil, is called about ten times a second until the view
	// is ready, and once more then. Calls come from one goroutine. It must not
	// wait for the view, as Close and Ready do.
	OnProgress func(Status)

	// Logger gets changes of state, never keys or values. Nil discards them.
	Logger *slog.Logger
}

const (
	defaultMemoryBudget     = 256 << 20
	minMemoryBudget         = 64 << 10
	defaultCacheBytes       = 64 << 20
	defaultPartitionRefresh = time.Minute
)

// OptionsFromMap reads options from text, such as a section of a configuration
// file. The names are dir, memory-budget, cache-bytes, partition-refresh,
// max-staleness, start-offline, version and subset. Sizes are like "256MiB",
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
		"version":           parseInto(&o.Version, parseText),
		"subset":            parseInto(&o.Subset, parseSubset),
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
	return o, o.validate()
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

func (o Options) validate() error {
	switch {
	case o.MemoryBudget != 0 && o.MemoryBudget < minMemoryBudget:
		return fmt.Errorf("the memory budget is %d bytes; give at least %d, or zero for the default", o.MemoryBudget, minMemoryBudget)
	case o.CacheBytes < 0 || o.PartitionRefresh < 0 || o.MaxStaleness < 0:
		return errors.New("the cache size, the partition refresh and the maximum staleness must not be negative; zero gives the default")
	}
	if err := validateSubset(o.Subset); err != nil {
		return err
	}
	return cmp.Or(validateProcessors(o.Processors), validateIndexes(o.Indexes))
}

func (o Options) withDefaults() Options {
	o.MemoryBudget = cmp.Or(o.MemoryBudget, defaultMemoryBudget)
	o.CacheBytes = cmp.Or(o.CacheBytes, defaultCacheBytes)
	o.PartitionRefresh = cmp.Or(o.PartitionRefresh, defaultPartitionRefresh)
	o.Subset, o.Indexes = newSubset(o.Subset), slices.Clone(o.Indexes)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	return o
}

// fingerprint stands for the options that decide what the stored rows are.
func (o Options) fingerprint() string {
	return "version=" + strconv.Quote(o.Version) + o.Mapping.fingerprint() + subset(o.Subset).fingerprint() + processorFingerprint(o.Processors) + newIndexSet(o.Indexes).fingerprint()
}
