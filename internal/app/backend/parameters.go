package backend

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
)

// parameters maps each name that a URL may have to what reads its value. No
// error repeats a name or a value that was not expected, which may be a secret.
type parameters map[string]func(value string) error

func (p parameters) parse(query string) error {
	given, err := url.ParseQuery(query)
	if err != nil {
		return errors.New("the URL's parameters are malformed")
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		read := p[name]
		switch {
		case read == nil:
			return fmt.Errorf("the URL takes only the parameters %s", strings.Join(slices.Sorted(maps.Keys(p)), ", "))
		case len(given[name]) > 1:
			return fmt.Errorf("the URL has %s twice", name)
		}
		if err := read(given[name][0]); err != nil {
			return fmt.Errorf("%s is %w", name, err)
		}
	}
	return nil
}

func onOrOff(target *bool) func(string) error {
	return func(value string) error {
		if *target = value == "on"; !*target && value != "off" {
			return errors.New("neither on nor off")
		}
		return nil
	}
}
