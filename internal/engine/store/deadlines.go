package store

import (
	"encoding/binary"
	"time"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/internal/engine/extsort"
)

const deadlineBytes = 8

// AppendDeadlineKey appends the key of a row's entry in [Deadlines]: the deadline and
// then the row's key. The entry's value is the row's version, as the cell of a tombstone.
func AppendDeadlineKey[K string | []byte](dst []byte, deadline int64, key K) []byte {
	return append(binary.BigEndian.AppendUint64(dst, uint64(deadline)), key...)
}

// SplitDeadlineKey is the reverse of [AppendDeadlineKey].
func SplitDeadlineKey(entry []byte) (deadline int64, key []byte) {
	return int64(binary.BigEndian.Uint64(entry)), entry[deadlineBytes:]
}

func appendVersion(dst []byte, row cell.Cell) []byte {
	return cell.Append(dst, &cell.Source{ID: row.ID(), Time: time.UnixMilli(0)})
}

// MoveDeadline replaces the entry of a row's old cell with that of its new one.
func (t *Txn) MoveDeadline(key string, old, now cell.Cell) {
	if deadline := old.Deadline(); deadline != 0 {
		t.Set(Deadlines, string(AppendDeadlineKey(nil, deadline, key)), nil)
	}
	if deadline := now.Deadline(); deadline != 0 {
		t.Set(Deadlines, string(AppendDeadlineKey(nil, deadline, key)), appendVersion(nil, now))
	}
}

// deadlineWriter gives a load's sorter the entries of one range of rows.
type deadlineWriter struct {
	sorter     *extsort.Sorter
	chunk      *extsort.Chunk
	key, value []byte
}

func (w *deadlineWriter) add(key []byte, row cell.Cell) (err error) {
	if w.chunk == nil {
		if w.chunk, err = w.sorter.Borrow(); err != nil {
			return err
		}
	}
	w.key, w.value = AppendDeadlineKey(w.key[:0], row.Deadline(), key), appendVersion(w.value[:0], row)
	if w.chunk.Add(w.key, w.value); w.chunk.Full() {
		w.close()
	}
	return nil
}

func (w *deadlineWriter) close() {
	if w.chunk != nil {
		w.sorter.Return(w.chunk)
		w.chunk = nil
	}
}
