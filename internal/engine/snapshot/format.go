// Package snapshot writes a view's generation to a stream or a store, and restores it.
//
// A snapshot is a manifest, which is one line of JSON, and then its data: an S2 stream of
// the generation's files, each followed by a CRC-32C of the manifest and that file. A store
// keeps the two as separate objects, and gets the manifest last.
package snapshot

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"math"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/s2"
	"golang.org/x/sync/errgroup"

	"github.com/tabled/tabled/internal/engine/apply"
	"github.com/tabled/tabled/internal/engine/errs"
	"github.com/tabled/tabled/internal/engine/store"
	"github.com/tabled/tabled/log"
)

const (
	formatVersion    = 1
	maxManifestBytes = 16 << 20
	idTime           = "20060102T150405.000000Z"
	blockBytes       = 1 << 20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Series is what the snapshots have in common that can seed one view.
type Series struct {
	LogID       string `json:"log_id"`
	Fingerprint string `json:"fingerprint"`
}

// SeriesOf returns the series of a generation's snapshots.
func SeriesOf(state *store.State) Series { return Series{state.Position.LogID(), state.Fingerprint} }

// Source tells apart the logs of one series, since a log's ID may be only its name.
type Source struct {
	// Origin is [logio.Origin], and Load is [store.State.Load].
	Origin string `json:"origin,omitzero"`
	Load   string `json:"load,omitzero"`
}

// Is reports whether two are known to be of the same log.
func (s Source) Is(other Source) bool {
	return s.Origin != "" && s.Origin == other.Origin || s.Load != "" && s.Load == other.Load
}

// Manifest describes a snapshot.
type Manifest struct {
	Format int `json:"snapshot"`
	// ID starts with the time, so that IDs sort by it.
	ID string `json:"id"`
	Series
	Source
	Table    string       `json:"table"`
	Time     time.Time    `json:"time"`
	Position log.Position `json:"position"`
	Rows     int64        `json:"rows"`
	// Mapped means that the rows are not the log's records.
	Mapped bool `json:"mapped,omitzero"`
	// Subset is the view's, out of Partitions. Mixed means that a key may also be in another.
	Subset     []int        `json:"subset,omitempty"`
	Partitions int          `json:"partitions"`
	Mixed      bool         `json:"mixed,omitzero"`
	Files      []store.File `json:"files"`
}

// Bytes returns the size of the files.
func (m *Manifest) Bytes() (size int64) {
	for _, f := range m.Files {
		size += f.Size
	}
	return size
}

// Write writes a checkpoint as one stream.
func Write(ctx context.Context, w io.Writer, c *store.Checkpoint, origin string, mapped bool, subset []int) error {
	state, now := c.State, time.Now().UTC()
	if state.Inexact || state.Stale {
		return fmt.Errorf("%w: it has just been found stale, so take the snapshot again later", errs.ErrBehind)
	}
	if state.Partial { // it would pass for a backup, and have the whole ones pruned
		return fmt.Errorf("%w: a view that lacks the start gives no snapshot; seed it from a whole one, or use export", errs.ErrPartial)
	}
	line, err := json.Marshal(Manifest{
		Format: formatVersion, ID: now.Format(idTime) + "-" + strings.ToLower(rand.Text()[:8]),
		Series: SeriesOf(state), Source: Source{origin, state.Load},
		Table: state.Name, Time: now, Position: state.Position, Rows: state.Rows,
		Mapped: mapped, Subset: subset, Partitions: state.RoutedOver, Mixed: state.Explaining == 0, Files: c.Files,
	})
	if line = append(line, '\n'); err != nil {
		return err
	}
	if _, err := w.Write(line); err != nil {
		return err
	}
	// One core is left to the view's readers.
	data := s2.NewWriter(w, s2.WriterConcurrency(max(1, runtime.GOMAXPROCS(0)/2)), s2.WriterBlockSize(blockBytes))
	buffer := make([]byte, 2*blockBytes)
	for i := 0; i < len(c.Files) && err == nil; i++ {
		var file io.ReadCloser
		if file, err = c.Open(c.Files[i].Name); err == nil {
			sum := newSum(line)
			if err = errors.Join(copyN(ctx, io.MultiWriter(sum, data), file, c.Files[i].Size, buffer), file.Close()); err == nil {
				_, err = data.Write(sum.Sum(nil))
			}
		}
	}
	return errors.Join(err, data.Close())
}

func newSum(manifest []byte) hash.Hash32 {
	sum := crc32.New(castagnoli)
	sum.Write(manifest)
	return sum
}

// copyN reads into one half of the buffer while it writes the other.
func copyN(ctx context.Context, to io.Writer, from io.Reader, size int64, buffer []byte) error {
	var writing errgroup.Group
	for next, other := buffer[:len(buffer)/2], buffer[len(buffer)/2:]; size > 0 && ctx.Err() == nil; next, other = other, next {
		piece := next[:min(size, int64(len(next)))]
		_, err := io.ReadFull(from, piece)
		if err = cmp.Or(writing.Wait(), err); err != nil {
			return err
		}
		size -= int64(len(piece))
		writing.Go(func() error {
			_, err := to.Write(piece)
			return err
		})
	}
	return cmp.Or(writing.Wait(), context.Cause(ctx))
}

// Reader is a snapshot whose manifest has been read.
type Reader struct {
	Manifest
	ctx  context.Context
	line []byte
	// data opens what follows the manifest.
	data func() (io.ReadCloser, error)
}

// NewReader reads the manifest at the start of a stream. ctx bounds the reader's life.
func NewReader(ctx context.Context, stream io.Reader) (*Reader, error) {
	limited := &io.LimitedReader{R: stream, N: maxManifestBytes}
	buffered := bufio.NewReader(limited)
	line, err := buffered.ReadBytes('\n')
	if limited.N = math.MaxInt64; err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	r := &Reader{ctx: ctx, line: line, data: func() (io.ReadCloser, error) { return io.NopCloser(buffered), nil }}
	var version struct{ Snapshot int }
	if json.Unmarshal(line, &version) == nil && version.Snapshot > formatVersion {
		return nil, fmt.Errorf("%w: the snapshot has format %d and this version reads up to %d; upgrade tabled", log.ErrFormat, version.Snapshot, formatVersion)
	}
	if err != nil || json.Unmarshal(line, &r.Manifest) != nil || r.Format < 1 || !idPattern.MatchString(r.ID) {
		return nil, fmt.Errorf("%w: a snapshot's manifest is cut short, or is none", log.ErrCorrupt)
	}
	return r, nil
}

var idPattern = regexp.MustCompile(`^\d{8}T\d{6}\.\d{6}Z-[a-z0-9]{8}$`)

// Restore is [store.Store.Restore] for the snapshot. progress gets the share that is done.
// The generation is inexact, so that it is not served until the log has vouched for it.
func (r *Reader) Restore(s *store.Store, progress func(float64), accept func(*store.Generation) error) (*store.Generation, error) {
	source, err := r.data()
	if err != nil {
		return nil, err
	}
	defer source.Close()
	data := s2.NewReader(bufio.NewReaderSize(source, blockBytes), s2.ReaderMaxBlockSize(blockBytes))
	buffer, done, total := make([]byte, 2*blockBytes), int64(0), r.Bytes()
	return s.Restore(r.Files, func(f store.File, w io.Writer) error {
		sum := newSum(r.line)
		var stored [crc32.Size]byte
		err := copyN(r.ctx, io.MultiWriter(sum, w), data, f.Size, buffer)
		if err == nil {
			_, err = io.ReadFull(data, stored[:])
		}
		damaged := slices.ContainsFunc([]error{io.EOF, io.ErrUnexpectedEOF, s2.ErrCorrupt, s2.ErrCRC, s2.ErrUnsupported}, func(kind error) bool { return errors.Is(err, kind) })
		if damaged || err == nil && !bytes.Equal(stored[:], sum.Sum(nil)) {
			return fmt.Errorf("%w: its file %s is cut short, or fails its checksum", log.ErrCorrupt, f.Name)
		}
		done += f.Size
		progress(float64(done) / float64(max(total, 1)))
		return err
	}, func(g *store.Generation) error {
		if !g.State().Position.Covers(r.Position) || !r.Position.Covers(g.State().Position) {
			return fmt.Errorf("%w: its files are not at its manifest's position", log.ErrCorrupt)
		}
		if err := accept(g); err != nil {
			return err
		}
		// The manifest may have later checkpoints than the last commit.
		c := apply.Begin(g)
		c.After.Position, c.After.Inexact = r.Position, true
		return cmp.Or(c.Txn.Commit(c.After), g.Flush())
	})
}
