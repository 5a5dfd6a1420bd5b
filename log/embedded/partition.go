package embedded

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"github.com/tabled/tabled/internal/logio/disk"
	"github.com/tabled/tabled/log"
)

// Syncing an overwrite is much cheaper than syncing a file that grew, so small
// writes go over zeros that were written ahead of them.
const (
	smallWriteBytes = 32 << 10
	maxPaddingBytes = 256 << 10
)

var zeros [maxPaddingBytes]byte

// partition is one directory of segments. Its locks are taken in the order of
// their declaration.
type partition struct {
	log    *Log
	number int
	dir    string
	// session is the epoch of this opening, and previous the one before it.
	session  epoch
	previous uint64

	// gate is full while an append joins the queue, or runs its check.
	gate chan struct{}

	// writing is held to write the active segment or the manifest.
	writing   sync.Mutex
	file      disk.File // the active segment, once it is written to
	allocated int64     // its length, with the padding
	written   int64     // bytes appended in this session
	torn      bool      // it may hold bytes of a failed write
	saved     bool      // the stored manifest has this session and these segments

	// files is held to read a segment, and exclusively to rename or remove one.
	files  sync.RWMutex
	staged map[segment]bool // segments that still have their staged names

	mu      sync.Mutex
	state   manifest      // changed only while writing is held too
	grown   chan struct{} // if not nil, closed by the next append
	joining *commit       // the commit that takes more batches, if any
	queued  chan struct{} // closed when all queued commits are done
	spare   []byte        // the buffer of an earlier commit
}

func newPartition(l *Log, n int) *partition {
	p := &partition{log: l, number: n, dir: partitionDir(l.cfg.Dir, n), gate: make(chan struct{}, 1), queued: make(chan struct{})}
	close(p.queued)
	return p
}

func (p *partition) snapshot() manifest {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state
}

func (p *partition) publish(m manifest) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.state = m
}

// markEnd returns pos with this partition at its end.
func (p *partition) markEnd(pos log.Position) log.Position {
	return pos.With(p.number, log.OffsetAt(p.snapshot().Active.Next), p.newCheckpoint().String())
}

// The methods below, but for roll and close, need p.writing held.

// save stores m and makes it the state. After an error the stored manifest may
// be either, so nothing is appended until one is saved.
func (p *partition) save(m manifest) error {
	m.Epochs = withEpoch(m.Epochs, p.session)
	err := writeDocument(p.log.fs, filepath.Join(p.dir, manifestFile), m)
	if p.saved = err == nil; p.saved {
		p.publish(m)
	}
	return err
}

// prepare makes the active segment ready for a write.
func (p *partition) prepare() error {
	if p.log.life.Err() != nil {
		return log.ErrClosed
	}
	if p.file == nil {
		file, err := p.log.fs.Open(filepath.Join(p.dir, segmentName(p.state.Active.Base)), disk.Write)
		if err != nil {
			return err
		}
		p.file, p.allocated = file, p.state.Active.Size
	}
	if p.torn {
		if err := p.trim(); err != nil {
			return err
		}
	}
	if !p.saved {
		return p.save(p.state)
	}
	return nil
}

// trim durably cuts the active segment back to its last synced batch.
func (p *partition) trim() error {
	size := p.state.Active.Size
	if !p.torn && p.allocated == size {
		return nil
	}
	err := p.file.Truncate(size)
	if err == nil {
		err = p.file.Sync()
	}
	p.torn, p.allocated = err != nil, size
	return err
}

// write puts data at the end of the active segment, and syncs it.
func (p *partition) write(data []byte) error {
	end := p.state.Active.Size + int64(len(data))
	_, err := p.file.WriteAt(data, p.state.Active.Size)
	if err == nil {
		if end > p.allocated {
			p.allocated = end
			if len(data) <= smallWriteBytes {
				// The padding grows with use, so a lone write pays for none.
				// A disk too full for it may still have taken the data.
				padding := zeros[:min(4*p.written, maxPaddingBytes)]
				_, _ = p.file.WriteAt(padding, end)
				p.allocated += int64(len(padding))
			}
		}
		err = p.file.Sync()
	}
	if err == nil {
		p.written += int64(len(data))
		return nil
	}
	p.torn = true
	if p.trim() != nil {
		return fmt.Errorf("%w: %w", log.ErrUnknownOutcome, err)
	}
	return err
}

// startSegment closes the active segment, and starts another.
func (p *partition) startSegment() error {
	if err := p.trim(); err != nil {
		return err
	}
	m := p.state
	end := m.Active.Next
	m.Closed = append(slices.Clip(m.Closed), m.Active)
	m.Active, m.Last = segment{Base: end, Next: end}, place{Offset: end}
	file, err := p.log.fs.Open(filepath.Join(p.dir, segmentName(end)), disk.Create)
	if err != nil {
		return err
	}
	if err = p.log.fs.SyncDir(p.dir); err == nil {
		err = p.save(m)
	}
	if err != nil {
		return errors.Join(err, file.Close())
	}
	old := p.file
	p.file, p.allocated = file, 0
	return old.Close()
}

// roll leaves all that is written in closed segments.
func (p *partition) roll() error {
	p.writing.Lock()
	defer p.writing.Unlock()
	if p.state.Active.Size == 0 {
		return nil
	}
	if err := p.prepare(); err != nil {
		return err
	}
	return p.startSegment()
}

// close runs after the log's life has ended, when no write or read can begin.
func (p *partition) close() error {
	p.writing.Lock()
	defer p.writing.Unlock()
	p.files.Lock()
	defer p.files.Unlock()
	if p.file == nil {
		return nil
	}
	// With the end on record, the next Open has nothing to scan, and takes no
	// damage for a torn write.
	return errors.Join(p.trim(), p.save(p.state), p.file.Close())
}
