package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/tabled/tabled/table"
)

// conditionFlag is --if-version, the condition on a KEY argument.
type conditionFlag struct{ condition *table.Condition }

func (c *conditionFlag) register(cmd *cobra.Command) {
	cmd.Flags().Func("if-version", "write only if the key has `VERSION`, as get --json prints it, or is \"absent\"", func(text string) error {
		c.condition = new(table.Condition)
		return c.condition.UnmarshalText([]byte(text))
	})
}

func (c *conditionFlag) on(key string) map[string]table.Condition {
	if c.condition == nil {
		return nil
	}
	return map[string]table.Condition{key: *c.condition}
}

// write stores a patch, if its conditions hold, and prints the position.
func (a *app) write(ctx context.Context, name string, patch table.Patch[[]byte], conditions map[string]table.Condition) error {
	writer, err := a.writer(ctx, name)
	if err != nil {
		return err
	}
	position, err := writer.Patch(ctx, patch, conditions)
	if err != nil {
		return err
	}
	return a.printLine(position.String())
}
