package snapshot

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"iter"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/tabled/tabled/log"
)

const (
	manifestName = "manifest.json"
	dataName     = "data.s2"
	// uploadTime is how long data without a manifest is taken for an upload in progress.
	uploadTime = 24 * time.Hour
)

// Store is the SnapshotStore of package table.
type Store interface {
	Put(ctx context.Context, name string, data io.Reader) error
	Get(ctx context.Context, name string) (io.ReadCloser, error)
	List(ctx context.Context, prefix string) ([]string, error)
	Delete(ctx context.Context, name string) error
	String() string
}

// Dir returns the start of the names of a series' objects, which go on with ID/NAME.
func (s Series) Dir() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", s.LogID, s.Fingerprint))
	return fmt.Sprintf("%x/", sum[:12])
}

// Save puts a snapshot's stream in a store. The stream must end with an error unless it is whole.
func Save(ctx context.Context, s Store, stream io.Reader) (*Manifest, error) {
	r, err := NewReader(ctx, stream)
	if err != nil {
		return nil, err
	}
	data, _ := r.data() // it is the rest of the stream
	dir := r.Dir() + r.ID + "/"
	if err := s.Put(ctx, dir+dataName, data); err != nil {
		return nil, err
	}
	return &r.Manifest, s.Put(ctx, dir+manifestName, bytes.NewReader(r.line))
}

// List yields the snapshots under a prefix, the newest first. One that cannot be read
// gives an error, and the list goes on.
func List(ctx context.Context, s Store, prefix string) iter.Seq2[*Reader, error] {
	return listBefore(ctx, s, prefix, time.Time{})
}

func listBefore(ctx context.Context, s Store, prefix string, before time.Time) iter.Seq2[*Reader, error] {
	return func(yield func(*Reader, error) bool) {
		names, err := s.List(ctx, prefix)
		if err != nil {
			yield(nil, err)
			return
		}
		slices.SortFunc(names, func(a, b string) int { return strings.Compare(idOf(b), idOf(a)) })
		for _, name := range names {
			if !before.IsZero() && idOf(name) >= before.UTC().Format(idTime) {
				continue
			}
			if path.Base(name) == manifestName && idPattern.MatchString(idOf(name)) && !yield(open(ctx, s, name)) {
				return
			}
		}
	}
}

func idOf(name string) string { return path.Base(path.Dir(name)) }

func open(ctx context.Context, s Store, name string) (*Reader, error) {
	manifest, err := s.Get(ctx, name)
	if err != nil {
		return nil, err
	}
	defer manifest.Close()
	r, err := NewReader(ctx, manifest)
	if err == nil && r.Dir()+r.ID+"/"+manifestName != name {
		err = fmt.Errorf("%w: it describes another snapshot", log.ErrCorrupt)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	r.data = func() (io.ReadCloser, error) { return s.Get(ctx, path.Dir(name)+"/"+dataName) }
	return r, nil
}

// Prune keeps the newest snapshots of a series and a source, and deletes the others and abandoned uploads.
// It leaves what it cannot read, which may be of a later format.
func Prune(ctx context.Context, s Store, series Series, source Source, keep int) error {
	for r, err := range List(ctx, s, series.Dir()) {
		if err != nil || !r.Is(source) {
			continue
		}
		// Without its manifest, nobody starts to download it.
		if keep--; keep < 0 {
			for _, name := range []string{manifestName, dataName} {
				if err := s.Delete(ctx, series.Dir()+r.ID+"/"+name); err != nil {
					return err
				}
			}
		}
	}
	names, err := s.List(ctx, series.Dir())
	horizon := time.Now().Add(-uploadTime).UTC().Format("20060102T150405")
	for i := 0; i < len(names) && err == nil; i++ {
		if id := idOf(names[i]); idPattern.MatchString(id) && id < horizon && !slices.Contains(names, series.Dir()+id+"/"+manifestName) {
			err = s.Delete(ctx, names[i])
		}
	}
	return err
}

// Seed is a place that has snapshots.
type Seed struct {
	// Name is for people, and holds no secret.
	Name string
	// Snapshots yields those of a series, the newest first.
	Snapshots func(context.Context, Series) iter.Seq2[*Reader, error]
}

// SeedFromStore returns the seed of a store.
func SeedFromStore(s Store) Seed {
	return Seed{s.String(), func(ctx context.Context, series Series) iter.Seq2[*Reader, error] { return List(ctx, s, series.Dir()) }}
}

// SeedFromStream returns the seed of what [Write] writes.
func SeedFromStream(name string, open func(context.Context) (io.ReadCloser, error)) Seed {
	return Seed{name, func(ctx context.Context, series Series) iter.Seq2[*Reader, error] {
		return func(yield func(*Reader, error) bool) {
			var r *Reader
			stream, err := open(ctx)
			if err == nil {
				defer stream.Close()
				r, err = NewReader(ctx, stream)
			}
			if err != nil || r.Series == series {
				yield(r, err)
			}
		}
	}}
}
