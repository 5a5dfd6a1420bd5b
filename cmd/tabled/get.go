package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tabled/tabled/cmd/tabled/internal/shape"
	"github.com/tabled/tabled/internal/catalog"
	"github.com/tabled/tabled/internal/jsonl"
	"github.com/tabled/tabled/log"
)

// positionWait is short because a loaded table already holds every write that
// has returned a position.
const positionWait = 5 * time.Second

func (a *app) getCommand() *cobra.Command {
	var (
		keys    keyFlag
		atLeast log.Position
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use:     "get TABLE KEY",
		Short:   "Print a key's value",
		Long:    "Print a key's value and a newline, or exit with status 1 if the key is absent.",
		Example: "  tabled get users 42\n  tabled get users 42 --json --at-least \"$(tabled put users 42 bob)\"\n  tabled get shop.public.customers 42 --format debezium",
		Args:    argsOfUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			key, err := keys.decode(args[1])
			if err != nil {
				return err
			}
			reader, status, err := a.loadWithStatus(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if err := waitFor(cmd.Context(), reader, atLeast); err != nil {
				return err
			}
			row, found, err := reader.Row(cmd.Context(), key)
			switch {
			case err != nil:
				return err
			case !found && status.Subset != nil:
				return fmt.Errorf("%w: %q has no %.200q in the partitions %s", errAbsent, args[0], key, shape.PartitionsText(status.Subset))
			case !found:
				return fmt.Errorf("%w: %q has no %.200q", errAbsent, args[0], key)
			case asJSON:
				_, err := output{a.stdout}.Write(jsonl.Entry{Row: row}.AppendWithMetadata(nil))
				return err
			case isTerminal(a.stdout):
				return a.printLine(printable(string(row.Value)))
			}
			return a.printLine(string(row.Value))
		},
	}
	keys.register(cmd)
	cmd.Flags().Func("at-least", "answer only from a table that has reached `POSITION`", func(token string) error {
		return atLeast.UnmarshalText([]byte(token))
	})
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, with the version and the record's time and headers")
	return cmd
}

func waitFor(ctx context.Context, reader catalog.Reader, position log.Position) error {
	if position.IsZero() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, positionWait)
	defer cancel()
	err := reader.WaitFor(ctx, position)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the table did not reach --at-least within %v; check that the position is from this table", positionWait)
	}
	return err
}
