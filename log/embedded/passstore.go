package embedded

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"path/filepath"

	"github.com/tabled/tabled/compactor"
	"github.com/tabled/tabled/internal/logio/disk"
	"github.com/tabled/tabled/log"
)

// passStore is the compactor.Store of one pass.
type passStore struct {
	p       *partition
	pass    uint64
	old     map[int64]segment // by base
	created map[int64]bool
	cursor  cursor
	out     *bufio.Writer
}

func (s *passStore) Scan(ctx context.Context, described compactor.Segment, fn func([]byte) error) error {
	p, c := s.p, &s.cursor
	c.seek(s.old[described.Base], place{Offset: described.Base})
	p.files.RLock()
	name := p.pathLocked(c.segment) // only this compaction can change it
	p.files.RUnlock()
	for !c.finished() {
		if err := p.log.usable(ctx); err != nil {
			return err
		}
		if err := c.fill(p.log.fs, name, maxBufferBytes); err != nil {
			return err
		}
		for {
			at := c.at.Byte
			data, err := c.next()
			if err != nil {
				return err
			} else if data == nil {
				break
			}
			if err := fn(data); errors.Is(err, log.ErrCorrupt) {
				return c.damage(at, err)
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *passStore) path(base int64) string {
	return filepath.Join(s.p.dir, segment{Base: base, Pass: s.pass}.stagedName())
}

func (s *passStore) Create(base int64) (io.WriteCloser, error) {
	file, err := s.p.log.fs.Open(s.path(base), disk.Create)
	if err != nil {
		return nil, err
	}
	s.created[base] = true
	if s.out == nil {
		s.out = bufio.NewWriterSize(nil, maxBufferBytes)
	}
	s.out.Reset(io.NewOffsetWriter(file, 0))
	return &segmentWriter{file: file, out: s.out}, nil
}

func (s *passStore) discard() error {
	var errs []error
	for base := range s.created {
		errs = append(errs, s.p.log.fs.Remove(s.path(base)))
	}
	return errors.Join(errs...)
}

// segmentWriter seals the batches of a compacted segment, and syncs it at Close.
type segmentWriter struct {
	file disk.File
	out  *bufio.Writer
	head [sealAt + 4]byte
}

func (w *segmentWriter) Write(data []byte) (int, error) {
	n := copy(w.head[:], data)
	seal(w.head[:], int64(binary.BigEndian.Uint64(data)), 0)
	if _, err := w.out.Write(w.head[:]); err != nil {
		return 0, err
	}
	rest, err := w.out.Write(data[n:])
	return n + rest, err
}

func (w *segmentWriter) Close() error {
	err := w.out.Flush()
	if err == nil {
		err = w.file.Sync()
	}
	return errors.Join(err, w.file.Close())
}
