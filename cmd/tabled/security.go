package main

import (
	"regexp"

	"github.com/tabled/tabled/internal/app/options"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// securityTopic adds the security flags to every command. They are listed in a
// help topic of their own, where they do not bury each command's few.
func (a *app) securityTopic(global *pflag.FlagSet) *cobra.Command {
	flags := pflag.NewFlagSet("security", pflag.ContinueOnError)
	flags.SortFlags = false
	a.RegisterSecurity(flags)
	usage := flags.FlagUsages()
	flags.VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
	options.Settings(global, func(added *pflag.FlagSet) { added.AddFlagSet(flags) })
	return &cobra.Command{
		Use:   "security",
		Short: "The flags for TLS, passwords, tokens and Kafka's client.properties",
		Long: `Every command takes these flags, and their variables, such as TABLED_PASSWORD.
Other users of a machine can see a command line, so give a secret in a file or
a variable.

` + usage,
	}
}

var userInfoPattern = regexp.MustCompile(`://\S*@`)

// withoutCredentials hides the password of a URL that was given in the wrong
// place, such as that of a command's name.
func withoutCredentials(message string) string {
	return userInfoPattern.ReplaceAllString(message, "://***@")
}
