package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tabled/tabled/internal/app/options"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tabled/tabled/internal/app/catalog"
)

func (a *app) createCommand() *cobra.Command {
	opts := catalog.CreateOptions{Settings: map[string]string{}}
	cmd := &cobra.Command{
		Use:   "create TABLE",
		Short: "Make a table",
		Long: `Make a table. On a broker this makes a topic, which no other command does.

On Kafka, --set takes any topic setting, and an empty value leaves the broker's default.

On Pulsar the topic keeps its raw log for ever, and only tabled compacts it. --set takes:
  compaction-threshold=SIZE  the broker compacts by itself after this much, unverified
  retention=SIZE             keep only this much of each partition's raw log. A row that
                             Pulsar's compactor drops is then lost for good.`,
		Example: "  tabled create users --partitions 4 --tombstone-retention 168h\n  tabled --log kafka://localhost:9092 create users --set segment.ms=600000",
		Args:    argsOfUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			if opts.Partitions < 1 {
				return fmt.Errorf("--partitions is %d; give 1 or more", opts.Partitions)
			}
			if cmd.Flags().Changed("tombstone-retention") && opts.TombstoneRetention < time.Millisecond {
				return fmt.Errorf("--tombstone-retention is %v; give 1ms or more", opts.TombstoneRetention)
			}
			return a.tables.Create(cmd.Context(), args[0], opts)
		},
	}
	options.Settings(cmd.Flags(), func(flags *pflag.FlagSet) {
		flags.IntVar(&opts.Partitions, "partitions", 1, "split the table into `N` partitions; a patch is atomic within each")
		flags.DurationVar(&opts.TombstoneRetention, "tombstone-retention", 0, "keep deletes for `D`, such as 90m or 168h; a view that is away for longer may rebuild (default 24h)")
	})
	cmd.Flags().Func("set", "give the topic a setting of the broker's, as `NAME=VALUE`; repeat it for more", func(text string) error {
		name, value, ok := strings.Cut(text, "=")
		if _, twice := opts.Settings[name]; !ok || name == "" || twice {
			return errors.New("write NAME=VALUE, once for each name")
		}
		opts.Settings[name] = value
		return nil
	})
	return cmd
}
