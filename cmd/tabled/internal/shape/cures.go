package shape

import (
	"context"

	"github.com/tabled/tabled/internal/cure"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// withFlagNames makes a format's errors spell their cures as the command line does.
func withFlagNames(m table.Mapping) table.Mapping {
	row := m.Map
	m.Map = func(ctx context.Context, r log.Record) (table.Mapped, error) {
		mapped, err := row(ctx, r)
		mapped.Err = cure.AsFlag(mapped.Err)
		return mapped, cure.AsFlag(err)
	}
	return m
}
