package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tabled/tabled/cmd/tabled/internal/backend"
	"github.com/tabled/tabled/cmd/tabled/internal/shape"
	"github.com/tabled/tabled/internal/catalog"
)

// app is what the commands share.
type app struct {
	stdin, stdout, stderr *os.File

	where    string
	state    stateFlags
	views    viewFlags
	security backend.Security
	catalog  catalog.Catalog

	shape        shape.Flags
	stallTimeout time.Duration
	typed        []string // the flags that are on the command line
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "tabled",
		Short: "Read and write tables that are folded from a compacted log",
		Long: `tabled reads and writes tables that are folded from a compacted log, in a
directory, on Kafka or on Pulsar, by itself or through a daemon.

Every flag can also be set in the environment: --log as TABLED_LOG, and so on.
The exit status is 0 for success, 1 for an absent key or a failed condition, and
2 for any other error.`,
		Example: `  tabled put users 42 alice
  tabled get users 42
  tabled --log kafka://localhost:9092 watch users
  tabled --log http://localhost:7070 scan users --prefix 4`,
		SilenceErrors: true,
		SilenceUsage:  true,
		Version:       version(),
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if !needsTables(cmd) {
				return nil
			}
			return a.connect(cmd)
		},
	}
	root.SetOut(output{a.stdout})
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
	flags.StringVar(&a.where, "log", backend.DefaultDirectory, "`WHERE` the tables are: a directory, kafka://host:port[,host:port], pulsar://host:port[/tenant/namespace][?admin=http://host:port], or a daemon's http(s)://host:port")
	a.views.register(flags)
	root.AddCommand(
		a.createCommand(), a.tablesCommand(),
		a.writing(a.putCommand()), a.writing(a.deleteCommand()), a.writing(a.patchCommand()),
		a.reading(a.getCommand()), a.reading(a.scanCommand()), a.reading(a.lookupCommand()), a.reading(a.countCommand()), a.reading(a.watchCommand()),
		a.writing(a.importCommand()), a.reading(a.exportCommand()), a.compactCommand(), a.reading(a.statusCommand()), a.doctorCommand(), a.stateCommand(),
		a.serveCommand(),
		a.securityTopic(flags),
	)
	a.completeArguments(root)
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
	a.typed = givenFlags(cmd.Flags())
	if err := flagsFromEnvironment(cmd.Flags()); err != nil {
		return err
	}
	// Variables may be set for the sake of other commands, so they are not judged.
	if err := checkFormatFlags(a.shape.Format, a.typed); err != nil {
		return err
	}
	if !cmd.Flags().Changed("log") {
		if a.where, err = backend.Default(a.security); err != nil {
			return err
		}
	}
	views, err := a.view()
	if err != nil {
		return err
	}
	a.catalog, err = backend.Connect(a.where, a.state.localDir, catalog.Options{Views: views, StateTable: a.state.table}, a.security)
	return err
}

func (a *app) close() error {
	if a.catalog == nil {
		return nil
	}
	return a.catalog.Close()
}
