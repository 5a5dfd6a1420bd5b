package options

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
)

const settingAnnotation = "tabled-setting"

// Settings adds the flags that register adds, and lets the environment set them.
// They are what stays the same from command to command: the connection, formats,
// views, new tables and the daemon. A range, a condition or an action is none,
// since a variable that was left over would silently change other commands.
func Settings(flags *pflag.FlagSet, register func(*pflag.FlagSet)) {
	added := pflag.NewFlagSet("settings", pflag.ContinueOnError)
	register(added)
	added.VisitAll(func(flag *pflag.Flag) {
		flag.Annotations = map[string][]string{settingAnnotation: nil}
		flags.AddFlag(flag)
	})
}

func isSetting(flag *pflag.Flag) bool {
	_, is := flag.Annotations[settingAnnotation]
	return is
}

func variableFor(flag string) string {
	return "TABLED_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// FromEnvironment sets each setting that was not given from its TABLED_
// variable, unless that is empty. It warns of the variables of other flags.
func FromEnvironment(flags *pflag.FlagSet, warn func(format string, args ...any)) error {
	var errs []error
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := variableFor(flag.Name)
		switch value := os.Getenv(variable); {
		case value == "" || flag.Changed || flag.Name == "help":
		case !isSetting(flag):
			warn("%s is ignored; give --%s on the command line, or unset the variable", variable, flag.Name)
		default:
			if err := flags.Set(flag.Name, value); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", variable, err))
			}
		}
	})
	return errors.Join(errs...)
}
