package rowio

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/tabled/tabled/internal/app/rowio/lines"
	"github.com/tabled/tabled/log"
)

// maxListed is how many bad lines [Check] describes. It counts the rest.
const maxListed = 10

// Summary describes a file's records.
type Summary struct {
	Sets, Deletes             int64
	LargestBytes, LargestLine int
}

// Check reads every record, and tests it against the limits that all logs share.
// Its error lists the first bad lines, and counts them all.
func Check(ctx context.Context, rows Reader) (Summary, error) {
	var (
		summary Summary
		listed  []error
		bad     int64
	)
	anyLog := log.Info{Partitions: 1, MaxBatchBytes: math.MaxInt}
	for ctx.Err() == nil {
		record, err := rows.Next()
		var badLine *lines.BadLineError
		switch {
		case errors.Is(err, io.EOF) && bad == 0:
			return summary, nil
		case errors.Is(err, io.EOF):
			return summary, fmt.Errorf("%w\nbad lines: %d, and good records: %d", errors.Join(listed...), bad, summary.Sets+summary.Deletes)
		case err == nil:
			if err = anyLog.Validate(0, []log.Record{record}); err == nil {
				summary.add(record, anyLog.Size(record), rows.Line())
				continue
			}
			err = fmt.Errorf("line %d: %w", rows.Line(), err)
		case !errors.As(err, &badLine):
			return summary, errors.Join(append(listed, err)...)
		}
		if bad++; bad <= maxListed {
			listed = append(listed, err)
		}
	}
	return summary, ctx.Err()
}

func (s *Summary) add(record log.Record, size, line int) {
	if record.Value == nil {
		s.Deletes++
	} else {
		s.Sets++
	}
	if size > s.LargestBytes {
		s.LargestBytes, s.LargestLine = size, line
	}
}
