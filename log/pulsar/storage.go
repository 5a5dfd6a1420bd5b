package pulsar

import (
	"context"
	"fmt"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar/internal/wire"
)

const compactorCursor = "__compaction"

// storage is a part of a partition's internalStats, which a role that consumes may read.
type storage struct {
	LastConfirmedEntry wire.ID
	// EntriesAddedCounter counts from the partition's last load.
	EntriesAddedCounter, NumberOfEntries int64
	TotalSize                            int64
	CompactedLedger                      struct{ LedgerID, Size int64 }
	Cursors                              map[string]struct {
		MarkDeletePosition          wire.ID
		ReadPosition                string
		SubscriptionHavePendingRead bool
	}
}

func (s *storage) isCompacted() bool { return s.CompactedLedger.LedgerID >= 0 }

// horizon returns the place through which the compactor has been.
func (s *storage) horizon() wire.ID {
	if cursor, ok := s.Cursors[compactorCursor]; ok {
		return cursor.MarkDeletePosition
	}
	return wire.None
}

func (p partition) storage(ctx context.Context) (*storage, error) {
	s := new(storage)
	s.CompactedLedger.LedgerID = -1
	return s, p.admin.getJSON(ctx, p.name, "internalStats", s)
}

// storageIfKnown is for a read, which does without the admin API, and then gets nil.
func (p partition) storageIfKnown(ctx context.Context) *storage {
	if p.admin == nil {
		return nil
	}
	if p.policies.Load() == nil {
		_, _ = p.loadPolicies(ctx) // Info warns if they cannot be read
	}
	if s, err := p.storage(ctx); err == nil {
		return s
	}
	return nil
}

const (
	verifiedProperty = "tabled.verified"
	verifiedVersion  = 1
)

// verification says that a compacted ledger has the fold of the raw log up to an offset.
// It is kept in the partition's properties.
type verification struct {
	ledger   int64
	end      log.Offset
	sum      uint64 // of the ledger's seal there, which every load checks
	rawBytes int64  // the size of the raw log then
	// partly means that its oldest rows come from an unverified ledger, as the raw log had lost them.
	partly bool
}

func (v verification) last() wire.ID { return wire.IDBefore(v.end) }

const verifiedForm = "%d ledger=%d end=%d.%d.%d sum=%x bytes=%d partly=%t"

func (v verification) String() string {
	ledger, entry, index := v.end.Parts()
	return fmt.Sprintf(verifiedForm, verifiedVersion, v.ledger, ledger, entry, index, v.sum, v.rawBytes, v.partly)
}

// parseVerification returns nil for a text that is none.
func parseVerification(text string) (*verification, error) {
	var v verification
	var version, ledger, entry, index int64
	n, _ := fmt.Sscanf(text, verifiedForm, &version, &v.ledger, &ledger, &entry, &index, &v.sum, &v.rawBytes, &v.partly)
	if version > verifiedVersion {
		return nil, fmt.Errorf("%w: the topic's property %s has format %d and this version reads up to %d; upgrade tabled", log.ErrFormat, verifiedProperty, version, verifiedVersion)
	}
	if n < 8 || min(ledger, entry, index) < 0 {
		return nil, nil
	}
	v.end = log.OffsetOf(ledger, entry, index)
	return &v, nil
}

// verification returns that of the partition's present compacted ledger, or nil.
func (p partition) verification(ctx context.Context, s *storage) (*verification, error) {
	var properties map[string]string
	if err := p.admin.getJSON(ctx, p.name, "properties", &properties); err != nil {
		return nil, err
	}
	v, err := parseVerification(properties[verifiedProperty])
	if v == nil || v.ledger != s.CompactedLedger.LedgerID {
		return nil, err
	}
	if _, distrusted := p.distrusted.Load(*v); distrusted {
		return nil, nil
	}
	return v, nil
}

// verifiedStorage is for a load, to which the raw log is always enough. Either may be nil.
func (p partition) verifiedStorage(ctx context.Context) (s *storage, v *verification) {
	if s = p.storageIfKnown(ctx); s != nil && s.isCompacted() {
		v, _ = p.verification(ctx, s)
	}
	return s, v
}
