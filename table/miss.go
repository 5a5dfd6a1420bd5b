package table

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/internal/engine/keyform"
	"github.com/tabled/tabled/log"
)

const (
	// A miss is explained by sampledKeys from each end of the table, which are taken again
	// after keySampleAge.
	sampledKeys  = 4
	keySampleAge = 5 * time.Second
)

type keySample struct {
	forms keyform.Sample
	at    time.Time
}

// ExplainMiss tells people why the table may lack a key: that its keys have another
// form, with an example and what would help, or that records have no key. It returns "" for
// an ordinary miss, and takes about as long as a get.
func (v *View[V]) ExplainMiss(ctx context.Context, key string) string {
	g, err := v.engine.Generation()
	if err != nil {
		return ""
	}
	state := g.State()
	var parts []string
	if newest := state.Keys.Shapes.Newest(); newest != nil {
		parts = newest.Shape.Parts
	}
	var reasons []string
	if state.Rows > 0 {
		if form := v.sampleKeys(ctx).Explain(key, parts); form != "" {
			reasons = append(reasons, form)
		}
	}
	keyless := state.Keyless - state.Control
	if v.engine.Options.Mapping.Map != nil && !state.SawKeyless {
		keyless = 0 // the mapping has left them out on purpose
	}
	if keyless > 0 || state.Failed > 0 && (reasons != nil || state.Failed == state.Rows || state.Keys.Unreadable != "") {
		reasons = append(reasons, fmt.Sprintf("records with no key: %d; unreadable rows: %d; `tabled doctor` says why", keyless, state.Failed))
	}
	return strings.Join(reasons, "\n")
}

func (v *View[V]) sampleKeys(ctx context.Context) keyform.Sample {
	if last := v.keySample.Load(); last != nil && time.Since(last.at) < keySampleAge {
		return last.forms
	}
	var records []log.Record
	for _, reverse := range []bool{false, true} {
		left := sampledKeys
		for row, err := range scan(ctx, v.engine, Range{Reverse: reverse}, rawRecord) {
			if err != nil {
				return keyform.Sample{} // a read reports that
			}
			if records, left = append(records, row), left-1; left == 0 {
				break
			}
		}
	}
	sample := &keySample{keyform.Of(records, v.engine.Options.Mapping.Map != nil), time.Now()}
	v.keySample.Store(sample)
	return sample.forms
}

func rawRecord(key string, c cell.Cell) (log.Record, error) {
	source := c.Source()
	r := log.Record{Key: []byte(key), Value: bytes.Clone(source.Value)}
	for _, h := range source.Headers {
		r.Headers = append(r.Headers, log.Header{Key: h.Key, Value: bytes.Clone(h.Value)})
	}
	return r, nil
}
