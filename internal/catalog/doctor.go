package catalog

import (
	"context"

	"github.com/tabled/tabled/internal/doctor"
)

// Doctor implements [Catalog].
func (l *Local) Doctor(ctx context.Context, name string, opts doctor.Options) (doctor.Report, error) {
	lg, err := l.log(ctx, name, false)
	if err != nil {
		return doctor.Report{}, err
	}
	return doctor.Examine(ctx, doctor.Table{Name: name, Log: lg, CompactAdvice: l.backend.CompactAdvice(name)}, opts)
}
