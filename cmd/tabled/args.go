package main

import (
	"fmt"
	"strings"

	"github.com/tabled/tabled/internal/app/options"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tabled/tabled/internal/app/rowio/jsonl"
)

// argsOfUse accepts as many arguments as a command's Use names.
func argsOfUse(cmd *cobra.Command, args []string) error {
	names := strings.Fields(cmd.Use)[1:]
	switch {
	case len(args) < len(names):
		return fmt.Errorf("missing %s\nusage: %s", strings.Join(names[len(args):], " and "), cmd.UseLine())
	case len(args) > len(names):
		return fmt.Errorf("too many arguments; quote one that has spaces\nusage: %s", cmd.UseLine())
	}
	return nil
}

// keyFlag is --key-base64, which says how to read a KEY argument.
type keyFlag struct{ isBase64 bool }

func (k *keyFlag) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&k.isBase64, "key-base64", false, "KEY is in base64")
}

func (k *keyFlag) decode(arg string) (string, error) {
	if !k.isBase64 {
		return arg, nil
	}
	key, err := jsonl.DecodeBase64([]byte(arg))
	if err != nil {
		return "", fmt.Errorf("the key %.80q %w", arg, err)
	}
	return string(key), nil
}

func jsonFlag(cmd *cobra.Command, asJSON *bool, usage string) {
	options.Settings(cmd.Flags(), func(flags *pflag.FlagSet) { flags.BoolVar(asJSON, "json", false, usage) })
}
