package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tabled/tabled/internal/logio/batch"
	"github.com/tabled/tabled/internal/logio/disk"
)

// recover loads the partition as a crash or Close left it.
func (p *partition) recover() error {
	name := filepath.Join(p.dir, manifestFile)
	m, err := readDocument[manifest](p.log.fs, name)
	if errors.Is(err, fs.ErrNotExist) {
		return damaged(name, "the file is missing")
	} else if err != nil {
		return err
	}
	size, untidy, err := p.checkFiles(m)
	if err != nil {
		return err
	}
	if m.Purge == nil {
		m.Purge = unknownPurge(p.log.info.TombstoneRetention)
	}
	recorded := m.Active
	if err := p.recoverTail(&m, size); err != nil {
		return err
	}
	if untidy || m.Active != recorded {
		// This also syncs a manifest that a killed process only renamed.
		if err := writeDocument(p.log.fs, name, m); err != nil {
			if m.Active.Size < recorded.Size {
				return err
			}
			// A full disk must not keep readers out.
			p.log.cfg.Logger.Warn("could not record the recovery", "dir", p.dir, "error", err)
		} else {
			p.tidy(m)
		}
	}
	p.state, p.session = m, epoch{ID: newID(), Start: m.Active.Next}
	if n := len(m.Epochs); n > 0 {
		p.previous = m.Epochs[n-1].ID
	}
	return nil
}

// checkFiles compares the directory with m. It returns the size of the active
// segment, and whether a roll or a compaction was left unfinished.
func (p *partition) checkFiles(m manifest) (activeSize int64, untidy bool, err error) {
	entries, err := p.log.fs.List(p.dir)
	if err != nil {
		return 0, false, err
	}
	sizes := make(map[string]int64, len(entries))
	for _, entry := range entries {
		sizes[entry.Name] = entry.Size
	}
	p.staged = map[segment]bool{}
	for _, s := range append(slices.Clip(m.Closed), m.Active) {
		if _, ok := sizes[s.stagedName()]; ok {
			p.staged[s] = true
		}
		path := p.pathLocked(s)
		size, ok := sizes[filepath.Base(path)]
		switch {
		case !ok:
			return 0, false, damaged(path, "the file is missing")
		case s == m.Active:
			activeSize = size
		case size != s.Size:
			return 0, false, damaged(path, fmt.Sprintf("it has %d bytes and should have %d", size, s.Size))
		}
		delete(sizes, filepath.Base(path))
	}
	for name, size := range sizes {
		base, isSegment := segmentBase(name)
		if isSegment && base > m.Active.Base && size > 0 {
			return 0, false, damaged(filepath.Join(p.dir, name), "it is newer than the manifest")
		}
		untidy = untidy || isSegment && base < m.Active.Base || strings.HasSuffix(name, stagedSuffix)
	}
	return activeSize, untidy || len(p.staged) > 0, nil
}

// recoverTail moves m to the last whole batch of the active segment, which has
// size bytes, and cuts off the rest.
func (p *partition) recoverTail(m *manifest, size int64) (err error) {
	name := p.pathLocked(m.Active)
	recorded := m.Active.Size
	if size < m.Last.Byte {
		return damaged(name, fmt.Sprintf("it has %d bytes and should have at least %d", size, recorded))
	}
	if size > 2*maxSegmentBytes {
		return damaged(name, "it is larger than any segment")
	}
	file, err := p.log.fs.Open(name, disk.Write)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	rest := make([]byte, size-m.Last.Byte)
	if n, err := file.ReadAt(rest, m.Last.Byte); n < len(rest) {
		return fmt.Errorf("read %s: %w", name, err)
	}
	end := m.Last
	for len(rest) > 0 {
		h, err := batch.Verify(rest)
		if err != nil || !sealed(rest) || h.BaseOffset != end.Offset {
			break
		}
		if end.Byte >= recorded {
			m.note(&h)
		}
		m.Last, end = end, place{end.Byte + int64(h.Size()), h.NextOffset()}
		rest = rest[h.Size():]
	}
	if end.Byte < recorded && size >= recorded || holdsLaterCommit(rest, end.Offset) {
		return damaged(name, fmt.Sprintf("the batch at byte %d was synced, and is no longer whole", end.Byte))
	}
	m.Active.Size, m.Active.Next = end.Byte, end.Offset
	if size == recorded {
		return nil
	}
	if end.Byte < recorded || slices.ContainsFunc(rest, func(b byte) bool { return b != 0 }) {
		p.log.cfg.Logger.Warn("cutting off a torn tail", "file", name, "offset", end.Offset, "bytes", len(rest))
	}
	if err := file.Truncate(end.Byte); err != nil {
		return err
	}
	// A killed process may have left whole batches that were never synced.
	return file.Sync()
}

// holdsLaterCommit reports whether a commit starts in data, past the broken
// batch at its start. The batches of one commit reach the disk in any order,
// but a commit is written only when the one before it is synced.
func holdsLaterCommit(data []byte, broken int64) bool {
	for i := 1; i+batch.HeaderSize <= len(data); i++ {
		if data[i+sealAt+3]&startsCommit == 0 || !sealed(data[i:]) {
			continue
		}
		if h, err := batch.Verify(data[i:]); err == nil && h.BaseOffset > broken && h.BaseOffset-broken <= int64(i) {
			return true
		}
	}
	return false
}

// tidy gives staged segments their names, and removes what m, which is stored
// and synced, has replaced. What fails is left to the next call. The caller
// holds p.files, and no compactor is writing.
func (p *partition) tidy(m manifest) {
	var errs []error
	wanted := map[string]bool{}
	staged := map[segment]bool{}
	for _, s := range m.Closed {
		path := p.pathLocked(s)
		if p.staged[s] {
			final := filepath.Join(p.dir, segmentName(s.Base))
			if err := p.log.fs.Rename(path, final); err != nil {
				errs, staged[s] = append(errs, err), true
			} else {
				path = final
			}
		}
		wanted[filepath.Base(path)] = true
	}
	p.staged = staged
	entries, err := p.log.fs.List(p.dir)
	for _, entry := range entries {
		base, isSegment := segmentBase(entry.Name)
		if !wanted[entry.Name] && (isSegment && base < m.Active.Base || strings.HasSuffix(entry.Name, stagedSuffix)) {
			errs = append(errs, p.log.fs.Remove(filepath.Join(p.dir, entry.Name)))
		}
	}
	if err := errors.Join(append(errs, err)...); err != nil {
		p.log.cfg.Logger.Warn("could not tidy up after compaction", "dir", p.dir, "error", err)
	}
}
