package embedded

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/tabled/tabled/compactor"
	"github.com/tabled/tabled/internal/logio/batch"
	"github.com/tabled/tabled/internal/logio/disk"
	"github.com/tabled/tabled/log"
)

const (
	formatVersion = 1
	identityFile  = "log.json"
	manifestFile  = "manifest.json"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// identity is what is fixed when a log is created.
type identity struct {
	ID                 string        `json:"id"`
	Partitions         int           `json:"partitions"`
	TombstoneRetention time.Duration `json:"tombstone_retention_ns"`
}

// manifest is the state of a partition. Replacing its file commits a roll or a
// compaction. Copies share their slices, so these are never changed in place.
type manifest struct {
	Closed []segment `json:"closed,omitempty"`
	// Active takes the appends. In memory it ends with the last synced batch.
	// On disk it may lag: only what lies past it can have been torn.
	Active segment `json:"active"`
	// Last is the place of the last batch in Active.
	Last place `json:"last"`

	// These are the fields of compactor.Progress.
	Cleaned    int64 `json:"cleaned"`
	Superseded int64 `json:"superseded"`
	Purged     int64 `json:"purged"`

	// Purge is nil only in a stored manifest. It is never changed in place.
	Purge *purge `json:"purge,omitempty"`

	Epochs []epoch `json:"epochs,omitempty"`
}

// place is where a batch starts in its segment.
type place struct {
	Byte   int64 `json:"byte"`
	Offset int64 `json:"offset"`
}

func (m *manifest) size() int64 { return bytesBelow(m.Closed, m.Active.Base) + m.Active.Size }

// note takes in what a new batch says of time.
func (m *manifest) note(h *batch.Header) {
	if horizon, ok := h.DeleteHorizon(); ok {
		m.Purge = m.Purge.with(horizon)
	}
}

func (m *manifest) progress() compactor.Progress {
	return compactor.Progress{Cleaned: m.Cleaned, Superseded: m.Superseded, Purged: m.Purged}
}

// document is the envelope of the JSON files.
type document struct {
	Format int             `json:"format"`
	CRC    uint32          `json:"crc32c"`
	Body   json.RawMessage `json:"body"`
}

func writeDocument[T identity | manifest](fsys disk.FS, name string, value T) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	data, err := json.Marshal(document{formatVersion, crc32.Checksum(body, castagnoli), body})
	if err != nil {
		return err
	}
	return disk.ReplaceFile(fsys, name, append(data, '\n'))
}

func readDocument[T identity | manifest](fsys disk.FS, name string) (value T, err error) {
	data, err := disk.ReadFile(fsys, name)
	if err != nil {
		return value, err
	}
	var doc document
	err = json.Unmarshal(data, &doc)
	if doc.Format > formatVersion {
		return value, fmt.Errorf("%w: %s has format %d and this version reads up to %d; upgrade tabled", log.ErrFormat, name, doc.Format, formatVersion)
	}
	if err != nil || doc.Format < 1 || doc.CRC != crc32.Checksum(doc.Body, castagnoli) || json.Unmarshal(doc.Body, &value) != nil {
		return value, damaged(name, "its contents fail their checksum")
	}
	return value, nil
}

func damaged(name, cause string) error {
	return fmt.Errorf("%w: %s: %s; restore the log from a backup", log.ErrCorrupt, name, cause)
}
