package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/tabled/tabled/log"
)

// Compression is how a batch's records are compressed, numbered as in Kafka.
type Compression uint8

// The kinds of compression.
const (
	None Compression = iota
	Gzip
	// Snappy is written as one block, and read also in Java's xerial framing.
	Snappy
	LZ4
	Zstd
)

// String returns the name that Kafka's settings use.
func (c Compression) String() string {
	if c > Zstd {
		return fmt.Sprintf("compression %d", uint8(c))
	}
	return [...]string{"none", "gzip", "snappy", "lz4", "zstd"}[c]
}

// The most that valid data can expand. A header that claims more is damaged,
// and gets no memory.
const (
	maxSnappyRatio = 22
	maxZstdRatio   = 1 << 15
)

const (
	xerialMagic      = "\x82SNAPPY\x00"
	xerialHeaderSize = len(xerialMagic) + 8 // and two version numbers
	minBufferBytes   = 16 << 10
)

var errImpossibleSize = errors.New("it declares a size that its bytes cannot hold")

// coders holds the state of each library, made on first use. All are set to
// work on the caller's goroutine, so the pool can drop them without a Close.
type coders struct {
	source     bytes.Reader
	gzipReader *gzip.Reader
	lz4Reader  *lz4.Reader
	zstdReader *zstd.Decoder

	sink       appender
	gzipWriter *gzip.Writer
	lz4Writer  *lz4.Writer
	zstdWriter *zstd.Encoder
}

var coderPool = sync.Pool{New: func() any { return new(coders) }}

func (c *coders) release() {
	c.source.Reset(nil)
	c.sink = nil
	coderPool.Put(c)
}

// decompress expands src into the empty dst, or fails with [ErrLimit] if that
// takes more than limit bytes.
func decompress(kind Compression, dst, src []byte, limit int) ([]byte, error) {
	if kind == Snappy {
		return expandSnappy(dst, src, limit)
	}
	c := coderPool.Get().(*coders)
	defer c.release()
	c.source.Reset(src)
	switch kind {
	case Gzip:
		if c.gzipReader == nil {
			c.gzipReader = new(gzip.Reader)
		}
		if err := c.gzipReader.Reset(&c.source); err != nil {
			return nil, err
		}
		return readAll(dst, c.gzipReader, limit)
	case LZ4:
		if c.lz4Reader == nil {
			c.lz4Reader = lz4.NewReader(nil)
		}
		c.lz4Reader.Reset(&c.source)
		return readAll(dst, c.lz4Reader, limit)
	case Zstd:
		return c.expandZstd(dst, src, limit)
	default:
		return nil, fmt.Errorf("%w: a record batch has the unknown %v; upgrade tabled", log.ErrFormat, kind)
	}
}

func readAll(dst []byte, r io.Reader, limit int) ([]byte, error) {
	for {
		if len(dst) == cap(dst) {
			// One byte past the limit tells a full buffer from too much data.
			room := min(max(len(dst), minBufferBytes)-1, limit-len(dst)) + 1
			dst = append(make([]byte, 0, len(dst)+room), dst...)
		}
		n, err := r.Read(dst[len(dst):cap(dst)])
		dst = dst[:len(dst)+n]
		switch {
		case len(dst) > limit:
			return nil, ErrLimit
		case errors.Is(err, io.EOF):
			return dst, nil
		case err != nil:
			return nil, err
		}
	}
}

func expandSnappy(dst, src []byte, limit int) ([]byte, error) {
	if !bytes.HasPrefix(src, []byte(xerialMagic)) {
		return expandSnappyBlock(dst, src, limit)
	}
	for len(src) > 0 {
		if len(src) >= xerialHeaderSize && bytes.HasPrefix(src, []byte(xerialMagic)) {
			src = src[xerialHeaderSize:]
			continue
		}
		if len(src) < 4 || uint64(binary.BigEndian.Uint32(src)) > uint64(len(src)-4) {
			return nil, io.ErrUnexpectedEOF
		}
		end := 4 + int(binary.BigEndian.Uint32(src))
		var err error
		if dst, err = expandSnappyBlock(dst, src[4:end], limit); err != nil {
			return nil, err
		}
		src = src[end:]
	}
	return dst, nil
}

func expandSnappyBlock(dst, src []byte, limit int) ([]byte, error) {
	size, err := snappy.DecodedLen(src)
	switch {
	case err != nil:
		return nil, err
	case size/maxSnappyRatio > len(src):
		return nil, errImpossibleSize
	case size > limit-len(dst):
		return nil, ErrLimit
	}
	start := len(dst)
	dst = slices.Grow(dst, size)[:start+size]
	_, err = snappy.Decode(dst[start:], src)
	return dst, err
}

// zstdBlockRoom holds the largest block, and the slack that its decoder wants.
const zstdBlockRoom = 128<<10 + 64

// expandZstd decodes into a fixed buffer, and again into a larger one if that
// was too small. The library would otherwise allocate whatever size or window
// a frame declares.
func (c *coders) expandZstd(dst, src []byte, limit int) ([]byte, error) {
	if c.zstdReader == nil {
		reader, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderLowmem(false))
		if err != nil {
			return nil, err
		}
		c.zstdReader = reader
	}
	for {
		out, err := c.zstdReader.DecodeAll(src, dst)
		// A block that outgrows the buffer is reported as damage, with no type.
		tooSmall := errors.Is(err, zstd.ErrDecoderSizeExceeded) || err != nil && cap(dst)-len(out) < zstdBlockRoom
		switch {
		case len(out) > limit || tooSmall && cap(dst) >= limit:
			return nil, ErrLimit
		case !tooSmall:
			return out, err
		case cap(dst)/maxZstdRatio > len(src):
			return nil, errImpossibleSize
		}
		dst = make([]byte, 0, min(max(4*cap(dst), 4*len(src), minBufferBytes), limit))
	}
}

// compress appends the compressed form of src to dst.
func compress(kind Compression, dst, src []byte) ([]byte, error) {
	c := coderPool.Get().(*coders)
	defer c.release()
	c.sink = dst
	switch kind {
	case Gzip:
		if c.gzipWriter == nil {
			c.gzipWriter = gzip.NewWriter(nil)
		}
		c.gzipWriter.Reset(&c.sink)
		return c.writeAll(c.gzipWriter, src)
	case Snappy:
		dst = slices.Grow(dst, snappy.MaxEncodedLen(len(src)))
		return append(dst, snappy.Encode(dst[len(dst):cap(dst)], src)...), nil
	case LZ4:
		if c.lz4Writer == nil {
			// Java allocates a whole block for each batch that it reads.
			writer := lz4.NewWriter(nil)
			if err := writer.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false)); err != nil {
				return nil, err
			}
			c.lz4Writer = writer
		}
		c.lz4Writer.Reset(&c.sink)
		return c.writeAll(c.lz4Writer, src)
	case Zstd:
		if c.zstdWriter == nil {
			writer, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false), zstd.WithWindowSize(1<<20))
			if err != nil {
				return nil, err
			}
			c.zstdWriter = writer
		}
		return c.zstdWriter.EncodeAll(src, dst), nil
	default:
		return nil, fmt.Errorf("%w: unknown %v", log.ErrRefused, kind)
	}
}

func (c *coders) writeAll(w io.WriteCloser, src []byte) ([]byte, error) {
	if _, err := w.Write(src); err != nil {
		return nil, err
	}
	err := w.Close()
	return c.sink, err
}

// appender is an [io.Writer] that appends to itself.
type appender []byte

func (a *appender) Write(p []byte) (int, error) {
	*a = append(*a, p...)
	return len(p), nil
}
