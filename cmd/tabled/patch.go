package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tabled/tabled/internal/app/rowio/jsonl"
)

func (a *app) patchCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "patch TABLE JSON",
		Short:   "Set and delete several keys at once, and print the position",
		Long:    "Set each key of a JSON object to its string, and delete those that are null.\nThe patch is atomic within each partition.",
		Example: `  tabled patch users '{"42":"alice","7":null}'`,
		Args:    argsOfUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			patch, err := jsonl.ParsePatch([]byte(args[1]))
			if err == nil && len(patch.Set)+len(patch.Delete) == 0 {
				err = errors.New("no keys")
			}
			if err != nil {
				return fmt.Errorf("bad patch: %w\n"+`a patch looks like '{"a":"1","b":null}'`, err)
			}
			return a.write(cmd.Context(), args[0], patch, nil)
		},
	}
}
