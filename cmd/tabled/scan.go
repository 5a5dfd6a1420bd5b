package main

import (
	"fmt"
	"iter"

	"github.com/spf13/cobra"

	"github.com/tabled/tabled/internal/app/rowio/jsonl"
	"github.com/tabled/tabled/table"
)

func (a *app) scanCommand() *cobra.Command {
	var keys table.Range
	cmd := &cobra.Command{
		Use:     "scan TABLE",
		Short:   "Print rows as JSON Lines, in key order",
		Example: "  tabled scan users --prefix 4",
		Args:    argsOfUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			reader, err := a.load(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return a.printEntries(jsonl.Rows(reader.Scan(cmd.Context(), keys)), jsonl.Entry.Append)
		},
	}
	cmd.Flags().StringVar(&keys.Prefix, "prefix", "", "only the keys that start with `P`")
	return cmd
}

// printEntries prints a line for each row. If some are unreadable, it prints them
// all the same, and then fails.
func (a *app) printEntries(entries iter.Seq2[jsonl.Entry, error], appendLine func(jsonl.Entry, []byte) []byte) error {
	out := a.bufferedOutput()
	var line []byte
	var first jsonl.Entry
	unreadable := 0
	for entry, err := range entries {
		if err != nil {
			_ = out.Flush() // to end on a whole line
			return err
		}
		if entry.Unreadable != nil {
			if unreadable++; unreadable == 1 {
				first = entry
			}
		}
		line = appendLine(entry, line[:0])
		if _, err := out.Write(line); err != nil {
			return err
		}
	}
	if err := out.Flush(); err != nil || unreadable == 0 {
		return err
	}
	return fmt.Errorf(`unreadable rows: %d, printed with "unreadable" in place of "value"; the first is %.200q: %w`, unreadable, first.Key, first.Unreadable)
}
