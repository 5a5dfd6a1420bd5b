package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tabled/tabled/internal/engine/cell"
)

// upgradeCommitBytes bounds what an upgrade moves at once.
const upgradeCommitBytes = 4 << 20

// Upgrade brings the current generation to this version's format, which must come
// before it takes new rows. It may be cut short at any point, and run again.
//
// Format 1 has its tombstones among the rows, has no entries for deadlines, keeps a row's
// terms in all indexes together, names the indexes in its fingerprint, and does not say whether it saw a key.
func (g *Generation) Upgrade(ctx context.Context) error {
	state := *g.State()
	if state.Format == formatVersion {
		return nil
	}
	if err := g.store.writePointer(g); err != nil {
		return writeError(err)
	}
	var found cell.Counts
	err := g.rewrite(ctx, Rows, func(txn *Txn, key string, c cell.Cell) {
		if found.Add(c, 1); !c.Live() {
			txn.Set(Rows, key, bytes.Clone(c))
		} else if c.Deadline() != 0 {
			txn.MoveDeadline(key, nil, c)
		}
	})
	if err == nil {
		err = g.rewrite(ctx, format1Terms, splitTerms)
	}
	if err != nil {
		return err
	}
	var names []Index
	state.Fingerprint, names = SplitFingerprint(state.Fingerprint)
	state.Indexes = slices.Clone(state.Indexes)
	for n := range min(len(names), len(state.Indexes)) {
		state.Indexes[n].Name, state.Indexes[n].Version = names[n].Name, names[n].Version
	}
	state.Expiring, state.BadDeadlines = found.Expiring, found.BadDeadlines
	state.Format, state.SawKey, state.Load = formatVersion, state.Rows+state.Tombstones > 0, rand.Text()
	return g.Begin().Commit(&state)
}

// SplitFingerprint takes off a fingerprint the indexes that format 1 named at its end.
func SplitFingerprint(fingerprint string) (rest string, indexes []Index) {
	const mark = " index="
	end := len(fingerprint)
	for i := 0; i < len(fingerprint); i++ {
		if quoted, err := strconv.QuotedPrefix(fingerprint[i:]); err == nil {
			i += len(quoted) - 1
		} else if strings.HasPrefix(fingerprint[i:], mark) {
			var x Index
			_, _ = fmt.Sscanf(fingerprint[i+len(mark):], "%q,%q", &x.Name, &x.Version) // one without a name is built again
			end, indexes = min(end, i), append(indexes, x)
		}
	}
	return fingerprint[:end], indexes
}

func splitTerms(txn *Txn, key string, all cell.Cell) {
	byIndex := map[byte][]byte{}
	for rest := []byte(all); len(rest) > 0; {
		size, width := binary.Uvarint(rest)
		item := rest[:width+int(size)]
		byIndex[item[width]], rest = append(byIndex[item[width]], item...), rest[len(item):]
	}
	for index, terms := range byIndex {
		txn.Set(RowTerms, TermsKey(index, key), terms)
	}
	txn.Set(format1Terms, key, nil)
}

// rewrite lends change each value of a space, and commits as it goes.
func (g *Generation) rewrite(ctx context.Context, space Space, change func(txn *Txn, key string, value cell.Cell)) error {
	snapshot, err := g.Snapshot()
	if err != nil {
		return err
	}
	defer snapshot.Close()
	txn := g.Begin()
	for entry, err := range snapshot.Scan(ctx, space, Bounds{}) {
		if err != nil {
			return err
		}
		if change(txn, string(entry.Key), entry.Value); txn.Size() >= upgradeCommitBytes {
			if err := txn.Commit(new(*snapshot.State)); err != nil {
				return err
			}
			txn = g.Begin()
		}
	}
	return txn.Commit(new(*snapshot.State))
}
