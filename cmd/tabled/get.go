package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tabled/tabled/internal/app/terminal"

	"github.com/spf13/cobra"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/rowio/jsonl"
	"github.com/tabled/tabled/internal/app/shape"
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
				return catalog.Explained(fmt.Errorf("%w: %q has no %.200q", errAbsent, args[0], key), a.explainMiss(cmd.Context(), reader, key))
			case asJSON:
				_, err := a.output().Write(jsonl.Entry{Row: row}.AppendWithMetadata(nil))
				return err
			case terminal.Is(a.stdout):
				return a.printLine(terminal.Printable(string(row.Value)))
			}
			return a.printLine(string(row.Value))
		},
	}
	keys.register(cmd)
	cmd.Flags().Func("at-least", "answer only from a table that has reached `POSITION`", func(token string) error {
		return atLeast.UnmarshalText([]byte(token))
	})
	jsonFlag(cmd, &asJSON, "print JSON, with the version and the record's time and headers")
	return cmd
}

func (a *app) explainMiss(ctx context.Context, reader catalog.Reader, key string) string {
	explanation := reader.ExplainMiss(ctx, key)
	if explanation != "" && len(a.Shape.Format.KeyColumns) > 0 {
		explanation += "\n--key-columns makes a key only for records that have none, and drops no part of one"
	}
	return explanation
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
