package cell

import "github.com/tabled/tabled/log"

// Sources returns the latest source in each partition, the winner first. Their
// bytes point into c.
func (c Cell) Sources() []Source {
	cells := c.sources()
	sources := make([]Source, len(cells))
	for i, one := range cells {
		sources[i] = one.decode(true)
	}
	return sources
}

// From returns c without the sources that lie before a position, or nil if none is
// left. It reports whether there were any such.
func (c Cell) From(start log.Position) (rest Cell, dropped bool) {
	before := func(s Cell) bool {
		id := s.ID()
		return id.Offset.Compare(start.Offset(id.Partition)) < 0
	}
	if c == nil || c.Single() && !before(c) {
		return c, false
	}
	for _, s := range c.sources() {
		switch {
		case before(s):
			dropped = true
		case rest == nil:
			rest = s
		default:
			rest = Merge(nil, rest, s)
		}
	}
	return rest, dropped
}
