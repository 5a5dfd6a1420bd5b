package cell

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
