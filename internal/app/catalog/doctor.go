package catalog

import (
	"context"

	"github.com/tabled/tabled/internal/app/doctor"
)

// Doctor implements [Catalog].
func (l *Local) Doctor(ctx context.Context, name string, opts doctor.Options) (doctor.Report, error) {
	if err := l.refuseStateTable(name); err != nil && opts.DeleteOlderSources {
		return doctor.Report{}, err
	}
	held, err := l.change(ctx, name, func(ctx context.Context, held *opened) error {
		if err := l.openLog(ctx, name, false, held); err != nil {
			return err
		}
		return l.openFormat(name, held)
	})
	if err != nil {
		return doctor.Report{}, err
	}
	return doctor.Examine(ctx, doctor.Table{Name: name, Log: held.log, Mapping: held.mapping, CompactAdvice: l.backend.CompactAdvice(name)}, opts)
}
