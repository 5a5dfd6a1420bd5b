package apply

import (
	"bytes"
	"cmp"

	"github.com/tabled/tabled/internal/engine/keyshape"
	"github.com/tabled/tabled/internal/engine/store"
	"github.com/tabled/tabled/internal/logio/partitioner"
	"github.com/tabled/tabled/log"
)

// tally is what some records of one partition show beside their rows. It is the same
// in whatever order, and by whichever path, they were read.
type tally struct {
	keyless, control int64
	shapes           keyshape.Seen
	// unreadableKey is the error of the first key that could not be read.
	unreadableKey string
	// explaining are the partitioners that explain the records' keys.
	explaining partitioner.Set
	// These are the fields of [store.State] with the same names.
	sawKey, sawKeyless, rekeyed, headerKeys, bareTombstones bool
}

func (t *tally) addUnmapped(r *log.Record) {
	if r.Key == nil {
		t.sawKeyless = true
	} else {
		t.sawKey = true
	}
}

func (t *tally) addMapped(r *log.Record, row *Mapped) {
	switch {
	case row.Key == nil && row.Control:
		t.control++
		return
	case row.Key != nil && row.KeyUnreadable:
		if t.rekeyed = true; t.unreadableKey == "" && row.Err != nil {
			t.unreadableKey = row.Err.Error()
		}
		return
	case row.Key == nil:
		t.sawKey = t.sawKey || r.Key != nil
		t.sawKeyless = t.sawKeyless || r.Key == nil && (row.Value != nil || row.Err != nil)
		return
	}
	sameKey := bytes.Equal(row.Key, r.Key)
	t.sawKey, t.rekeyed = true, t.rekeyed || r.Key == nil || !sameKey
	t.headerKeys = t.headerKeys || row.KeyFromHeaders
	t.bareTombstones = t.bareTombstones || !row.KeyFromHeaders && r.Value == nil && sameKey
}

func (t *tally) addTo(state *store.State) {
	state.Keyless, state.Control = state.Keyless+t.keyless, state.Control+t.control
	if state.Keys.Unreadable = cmp.Or(state.Keys.Unreadable, t.unreadableKey); len(t.shapes) > 0 {
		state.Keys.Shapes = state.Keys.Shapes.With(t.shapes)
	}
	state.Explaining &= uint32(t.explaining)
	state.SawKey = state.SawKey || t.sawKey
	state.SawKeyless = state.SawKeyless || t.sawKeyless
	state.Rekeyed = state.Rekeyed || t.rekeyed
	state.HeaderKeys = state.HeaderKeys || t.headerKeys
	state.BareTombstones = state.BareTombstones || t.bareTombstones
}
