package shape

import (
	"context"
	"regexp"
	"strings"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

var (
	optionPattern = regexp.MustCompile(`\b(?:(?:debezium\.)?Options\.(?:Registry|Placeholder|RawKeys|KeyColumns|Unwrapped)|(?:Config\.)?RawKeys|KeyColumns|Unwrapped)\b`)
	optionFlags   = map[string]string{
		"Registry": "--registry", "Placeholder": "--toast-placeholder", "RawKeys": "--raw-keys", "KeyColumns": "--key-columns", "Unwrapped": "--unwrapped",
	}
)

// withFlagNames makes a format's errors name flags, where they name the fields
// of its options.
func withFlagNames(m table.Mapping) table.Mapping {
	row := m.Map
	m.Map = func(ctx context.Context, r log.Record) (table.Mapped, error) {
		mapped, err := row(ctx, r)
		if mapped.Err != nil {
			mapped.Err = flagError{mapped.Err}
		}
		if err != nil {
			err = flagError{err}
		}
		return mapped, err
	}
	return m
}

type flagError struct{ error }

func (e flagError) Error() string {
	return optionPattern.ReplaceAllStringFunc(e.error.Error(), func(option string) string {
		return optionFlags[option[strings.LastIndexByte(option, '.')+1:]]
	})
}

func (e flagError) Unwrap() error { return e.error }
