package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tabled/tabled/log"
)

func (a *app) createCommand() *cobra.Command {
	var opts log.CreateOptions
	cmd := &cobra.Command{
		Use:     "create TABLE",
		Short:   "Make a table",
		Long:    "Make a table. On Kafka this makes a compacted topic, which no other command does.",
		Example: "  tabled create users --partitions 4 --tombstone-retention 168h",
		Args:    argsOfUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			if opts.Partitions < 1 {
				return fmt.Errorf("--partitions is %d; give 1 or more", opts.Partitions)
			}
			if cmd.Flags().Changed("tombstone-retention") && opts.TombstoneRetention < time.Millisecond {
				return fmt.Errorf("--tombstone-retention is %v; give 1ms or more", opts.TombstoneRetention)
			}
			return a.catalog.Create(cmd.Context(), args[0], opts)
		},
	}
	cmd.Flags().IntVar(&opts.Partitions, "partitions", 1, "split the table into `N` partitions; a patch is atomic within each")
	cmd.Flags().DurationVar(&opts.TombstoneRetention, "tombstone-retention", 0, "keep deletes for `D`, such as 90m or 168h; a view that is away for longer may rebuild (default 24h)")
	return cmd
}
