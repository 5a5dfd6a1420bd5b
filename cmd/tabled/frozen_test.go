package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tabled/tabled/internal/app/daemon"
	"github.com/tabled/tabled/internal/app/options"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tabled/tabled/internal/testkit/compat"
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
			add("--%s %s, default %q, from %s%s", flag.Name, flag.Value.Type(), flag.DefValue, variableOf(t, flag), reach)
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
func variableOf(t *testing.T, flag *pflag.Flag) string {
	variable := "TABLED_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
	t.Setenv(variable, "set")
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	value := flags.String(flag.Name, "", "")
	flags.Lookup(flag.Name).Annotations = flag.Annotations
	if options.FromEnvironment(flags, func(string, ...any) {}) != nil || *value != "set" {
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
	names := append([]string{"version", "tables", "indexes", "no-such-key"}, daemon.ViewSettings...)
	for _, cmd := range allCommands() {
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	}
	known := func(err error) bool { return err == nil || !strings.Contains(err.Error(), "unknown ") }
	var facts []string
	flags := flagsOfServe()
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if _, err := daemon.ParseConfig(name+" = '1'", flags); known(err) {
			facts = append(facts, "config file: "+name)
		}
		if _, err := daemon.ParseConfig("[tables.t]\n"+name+" = '1'", flags); known(err) {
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
