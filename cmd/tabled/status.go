package main

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/tabled/tabled/internal/app/terminal"

	"github.com/spf13/cobra"

	"github.com/tabled/tabled/internal/app/shape"
	"github.com/tabled/tabled/table"
)

func (a *app) statusCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "status TABLE",
		Short:   "Describe a table, its partitions and the settings that endanger it",
		Example: "  tabled status users\n  tabled status users --json",
		Args:    argsOfUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			_, status, err := a.loadQuietly(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if asJSON {
				return a.printJSON(status)
			}
			return a.printStatus(status)
		},
	}
	jsonFlag(cmd, &asJSON, "print JSON")
	return cmd
}

func (a *app) printStatus(status table.Status) error {
	var text strings.Builder
	fmt.Fprintf(&text, "table\t%s\nstate\t%s\nrows\t%d\nposition\t%s\nrecords read\t%d\n",
		status.Name, status.State, status.Rows, status.Position, status.Records)
	if status.Seed != "" {
		fmt.Fprintf(&text, "snapshot\t%s\n", terminal.Printable(status.Seed))
	}
	if status.Mapping != "" {
		fmt.Fprintf(&text, "format\t%s\n", status.Mapping)
	}
	if len(status.Partitions) > 1 || status.Subset != nil {
		fmt.Fprintf(&text, "partitioner\t%s\n", status.Partitioner)
	}
	if status.Subset != nil {
		fmt.Fprintf(&text, "subset\t%s\n", shape.PartitionsText(status.Subset))
	}
	for _, index := range status.Indexes {
		if index.Building {
			fmt.Fprintf(&text, "index %s\tbeing built\n", index.Name)
		} else {
			fmt.Fprintf(&text, "index %s\t%d entries, %d rows skipped\n", index.Name, index.Entries, index.Skipped)
		}
	}
	for _, rare := range []struct {
		label string
		count int64
	}{
		{"unreadable rows", status.Unreadable},
		{"rows with a deadline", status.Expiring},
		{"overdue rows", status.Overdue},
		{"malformed deadlines", status.BadDeadlines},
		{"records with no key", status.Keyless - status.Control},
		{"control records skipped", status.Control},
		{"keys with two sources", status.TwoSources},
		{"rebuilds", int64(status.Rebuilds)},
	} {
		if rare.count > 0 {
			fmt.Fprintf(&text, "%s\t%d\n", rare.label, rare.count)
		}
	}
	fmt.Fprintf(&text, "view on disk\t%.1f MiB\n", float64(status.DiskBytes)/(1<<20))
	if status.Error != "" {
		fmt.Fprintf(&text, "error\t%s\n", status.Error)
	}
	for _, warning := range status.Warnings {
		fmt.Fprintf(&text, "warning\t%s\n", warning.Message)
	}
	for _, shard := range status.Shards {
		for _, replica := range shard.Replicas {
			if replica.State != string(table.StateReady) {
				fmt.Fprintf(&text, "shard %d on %s\t%s\n", shard.Shard, replica.Host, replica.State)
			}
		}
	}
	text.WriteString("\npartition\tnext\tend\tlag\n")
	for _, p := range status.Partitions {
		fmt.Fprintf(&text, "%d\t%v\t%v\t%d\n", p.Partition, p.Next, p.End, p.Lag)
	}
	columns := tabwriter.NewWriter(a.output(), 0, 0, 2, ' ', 0)
	if _, err := columns.Write([]byte(terminal.Printable(text.String()))); err != nil {
		return err
	}
	return columns.Flush()
}
