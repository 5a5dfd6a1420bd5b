package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/tabled/tabled/internal/app/backend"
	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/internal/app/rowio"
	"github.com/tabled/tabled/internal/app/terminal"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

func (a *app) snapshotCommand() *cobra.Command {
	var keep int
	cmd := &cobra.Command{
		Use:   "snapshot TABLE WHERE",
		Short: "Write a snapshot to a directory or to S3, and describe it",
		Long: `Write a compressed copy of a table's view to a directory, or to
s3://bucket/prefix[?endpoint=URL&region=NAME&iam=on]. --seed starts another view from
it, and restore puts its rows into another table.`,
		Example: "  tabled snapshot users /backups --keep 7\n  tabled --log http://localhost:7070 snapshot users s3://backups/tabled",
		Args:    argsOfUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			store, err := backend.SnapshotStore(args[1])
			if err != nil {
				return err
			}
			reader, err := a.load(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			stop := terminal.ShowProgress(a.stderr, "writing a snapshot of "+args[0], nil)
			info, err := table.SaveSnapshot(cmd.Context(), reader, store, keep)
			if stop(); err != nil {
				return err
			}
			line, err := api.Marshal(info)
			if err != nil {
				return err
			}
			return a.printLine(string(line))
		},
	}
	cmd.Flags().IntVar(&keep, "keep", 0, "then delete all but the newest `N` snapshots of this view")
	return cmd
}

func (a *app) restoreCommand() *cobra.Command {
	var from string
	var before time.Time
	cmd := &cobra.Command{
		Use:   "restore TABLE WHERE",
		Short: "Write the rows of the newest snapshot to a table, and print the position",
		Long: `Write each row of a table's newest snapshot, with its headers, time and deadline.
The table should be new: a key that it has and the snapshot lacks stays as it is.
A snapshot is unpacked in the temporary directory, and checked, before its rows are written.`,
		Example: "  tabled restore users-copy /backups --from users",
		Args:    argsOfUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			store, err := backend.SnapshotStore(args[1])
			if err != nil {
				return err
			}
			source, err := storedName(cmd.Context(), store, cmp.Or(from, args[0]))
			if err != nil {
				return err
			}
			a.irrevocable = true
			// A bad snapshot must not leave a new table behind.
			var pipeline catalog.Pipeline
			open := sync.OnceValue(func() (err error) {
				pipeline, err = a.tables.Pipeline(cmd.Context(), args[0], a.writer)
				return err
			})
			stop := terminal.ShowProgress(a.stderr, "restoring "+args[0], nil)
			used, err := table.RestoreSnapshot(cmd.Context(), store, table.RestoreOptions{Table: source, Before: before}, func(r log.Record) error {
				if err := open(); err != nil {
					return err
				}
				return pipeline.Append(r)
			})
			if stop(); err != nil && pipeline == nil {
				if from == "" && used == nil && errors.Is(err, log.ErrNotFound) {
					err = fmt.Errorf("%w; to restore a table of another name, give that as --from", err)
				}
				return fmt.Errorf("%w\nnothing was written", err)
			} else if err := open(); err != nil {
				return err
			}
			position, closeErr := pipeline.Close()
			if err = cmp.Or(err, closeErr); err != nil {
				return fmt.Errorf("%w\n%s written; it is safe to restore again", err, rowio.Records(pipeline.Stored()))
			}
			for _, info := range used {
				_, _ = fmt.Fprintf(a.stderr, "tabled: restored %s as of %s, from snapshot %s\n", rowio.Records(info.Rows), info.Time.Format(time.RFC3339), info.ID)
			}
			return a.printLine(position.String())
		},
	}
	cmd.Flags().StringVar(&from, "from", "", "the `TABLE` that the snapshot was taken of, if that has another name, or its log's identity")
	cmd.Flags().TimeVar(&before, "before", time.Time{}, []string{time.RFC3339}, "take the newest snapshot from before `TIME`, such as 2030-01-02T03:04:05Z")
	return cmd
}

// storedName returns a table's name as its snapshots have it, which on Pulsar is the
// topic's full name.
func storedName(ctx context.Context, store table.SnapshotStore, name string) (string, error) {
	all, err := table.ListSnapshots(ctx, store)
	found := name
	for _, info := range all {
		switch {
		case info.Table == name:
			return name, nil
		case !strings.HasSuffix(info.Table, "/"+name) || info.Table == found:
		case found != name:
			return "", fmt.Errorf("%s has snapshots of %q and of %q; give one as --from", store, found, info.Table)
		default:
			found = info.Table
		}
	}
	return found, err
}
