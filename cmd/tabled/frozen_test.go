package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tabled/tabled/internal/compat"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// allCommands returns every command of a new program, the root first.
func allCommands() []*cobra.Command {
	root := (&app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}).rootCommand()
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	root.InitDefaultVersionFlag()
	commands := []*cobra.Command{root}
	for i := 0; i < len(commands); i++ {
		commands = append(commands, commands[i].Commands()...)
	}
	return commands
}

func TestFrozenCommands(t *testing.T) {
	facts := []string{fmt.Sprintf("tabled: exits with %d for success, %d for no, %d for an error", exitOK, exitNo, exitError)}
	for _, cmd := range allCommands() {
		add := func(format string, args ...any) {
			facts = append(facts, cmd.CommandPath()+": "+fmt.Sprintf(format, args...))
		}
		var required []string
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			reach := ""
			if cmd.PersistentFlags().Lookup(flag.Name) != nil {
				reach = ", inherited"
			}
			add("--%s %s, default %q, from %s%s", flag.Name, flag.Value.Type(), flag.DefValue, variableOf(t, flag.Name), reach)
			if flag.Shorthand != "" {
				add("--%s is also -%s", flag.Name, flag.Shorthand)
			}
			if flag.NoOptDefVal != "" && flag.Value.Type() != "bool" {
				add("--%s alone is %q", flag.Name, flag.NoOptDefVal)
			}
			if flag.Annotations[cobra.BashCompOneRequiredFlag] != nil {
				required = append(required, "--"+flag.Name)
			}
		})
		add("arguments (%s)", strings.Join(append(strings.Fields(cmd.Use)[1:], required...), " "))
		for _, alias := range cmd.Aliases {
			add("is also %s", alias)
		}
	}
	compat.Check(t, "commands.txt", facts)
}

// variableOf returns the environment variable that is seen to set a flag.
func variableOf(t *testing.T, name string) string {
	variable := "TABLED_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
	t.Setenv(variable, "set")
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	value := flags.String(name, "", "")
	if flagsFromEnvironment(flags) != nil || *value != "set" {
		return "no variable"
	}
	return variable
}

func flagsOfServe() *pflag.FlagSet {
	commands := allCommands()
	serve := commands[slices.IndexFunc(commands, func(cmd *cobra.Command) bool { return cmd.Name() == "serve" })]
	serve.Flags().AddFlagSet(serve.InheritedFlags())
	return serve.Flags()
}

// The keys are those that the parsers take, of all the names that they might.
func TestFrozenConfigKeys(t *testing.T) {
	names := append([]string{"version", "tables", "indexes", "no-such-key"}, viewSettings...)
	for _, cmd := range allCommands() {
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	}
	known := func(err error) bool { return err == nil || !strings.Contains(err.Error(), "unknown ") }
	var facts []string
	flags := flagsOfServe()
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if _, err := parseServeConfig(name+" = '1'", flags); known(err) {
			facts = append(facts, "config file: "+name)
		}
		if _, err := parseServeConfig("[tables.t]\n"+name+" = '1'", flags); known(err) {
			facts = append(facts, "config file: tables.NAME."+name)
		}
		if _, err := table.OptionsFromMap(map[string]string{name: "1"}); known(err) {
			facts = append(facts, "table.OptionsFromMap: "+name)
		}
	}
	if text := strings.Join(facts, "\n"); strings.Contains(text, "no-such-key") {
		t.Fatalf("the test cannot tell a known key from an unknown one:\n%s", text)
	}
	compat.Check(t, "config.txt", facts)
}

func TestFrozenConfigFile(t *testing.T) {
	const text = `version = 1
listen = "127.0.0.1:7171"
read-only = true

[tables."shop.orders"]
format = "debezium"
subset = [0, 2]
cache-bytes = "8MiB"

[tables."shop.orders".indexes]
city = "address.city"
`
	flags := flagsOfServe()
	tables, err := parseServeConfig(text, flags)
	c := tables["shop.orders"]
	got := fmt.Sprintln(flags.Lookup("listen").Value, flags.Lookup("read-only").Value, c.shape.Format.Name, c.shape.Subset, c.view, c.shape.Indexes, err)
	if want := "127.0.0.1:7171 true debezium 0,2 map[cache-bytes:8MiB] [city=address.city] <nil>\n"; got != want {
		t.Errorf("the file gives %swant %s", got, want)
	}
	if _, err := parseServeConfig("version = 2\nof-another-shape = 1", flagsOfServe()); !errors.Is(err, log.ErrFormat) {
		t.Errorf("a newer version gives %v, want ErrFormat", err)
	}
}
