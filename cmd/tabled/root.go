package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/tabled/tabled/internal/app/options"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tabled/tabled/internal/app/backend"
	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/shape"
)

// app is what the commands share.
type app struct {
	stdin, stdout, stderr *os.File

	options.Common
	scope  string          // of component state
	tables backend.Session // serve has none
	// irrevocable means that the command has printed or has read its input, and so
	// cannot start again.
	irrevocable bool

	metadata     catalog.Metadata
	registration shape.Registration
	stallTimeout time.Duration
	typed        []string // the flags that are on the command line
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "tabled",
		Short: "Use a Kafka or Pulsar topic as a table",
		Long: `tabled reads and writes tables. A table has the latest value of each key in a log,
which is a Kafka topic, a Pulsar topic or a directory. Reads come from a view, a
local copy that follows the log. "tabled serve" starts a daemon that keeps views.

Settings can also come from the environment: --log as TABLED_LOG, and so on.
A range, a condition or an action, such as --prefix, cannot.
The exit status is 0 for success, 1 for an absent key, a failed condition or a view
that differs from its log, and 2 for any other error.`,
		Example: `  tabled put users 42 alice
  tabled get users 42
  tabled --log kafka://localhost:9092 watch users
  tabled --log http://localhost:7070 scan users --prefix 4`,
		SilenceErrors: true,
		SilenceUsage:  true,
		Version:       version(),
		PersistentPreRunE: func(cmd *cobra.Command, args []string) error {
			if !needsTables(cmd) {
				return nil
			}
			err := a.connect(cmd)
			if len(args) > 0 && strings.HasPrefix(cmd.Use, cmd.Name()+" TABLE") {
				args[0] = backend.TableName(a.Where, args[0])
			}
			return err
		},
	}
	root.SetOut(a.output())
	root.SetErr(a.stderr)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if unknown := new(pflag.NotExistError); errors.As(err, &unknown) && unknown.GetSpecifiedShortnames() != "" {
			// pflag would quote the whole argument, which may be -password=SECRET.
			err = fmt.Errorf("unknown flag -%s; a flag starts with two dashes, and put -- before an argument that starts with a dash", unknown.GetSpecifiedName())
		} else if syntax := new(pflag.InvalidSyntaxError); errors.As(err, &syntax) {
			err = errors.New("bad flag syntax; write --name=value")
		}
		return fmt.Errorf("%w\nusage: %s", err, cmd.UseLine())
	})
	flags := root.PersistentFlags()
	options.Settings(flags, a.Register)
	root.AddCommand(
		a.createCommand(), a.tablesCommand(),
		a.withMetadata(a.putCommand()), a.withMetadata(a.deleteCommand()), a.withMetadata(a.patchCommand()),
		a.reading(a.getCommand()), a.reading(a.scanCommand()), a.reading(a.lookupCommand()), a.reading(a.countCommand()), a.reading(a.watchCommand()),
		a.writing(a.importCommand()), a.reading(a.exportCommand()), a.compactCommand(), a.reading(a.statusCommand()), a.reading(a.verifyCommand()),
		a.reading(a.snapshotCommand()), a.writing(a.restoreCommand()),
		a.sparingState(a.doctorCommand()), a.stateCommand(),
		a.serveCommand(),
		a.securityTopic(flags),
	)
	a.completeArguments(root)
	a.rerunWhenMoved(root)
	return root
}

// needsTables is false for help and completion, which must work whatever the
// environment says.
func needsTables(cmd *cobra.Command) bool {
	for cmd.HasParent() && cmd.Parent().HasParent() {
		cmd = cmd.Parent()
	}
	return !slices.Contains([]string{"help", "completion", cobra.ShellCompRequestCmd}, cmd.Name())
}

// connect opens the catalog that the flags and the environment name. It may
// be a daemon's, so serve does without it.
func (a *app) connect(cmd *cobra.Command) (err error) {
	a.typed = options.Given(cmd.Flags())
	if err := options.FromEnvironment(cmd.Flags(), a.warn); err != nil {
		return err
	}
	// Variables may be set for the sake of other commands, so they are not judged.
	// doctor takes a registry by itself, for the command that it prints.
	judged := slices.DeleteFunc(slices.Clone(a.typed), func(flag string) bool {
		return flag == "registry" && cmd.Name() == "doctor" || a.Shape.Format.Overrides(flag)
	})
	if err := a.Shape.Format.CheckGiven(judged); err != nil {
		return err
	}
	opts, err := a.Resolve(cmd.Flags())
	if err != nil {
		return err
	}
	a.tables.Dial = func(ctx context.Context) (*backend.Connection, error) {
		return backend.Connect(ctx, a.Where, a.LocalState, opts, a.Security, a.warnOf)
	}
	return a.tables.Reconnect(cmd.Context())
}
