package wire

import (
	"fmt"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar/internal/wire/pb"
)

// ID names what the broker stores as one unit: a message, or a batch. An Entry of -1
// is the place before a ledger's first.
type ID struct{ Ledger, Entry int64 }

// None is before every entry.
var None = ID{-1, -1}

// IDBefore returns the entry that a reader whose next offset is given is in.
func IDBefore(next log.Offset) ID {
	if next == (log.Offset{}) {
		return None
	}
	ledger, entry, _ := next.Parts()
	return ID{ledger, entry}
}

func idOf(m *pb.MessageID) ID { return ID{m.GetLedger(), m.GetEntry()} }

func (id ID) message() *pb.MessageID { return &pb.MessageID{Ledger: &id.Ledger, Entry: &id.Entry} }

// Before reports whether id comes before other in the log.
func (id ID) Before(other ID) bool {
	return id.Ledger < other.Ledger || id.Ledger == other.Ledger && id.Entry < other.Entry
}

// Next returns the least ID after id.
func (id ID) Next() ID { return ID{id.Ledger, id.Entry + 1} }

// Previous returns the place just before an entry.
func (id ID) Previous() ID { return ID{id.Ledger, id.Entry - 1} }

// Offset returns that of a message in the entry.
func (id ID) Offset(index int) log.Offset { return log.OffsetOf(id.Ledger, id.Entry, int64(index)) }

// MarshalText writes LEDGER:ENTRY, as the admin API does.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText reads that. Any other text is [None].
func (id *ID) UnmarshalText(text []byte) error {
	if n, _ := fmt.Sscanf(string(text), "%d:%d", &id.Ledger, &id.Entry); n < 2 || id.Ledger < 0 {
		*id = None
	}
	return nil
}

func (id ID) String() string { return fmt.Sprintf("%d:%d", id.Ledger, id.Entry) }
