package catalog

import (
	"maps"

	"github.com/tabled/tabled/log"
)

// Maintained is a [Catalog] some of whose logs know when they need compacting.
type Maintained interface {
	// Maintainers returns those that are open, by table.
	Maintainers() map[string]log.Maintainer
}

// Maintainers implements [Maintained].
func (l *Local) Maintainers() map[string]log.Maintainer {
	l.mu.Lock()
	defer l.mu.Unlock()
	all := map[string]log.Maintainer{}
	for name, s := range l.slots {
		if lg, ok := s.held.Load().log.(log.Maintainer); ok && !isShard(name) {
			all[name] = lg
		}
	}
	return all
}

// Maintainers implements [Maintained].
func (r Routed) Maintainers() map[string]log.Maintainer {
	all := map[string]log.Maintainer{}
	for _, c := range r.catalogs() {
		if maintained, ok := c.(Maintained); ok {
			maps.Copy(all, maintained.Maintainers())
		}
	}
	return all
}
