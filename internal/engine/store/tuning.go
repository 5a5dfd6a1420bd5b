package store

import (
	"fmt"
	"runtime"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable/block"
)

const (
	// pebbleFormat is pinned: with the newest, an upgrade of Pebble would
	// upgrade users' files unasked.
	pebbleFormat = pebble.FormatTableFormatV6

	memTableBytes = 16 << 20
	tableBytes    = 32 << 20
	filterPolicy  = bloom.FilterPolicy(10)
	bulkChecksum  = block.ChecksumTypeCRC32c

	// manifestBytes is when Pebble starts its manifest afresh. Every flush adds to
	// it and a warm start replays it, and the default lets it reach 128 MiB.
	manifestBytes = 1 << 20
)

// filterName is that of a table's filter block.
var filterName = "fullfilter." + filterPolicy.Name()

func (g *Generation) pebbleOptions(compactions *scheduler) *pebble.Options {
	opts := &pebble.Options{
		FS:                          g.fs,
		FormatMajorVersion:          pebbleFormat,
		DisableWAL:                  true,
		Cache:                       g.blocks,
		MemTableSize:                memTableBytes,
		MaxManifestFileSize:         manifestBytes,
		MemTableStopWritesThreshold: 3,
		// A commit must never wait for a compaction, which a failed disk stops.
		L0StopWritesThreshold: 1 << 20,
		Logger:                pebbleLogger{g.fs},
		EventListener: &pebble.EventListener{
			// The default ends the process.
			DataCorruption: func(info pebble.DataCorruptionInfo) { g.fs.fail(damaged(info.Details)) },
			FlushEnd:       func(pebble.FlushInfo) { g.direct.tablesChanged() },
			TableDeleted:   func(pebble.TableDeleteInfo) { g.direct.tablesChanged() },
		},
	}
	// Without a write-ahead log, an ingest that is only queued can be lost.
	opts.Experimental.DisableIngestAsFlushable = func() bool { return true }
	opts.Experimental.CompactionScheduler = compactions
	// Each shard has a goroutine, and the default is one for each core in every view.
	opts.Experimental.FileCacheShards = max(runtime.GOMAXPROCS(0)/4, 1)
	opts.Levels[0].FilterPolicy = filterPolicy
	if g.store == nil || g.store.opts.Dir == "" { // it has no direct reader
		opts.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionFastest })
		return opts
	}
	// The direct reader takes uncompressed blocks of rows.
	opts.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	opts.Experimental.EnableColumnarBlocks = func() bool { return !g.direct.wantsRows() }
	return opts
}

// pebbleLogger keeps Pebble quiet, and keeps it from ending the process.
type pebbleLogger struct{ fs *guardFS }

func (pebbleLogger) Infof(string, ...any)  {}
func (pebbleLogger) Errorf(string, ...any) {}

func (l pebbleLogger) Fatalf(format string, args ...any) {
	l.fs.fail(damaged(fmt.Errorf(format, args...)))
}
