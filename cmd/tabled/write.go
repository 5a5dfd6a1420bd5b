package main

import (
	"context"
	"errors"
	"strings"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/rowio/jsonl"
	"github.com/tabled/tabled/log"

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

// withMetadata gives a command the flags that add to its records.
func (a *app) withMetadata(cmd *cobra.Command) *cobra.Command {
	if cmd.Name() != "delete" {
		cmd.Flags().Func("ttl", "let the rows expire after `D`, such as 30s or 24h", func(text string) (err error) {
			a.metadata.TTL, err = catalog.ParseTTL(text)
			return err
		})
		cmd.Flags().Func("expires", "let the rows expire at `TIME`, such as 2030-01-31T12:00:00Z", func(text string) (err error) {
			a.metadata.Deadline, err = jsonl.ParseTime(text)
			return err
		})
		cmd.MarkFlagsMutuallyExclusive("ttl", "expires")
	}
	cmd.Flags().Func("header", "give each record a header, as `NAME=VALUE`; repeat it for more", func(text string) error {
		name, value, ok := strings.Cut(text, "=")
		if a.metadata.Headers = append(a.metadata.Headers, log.Header{Key: name, Value: append([]byte{}, value...)}); !ok || name == "" {
			return errors.New("write NAME=VALUE")
		}
		return nil
	})
	cmd.Flags().Func("time", "give each record the `TIME`, in place of the present", func(text string) (err error) {
		a.metadata.Time, err = jsonl.ParseTime(text)
		return err
	})
	return a.writing(cmd)
}

// write stores a patch, if its conditions hold, and prints the position.
func (a *app) write(ctx context.Context, name string, patch table.Patch[[]byte], conditions map[string]table.Condition) error {
	writer, err := a.writer(ctx, name)
	if err != nil {
		return err
	}
	position, err := writer.Patch(ctx, patch, conditions, a.metadata)
	if err != nil {
		return err
	}
	return a.printLine(position.String())
}
