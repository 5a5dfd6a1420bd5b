package embedded

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/tabled/tabled/internal/logio/disk"
	"github.com/tabled/tabled/log"
)

const partitionPrefix = "partition-"

// claim locks the directory, and returns its log's identity, new if need be.
func claim(ctx context.Context, cfg Config, mustBeNew bool) (identity, func() error, error) {
	fsys := disk.From(ctx)
	look := func() (identity, error) {
		id, err := readIdentity(fsys, cfg.Dir)
		switch {
		case err == nil && mustBeNew:
			return id, fmt.Errorf("%w: %s already holds a log; choose another name", log.ErrExists, cfg.Dir)
		case errors.Is(err, log.ErrNotFound) && (mustBeNew || !cfg.MustExist):
			return identity{}, nil
		}
		return id, err
	}
	if err := ctx.Err(); err != nil {
		return identity{}, nil, err
	}
	// Locking writes files, so a refusal has to come before it.
	if id, err := look(); err != nil {
		return identity{}, nil, err
	} else if id.ID == "" {
		if err := fsys.MkdirAll(cfg.Dir); err != nil {
			return identity{}, nil, fmt.Errorf("create the log: %w", err)
		}
	} else if err := refuseNewerPartitions(fsys, cfg.Dir, id.Partitions); err != nil {
		return identity{}, nil, err
	}
	release, err := fsys.Lock(cfg.Dir)
	if err != nil {
		return identity{}, nil, err
	}
	id, err := look()
	if err == nil && id.ID == "" {
		id = identity{ID: rand.Text(), Partitions: cfg.IfMissing.Partitions, TombstoneRetention: cfg.IfMissing.TombstoneRetention}
		if err = initLog(ctx, fsys, cfg.Dir, id); err != nil {
			err = fmt.Errorf("create the log: %w", err)
		}
	} else if err == nil {
		// Its creator may have stopped just short of this.
		err = fsys.SyncDir(cfg.Dir)
	}
	if err != nil {
		return identity{}, nil, errors.Join(err, release())
	}
	return id, release, nil
}

// refuseNewerPartitions looks at every manifest before recovery changes any. It
// leaves other faults to recovery, which holds the lock.
func refuseNewerPartitions(fsys disk.FS, dir string, partitions int) error {
	for n := range partitions {
		if _, err := readDocument[manifest](fsys, filepath.Join(partitionDir(dir, n), manifestFile)); errors.Is(err, log.ErrFormat) {
			return err
		}
	}
	return nil
}

// initLog writes a new log. The identity comes last, and makes it exist.
func initLog(ctx context.Context, fsys disk.FS, dir string, id identity) error {
	for n := range id.Partitions {
		if err := ctx.Err(); err != nil {
			return err
		}
		sub := partitionDir(dir, n)
		if err := fsys.MkdirAll(sub); err != nil {
			return err
		}
		file, err := fsys.Open(filepath.Join(sub, segmentName(0)), disk.Create)
		if err != nil {
			return err
		}
		if err := errors.Join(file.Close(), writeDocument(fsys, filepath.Join(sub, manifestFile), manifest{Purge: &purge{}})); err != nil {
			return err
		}
	}
	return writeDocument(fsys, filepath.Join(dir, identityFile), id)
}

func readIdentity(fsys disk.FS, dir string) (identity, error) {
	name := filepath.Join(dir, identityFile)
	id, err := readDocument[identity](fsys, name)
	if errors.Is(err, fs.ErrNotExist) {
		written, listErr := holdsRecords(fsys, dir)
		if listErr != nil {
			return id, fmt.Errorf("open the log: %w", listErr)
		}
		if !written {
			return id, fmt.Errorf("%w: there is no log in %s; create it, or check the name", log.ErrNotFound, dir)
		}
		// Another process may have made and filled the log just now.
		if id, err = readDocument[identity](fsys, name); errors.Is(err, fs.ErrNotExist) {
			return id, damaged(name, "the file is missing")
		}
	}
	if err == nil && (id.ID == "" || id.Partitions < 1 || id.Partitions > maxPartitions) {
		return id, damaged(name, "it describes no log")
	}
	return id, err
}

// holdsRecords tells a log that lost its identity from one never finished.
func holdsRecords(fsys disk.FS, dir string) (bool, error) {
	entries, err := fsys.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name, partitionPrefix) {
			continue
		}
		files, err := fsys.List(filepath.Join(dir, entry.Name))
		if err != nil {
			return false, err
		}
		for _, file := range files {
			if _, ok := segmentBase(file.Name); ok && file.Size > 0 {
				return true, nil
			}
		}
	}
	return false, err
}

func partitionDir(dir string, n int) string {
	return filepath.Join(dir, partitionPrefix+strconv.Itoa(n))
}
