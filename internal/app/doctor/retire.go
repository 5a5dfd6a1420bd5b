package doctor

import (
	"context"
	"slices"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/internal/engine/keyshape"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// When keys gain or lose a part, a row's older record stays under a key of its own. The repair
// takes a census by the parts that both shapes have, which brings the two together, and deletes
// each older record that a newer one has replaced. It leaves a row that has not changed since:
// the log has it nowhere else.

// filled returns a mapping that gives keys the parts that a view would give them.
func filled(m table.Mapping, fills keyshape.Fills) table.Mapping {
	if len(fills) == 0 {
		return m
	}
	inner := m.Map
	m.Map = func(ctx context.Context, r log.Record) (table.Mapped, error) {
		row, err := inner(ctx, r)
		if row.KeyShape != nil && row.Key != nil {
			var seen keyshape.Seen
			var id uint32
			row.Key, id = fills.Apply(keyshape.Record{Shape: (*keyshape.Shape)(row.KeyShape), Key: row.Key}, &seen)
			row.KeyShape = (*table.KeyShape)(seen.Find(id).Shape)
		}
		return row, err
	}
	return m
}

// bySharedParts returns a mapping whose keys have only the parts that both shapes have. It
// skips the keys of other shapes than the conflict's.
func bySharedParts(m table.Mapping, c keyshape.Conflict) table.Mapping {
	inner, shared := m.Map, c.SharedParts()
	m.Map = func(ctx context.Context, r log.Record) (table.Mapped, error) {
		row, err := inner(ctx, r)
		if err != nil || row.KeyShape == nil || row.Key == nil {
			return table.Mapped{}, err
		}
		for _, use := range []*keyshape.Use{c.Old, c.New} {
			if row.KeyShape.Type == use.Shape.Type && slices.Equal(row.KeyShape.Parts, use.Shape.Parts) {
				row.Key, row.KeyShape = use.Shape.Project(row.Key, shared, nil), (*table.KeyShape)(use.Shape)
				return row, nil
			}
		}
		return table.Mapped{}, nil
	}
	return m
}

// replaced returns a row's values of the older shape that have a later record of the newer.
func (r *row) replaced(c *keyshape.Conflict) []cell.Source {
	stamp := func(s cell.Source) keyshape.Stamp { return keyshape.Stamp{Millis: s.Time.UnixMilli(), ID: s.ID} }
	return slices.DeleteFunc(slices.Clone(r.sources), func(old cell.Source) bool {
		return old.Value == nil || old.KeyShape != c.Old.ID || !slices.ContainsFunc(r.sources, func(s cell.Source) bool {
			return s.KeyShape == c.New.ID && stamp(s).Compare(stamp(old)) > 0
		})
	})
}

// retire deletes the replaced rows of a conflict's older shape, and returns how many.
func (e *examination) retire(ctx context.Context, c keyshape.Conflict) (int64, error) {
	if c.SharedParts() == nil {
		return 0, errNothingDeleted("the log does not say which rows the newer keys replace; " + c.Cure())
	} else if obstacle := e.obstacle(); obstacle != "" {
		return 0, errNothingDeleted(obstacle)
	}
	joined := *e
	joined.Mapping = bySharedParts(e.Mapping, c)
	joined.census = &census{mapping: joined.Mapping, retiring: &c}
	if err := joined.census.take(ctx, e.Log, e.info, e.census.position); err != nil {
		return 0, err
	}
	defer joined.census.close()
	if joined.census.erasable == 0 {
		return 0, errNothingDeleted("no row under an older key has a newer record that replaces it; " + c.Cure())
	}
	return joined.erase(ctx)
}
