package main

import (
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tabled/tabled/table"
)

func (a *app) countCommand() *cobra.Command {
	var index, term string
	cmd := &cobra.Command{
		Use:     "count TABLE",
		Short:   "Print the number of rows",
		Example: "  tabled count users\n  tabled count users --index city=address.city --lookup city=Berlin",
		Args:    argsOfUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			reader, _, err := a.loadIndex(cmd.Context(), args[0], index)
			if err != nil {
				return err
			}
			rows, err := reader.Len(cmd.Context())
			if index != "" {
				rows, err = reader.Count(cmd.Context(), index, term)
			}
			if errors.Is(err, table.ErrNoIndex) {
				return errNoIndex(args[0], index)
			} else if err != nil {
				return err
			}
			return a.printLine(strconv.Itoa(rows))
		},
	}
	cmd.Flags().Func("lookup", "count only the rows that an index has under a term, given as `INDEX=TERM`", func(text string) error {
		var ok bool
		if index, term, ok = strings.Cut(text, "="); !ok || index == "" {
			return errors.New("write INDEX=TERM")
		}
		return nil
	})
	return cmd
}
