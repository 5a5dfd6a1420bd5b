package tabletest

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// WriteBeatsALoneRecord fills one of a log's 32 partitions with some records of 5 kB, which
// must be more than its share of a sample. One of them is misplaced, and from a clock that
// is ahead. A writer with no view must still replace it.
func WriteBeatsALoneRecord(t *testing.T, lg log.Log, records int) {
	t.Helper()
	const partitions, lone = 32, "lone"
	ctx, partition := t.Context(), (lg.Route(lone, partitions)+1)%partitions
	var all []log.Record
	for i, value := 0, bytes.Repeat([]byte("x"), 5000); len(all) < records; i++ {
		if key := fmt.Sprint("key-", i); lg.Route(key, partitions) == partition {
			all = append(all, log.Record{Key: []byte(key), Value: value})
		}
	}
	all[records*2/5] = log.Record{Key: []byte(lone), Value: []byte("old"), Time: time.Now().Add(30 * time.Minute)}
	for batch := range slices.Chunk(all, 3) {
		if _, err := lg.Append(ctx, partition, batch, nil); err != nil {
			t.Fatal(err)
		}
	}
	writer := table.NewWriter(lg, table.String(), table.WriterOptions{})
	defer writer.Close()
	position, err := writer.Put(ctx, lone, "new")
	if err != nil {
		t.Fatal(err)
	}
	view, err := table.Open(ctx, lg, table.String(), table.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer view.Close()
	if err := view.WaitFor(ctx, position); err != nil {
		t.Fatal(err)
	}
	if value, _, err := view.Get(lone); value != "new" || err != nil {
		t.Errorf("the view has %q, %v", value, err)
	}
}
