package kafka

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka/internal/wire"
)

const (
	checkpointVersion = 2

	noEpoch    = -1
	anyReplica = -1
)

// retention is the topic's delete.retention.ms.
type retention struct {
	period time.Duration
	// assumedBy, unless zero, is the nonce of the Log that guessed the period. A
	// guess carries that Log's reads through outages, but no process's restart.
	assumedBy int64
}

// lease is a reader's proof that it has missed no tombstone. No tombstone that
// the reader needs had met the cleaner at since, so each lasts for the
// retention from then. The zero lease proves nothing.
type lease struct {
	since time.Time
	// replica is the broker that this is true of, or anyReplica. Replicas clean
	// independently, so a record that one still has says nothing of another.
	replica   int32
	retention retention
}

// covers reports whether the lease held at a time, given the present
// retention. Half of it is kept back for clock error and long cleaning rounds.
func (l lease) covers(at time.Time, present retention) bool {
	if l.since.IsZero() {
		return false
	}
	// The monotonic clock stops while a machine sleeps, and the wall clock can
	// be set back, so both must agree.
	age := max(at.Sub(l.since).Abs(), at.Round(0).Sub(l.since).Abs())
	return age < min(l.retention.period, present.period)/2
}

// checkpoint is what a reader keeps beside its offset in one partition.
type checkpoint struct {
	log     uint32 // a checksum of the log's identity
	epoch   int32  // the leader epoch of the last batch, or noEpoch
	epochTo int64  // that epoch was seen to last up to this offset
	exactAt int64  // the fold is exact from this offset on
	start   int64  // the partition's start as last seen
	lease   lease
	last    lastRecord
}

func blankCheckpoint(logID string) checkpoint {
	return checkpoint{log: crc32.ChecksumIEEE([]byte(logID)), epoch: noEpoch, lease: lease{replica: anyReplica}}
}

// String returns the stored form: a version byte and eleven varints. Those that
// partitions have in common come first, where a position's token shares them.
// Version 1 has the first eight.
func (c checkpoint) String() string { return string(c.last.append(c.appendHead(nil))) }

// appendHead appends the stored form up to the last record, which alone changes with
// every batch.
func (c checkpoint) appendHead(data []byte) []byte {
	var since, period, assumedBy int64
	if l := c.lease; !l.since.IsZero() {
		since, period, assumedBy = l.since.UnixMilli(), l.retention.period.Milliseconds(), l.retention.assumedBy
	}
	data = append(slices.Grow(data, 64), checkpointVersion)
	for _, n := range [...]int64{int64(c.log), period, assumedBy, int64(c.lease.replica), int64(c.epoch), c.exactAt, since, c.epochTo, c.start} {
		data = binary.AppendVarint(data, n)
	}
	return data
}

// parseCheckpoint reads a checkpoint of the log logID, for the Log with the
// given nonce. An empty one is valid, and has no lease.
func parseCheckpoint(text, logID string, nonce int64) (checkpoint, error) {
	c := blankCheckpoint(logID)
	if text == "" {
		return c, nil
	}
	if text[0] > checkpointVersion {
		return c, fmt.Errorf("%w: the position's checkpoint has format %d and this version reads up to %d; upgrade tabled",
			log.ErrFormat, text[0], checkpointVersion)
	}
	var fields [11]int64
	count := len(fields)
	if text[0] == 1 {
		count = 8
	}
	data, valid := []byte(text[1:]), text[0] > 0
	for i := 0; valid && i < count; i++ {
		var width int
		fields[i], width = binary.Varint(data)
		data, valid = data[max(width, 0):], width > 0
	}
	if !valid || len(data) > 0 || fields[0] != int64(c.log) {
		return c, fmt.Errorf("%w: its checkpoint is not from this topic; read from the start", log.ErrStale)
	}
	c.lease.replica, c.epoch, c.exactAt, c.epochTo = int32(fields[3]), int32(fields[4]), fields[5], fields[7]
	c.start, c.last = fields[8], lastRecord{fields[9], uint32(fields[10])}
	if period, assumedBy, since := fields[1], fields[2], fields[6]; since != 0 && (assumedBy == 0 || assumedBy == nonce) {
		c.lease.since, c.lease.retention = time.UnixMilli(since), retention{wire.Milliseconds(period), assumedBy}
	}
	return c, nil
}

// outdates reports whether c's head is worth storing in place of old's. A lease
// that is only a little newer is not.
func (c checkpoint) outdates(old checkpoint) bool {
	gain := c.lease.since.Sub(old.lease.since)
	old.lease.since, old.last = c.lease.since, c.last
	return c != old || gain < 0 || gain > c.lease.retention.period/64
}
