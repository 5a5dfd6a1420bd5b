package shape

import (
	"context"
	"strings"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

var cures = strings.NewReplacer("set RawKeys", "give --raw-keys", "give the registry's URL", "give --registry URL")

// withFlagNames makes a format's errors spell their cures as the command line does.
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

func (e flagError) Error() string { return cures.Replace(e.error.Error()) }
func (e flagError) Unwrap() error { return e.error }
