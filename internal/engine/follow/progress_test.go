package follow

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tabled/tabled/log"
)

func TestRecordsAreCountedOnceWhileReadsChange(t *testing.T) {
	const reads = 50_000
	var (
		p            Progress
		begun, ended atomic.Int64 // records whose counting has
		follower     sync.WaitGroup
	)
	defer follower.Wait()
	follower.Go(func() {
		for range reads {
			p.reset(log.Info{Partitions: 1}, log.Position{}, log.Position{})
			begun.Add(1)
			p.advance(&log.Batch{}, 1)
			ended.Add(1)
		}
	})
	for least := int64(0); least < reads; {
		least = ended.Load()
		_, got, _ := p.Describe(nil)
		if most := begun.Load(); got < least || got > most {
			t.Fatalf("counted %d records, want from %d to %d", got, least, most)
		}
	}
}
