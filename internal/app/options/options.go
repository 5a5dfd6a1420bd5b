// Package options holds the flags that the commands and the daemon have in common, and
// turns them into a catalog's options.
package options

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/tabled/tabled/internal/app/backend"
	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/shape"
	"github.com/tabled/tabled/internal/logio/partitioner"
	"github.com/tabled/tabled/table"
)

// DefaultMemoryBudget is that of --memory-budget.
const DefaultMemoryBudget = 256 << 20

// Common is the values of those flags.
type Common struct {
	// Where is --log.
	Where    string
	Security backend.Security
	Shape    shape.Flags

	// These say how tables are loaded.
	Dir, MemoryBudget, CacheBytes, Partitioner string
	MaxStaleness                               time.Duration
	StartOffline, AllowPartial                 bool

	// These say what a view may start from.
	seeds                 []string
	seedTokenFile, seedCA string

	// Budget is MemoryBudget in bytes, after [Common.Resolve].
	Budget int

	// These say where component state is.
	StateTable, LocalState string
}

// Register adds the flags that say where the tables are, and how they are loaded.
func (c *Common) Register(flags *pflag.FlagSet) {
	flags.StringVar(&c.Where, "log", backend.DefaultDirectory, "`WHERE` the tables are: a directory, kafka://host:port[,host:port], pulsar://host:port[/tenant/namespace][?admin=http://host:port], or a daemon's http(s)://host:port")
	flags.StringVar(&c.Dir, "state", "", "the `DIR` where views persist (default: in the log's directory, or temporary for a broker)")
	flags.StringVar(&c.MemoryBudget, "memory-budget", fmt.Sprintf("%dMiB", DefaultMemoryBudget>>20), "the `SIZE` of memory that loads may use together, before they sort on disk")
	flags.StringVar(&c.CacheBytes, "cache-bytes", "256MiB", "the `SIZE` of memory that keeps recently read rows, of all tables together")
	flags.BoolVar(&c.StartOffline, "start-offline", false, "if the broker is out of reach, answer from --state, with a warning")
	flags.DurationVar(&c.MaxStaleness, "max-staleness", 0, "fail a read if the view has not been current for `D`, such as 10m")
	flags.BoolVar(&c.AllowPartial, "allow-partial", false, "load what remains of a topic that is not compacted and has lost its start")
	flags.StringSliceVar(&c.seeds, "seed", nil, "start an empty or stale view from a snapshot at `WHERE`: a directory, s3://bucket/prefix or a daemon's URL; repeat it for more")
	flags.StringVar(&c.Partitioner, "partitioner", partitioner.Auto, "the `NAME` of the rule by which the topic's producers choose a partition: "+strings.Join(partitioner.Names(), ", "))
}

// RegisterSecurity adds the flags of the log's credentials and the registry's.
func (c *Common) RegisterSecurity(flags *pflag.FlagSet) {
	c.Security.Register(flags)
	c.Shape.Format.Credentials.Register(flags)
	flags.StringVar(&c.seedTokenFile, "seed-token-file", "", "a `FILE` with the token for the daemons that --seed names")
	flags.StringVar(&c.seedCA, "seed-tls-ca", "", "a PEM `FILE` of the authorities that vouch for those daemons")
}

// RegisterState adds the flags that say where component state is.
func (c *Common) RegisterState(flags *pflag.FlagSet) {
	flags.StringVar(&c.StateTable, "state-table", catalog.DefaultStateTable, "the `TABLE` that holds the cluster's component state")
	flags.StringVar(&c.LocalState, "local-state", "", "the `DIR` that holds local component state (default: local in the log's directory, or in ./tabled-data for a broker)")
}

// Resolve settles where the tables are, once the flags are parsed, and returns the
// options of their catalog.
func (c *Common) Resolve(flags *pflag.FlagSet) (opts catalog.Options, err error) {
	if !flags.Changed("log") {
		if c.Where, err = backend.Default(c.Security); err != nil {
			return opts, err
		}
	}
	c.StateTable = backend.TableName(c.Where, c.StateTable)
	sizes, err := table.OptionsFromMap(map[string]string{"memory-budget": c.MemoryBudget, "cache-bytes": c.CacheBytes})
	if err != nil {
		return opts, err
	}
	view, err := table.OptionsFromMap(c.ViewSettings())
	if err != nil {
		return opts, err
	}
	if view.Pool, err = table.NewPool(table.PoolOptions{MemoryBudget: sizes.MemoryBudget, CacheBytes: sizes.CacheBytes}); err != nil {
		return opts, err
	}
	c.Budget, view.Dir, opts.StateTable = cmp.Or(sizes.MemoryBudget, DefaultMemoryBudget), c.Dir, c.StateTable
	if opts.Seeds, err = backend.Seeds(c.seeds, c.seedTokenFile, c.seedCA); err != nil {
		return opts, fmt.Errorf("--seed: %w", err)
	}
	opts.Views, err = c.Shape.View(view)
	return opts, err
}

// ViewSettings returns those that each view has beside its pool, for [table.OptionsFromMap].
func (c *Common) ViewSettings() map[string]string {
	return map[string]string{
		"max-staleness": c.MaxStaleness.String(),
		"start-offline": strconv.FormatBool(c.StartOffline),
		"allow-partial": strconv.FormatBool(c.AllowPartial),
		"partitioner":   c.Partitioner,
	}
}

// Given returns the names of the flags that are set.
func Given(flags *pflag.FlagSet) (names []string) {
	flags.Visit(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	return names
}
