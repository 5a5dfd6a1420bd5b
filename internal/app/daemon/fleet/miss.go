package fleet

import (
	"context"
	"time"

	"github.com/tabled/tabled/internal/engine/keyform"
	"github.com/tabled/tabled/log"
)

const (
	// A miss is explained by the table's first sampledKeys, which are asked for again after keySampleAge.
	sampledKeys  = 8
	keySampleAge = time.Minute
)

type keySample struct {
	forms keyform.Sample
	at    time.Time
}

// ExplainMiss goes by the keys' form alone.
func (r *reader) ExplainMiss(ctx context.Context, key string) string {
	sample := r.table.keySample.Load()
	if sample == nil || time.Since(sample.at) > keySampleAge {
		rows, _ := r.First(ctx, sampledKeys) // a read reports what is wrong
		records, mapped := make([]log.Record, len(rows)), false
		for i, row := range rows {
			records[i], mapped = log.Record{Key: []byte(row.Key), Value: row.Value, Headers: row.Headers}, mapped || row.LogKey != nil
		}
		sample = &keySample{keyform.Of(records, mapped), time.Now()}
		r.table.keySample.Store(sample)
	}
	return sample.forms.Explain(key, nil)
}
