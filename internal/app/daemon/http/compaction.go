package http

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/logio/backoff"
	"github.com/tabled/tabled/log"
)

const (
	// compactionInterval is about how often the logs are asked whether they need compacting.
	compactionInterval = 10 * time.Second
	// A table then rests for restFactor times as long as its compaction took.
	restFactor           = 10
	maxCompactionBackoff = time.Hour
)

// keepCompacted compacts the logs that need it, one at a time, until the server closes.
// Its pauses are random, so that daemons on one log seldom meet.
func (s *Server) keepCompacted(tables catalog.Maintained) {
	next, retries := map[string]time.Time{}, map[string]backoff.Backoff{}
	for backoff.Sleep(s.life, compactionInterval/2+rand.N(compactionInterval)) == nil {
		for name, lg := range tables.Maintainers() {
			began := time.Now()
			if began.Before(next[name]) {
				continue
			}
			err := lg.CompactDue(s.life)
			rest := restFactor * time.Since(began)
			if err == nil || s.life.Err() != nil {
				delete(retries, name)
			} else {
				retry := cmp.Or(retries[name], backoff.Backoff{Min: 2 * compactionInterval, Max: maxCompactionBackoff})
				if rest = max(rest, retry.Next()); errors.Is(err, log.ErrDenied) {
					rest = max(rest, maxCompactionBackoff)
				}
				retries[name] = retry
				s.logger.Warn("cannot compact the table", "table", name, "error", err, "retry_after", rest)
			}
			next[name] = time.Now().Add(rest)
		}
	}
}
