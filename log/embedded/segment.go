package embedded

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/tabled/tabled/internal/logio/batch"
	"github.com/tabled/tabled/internal/logio/disk"
)

const (
	segmentSuffix = ".log"
	stagedSuffix  = ".staged"
)

// segment is one file of batches, with offsets from Base up to Next.
type segment struct {
	Base int64 `json:"base"`
	Next int64 `json:"next"`
	Size int64 `json:"size"`
	// Pass names the pass of the compactor that wrote the file, or is zero.
	Pass uint64 `json:"pass,omitempty"`
}

func segmentName(base int64) string { return fmt.Sprintf("%020d%s", base, segmentSuffix) }

// stagedName is the name under which the compactor writes s.
func (s segment) stagedName() string { return fmt.Sprintf("%020d.%d%s", s.Base, s.Pass, stagedSuffix) }

func segmentBase(name string) (int64, bool) {
	base, err := strconv.ParseInt(strings.TrimSuffix(name, segmentSuffix), 10, 64)
	return base, err == nil && name == segmentName(base)
}

// A batch's checksum leaves out its base offset, and an embedded log has no use
// for its leader epoch. That field therefore holds a seal: a hash of the base
// offset, and a bit that is set in the first batch of each synced write.
const (
	sealAt       = 12
	startsCommit = 1
)

func sealOf(base int64) uint32 { return uint32(uint64(base+1)*0x9e3779b97f4a7c15>>34) << 1 }

func seal(data []byte, base int64, flags uint32) {
	batch.SetBaseOffset(data, base)
	binary.BigEndian.PutUint32(data[sealAt:], sealOf(base)|flags)
}

// sealed reports whether data, of at least a header's length, has a right seal.
func sealed(data []byte) bool {
	return binary.BigEndian.Uint32(data[sealAt:])&^startsCommit == sealOf(int64(binary.BigEndian.Uint64(data)))
}

// cursor walks over the batches of a segment, a buffer at a time. It checks
// their order and framing, and leaves their checksums to its caller.
type cursor struct {
	name    string
	segment segment
	at      place  // of the next batch; in a compacted segment it may start later
	rest    []byte // what is buffered from there on
	buffer  []byte
	need    int // the size of the next batch, if it is known not to be buffered
}

func (c *cursor) seek(s segment, at place) { c.segment, c.at, c.rest, c.need = s, at, nil, 0 }

func (c *cursor) finished() bool { return c.at.Byte >= c.segment.Size }

// fill buffers about size bytes of the file called name. It keeps no file open,
// so an idle or blocked reader holds back nothing that compaction has replaced.
func (c *cursor) fill(fsys disk.FS, name string, size int) error {
	c.name = name
	size = int(min(int64(max(size, c.need)), c.segment.Size-c.at.Byte))
	if cap(c.buffer) < size {
		c.buffer = make([]byte, size)
	}
	file, err := fsys.Open(name, disk.Read)
	if errors.Is(err, fs.ErrNotExist) {
		return damaged(name, "the file is missing")
	} else if err != nil {
		return err
	}
	c.rest, c.need = c.buffer[:size], 0
	n, err := file.ReadAt(c.rest, c.at.Byte)
	if n == size {
		err = nil
	} else if errors.Is(err, io.EOF) {
		err = damaged(name, "the file was cut short")
	}
	return errors.Join(err, file.Close())
}

// next returns the next batch, or nil if it is not buffered.
func (c *cursor) next() ([]byte, error) {
	left := c.segment.Size - c.at.Byte
	if len(c.rest) < batch.HeaderSize {
		if left > 0 && left < batch.HeaderSize {
			return nil, c.damage(c.at.Byte, batch.ErrShort)
		}
		return nil, nil
	}
	h, err := batch.ParseHeader(c.rest)
	if err != nil {
		return nil, c.damage(c.at.Byte, err)
	}
	size := h.Size()
	switch {
	case int64(size) > min(left, maxBatchBytes+batch.HeaderSize):
		return nil, c.damage(c.at.Byte, errors.New("its length is wrong"))
	case !sealed(c.rest), h.BaseOffset < c.at.Offset, h.NextOffset() > c.segment.Next,
		c.segment.Pass == 0 && h.BaseOffset != c.at.Offset,
		int64(size) == left && h.NextOffset() != c.segment.Next:
		return nil, c.damage(c.at.Byte, errors.New("its offset is wrong"))
	case size > len(c.rest):
		c.need = size
		return nil, nil
	}
	data := c.rest[:size:size]
	c.rest, c.at = c.rest[size:], place{c.at.Byte + int64(size), h.NextOffset()}
	return data, nil
}

// damage does not wrap cause: a flipped magic byte is not a newer format.
func (c *cursor) damage(at int64, cause error) error {
	return damaged(c.name, fmt.Sprintf("the batch at byte %d: %v", at, cause))
}

// pathLocked returns where a segment's file is. The caller holds p.files.
func (p *partition) pathLocked(s segment) string {
	if s.Pass != 0 && p.staged[s] {
		return filepath.Join(p.dir, s.stagedName())
	}
	return filepath.Join(p.dir, segmentName(s.Base))
}
