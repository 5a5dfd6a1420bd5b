package linear

import (
	"context"
	"errors"
	"time"

	"github.com/tabled/tabled/log"
)

// Records counts the records that a new reader finds in a log. If they are fewer
// than the writes acknowledged before, compaction has really happened.
func Records(ctx context.Context, lg log.Log) (int, error) {
	end, err := lg.End(ctx)
	if err != nil {
		return 0, err
	}
	n, asked, errEnd := 0, time.Now(), errors.New("the end")
	for partition, offset := range end.Offsets() {
		err := lg.Read(ctx, log.Position{}, []int{partition}, func(b *log.Batch) error {
			if n += len(b.Records); b.AsOf.After(asked) || offset != (log.Offset{}) && b.Next.Compare(offset) >= 0 {
				return errEnd
			}
			return nil
		})
		if !errors.Is(err, errEnd) {
			return 0, err
		}
	}
	return n, nil
}
