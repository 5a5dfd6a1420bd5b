package pulsar

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/tabled/tabled/log"
)

func errChunked(what string) error {
	return fmt.Errorf("%w: %s is chunked, and Pulsar's compactor destroys such values; "+
		"turn chunking off in its producer, and copy the table to a new topic", log.ErrFormat, what)
}

// unreadable says why a flawed entry stops a read.
func (e *entry) unreadable() error {
	switch e.flaw {
	case chunked:
		return errChunked("message " + e.id.String())
	case encrypted:
		return fmt.Errorf("%w: message %v is encrypted end to end, which tabled cannot read and Pulsar cannot compact in batches; "+
			"use a topic whose producers do not encrypt", log.ErrFormat, e.id)
	}
	return fmt.Errorf("%w: message %v fails its checksum, or cannot be decompressed or parsed; check the bookies and its producer", log.ErrCorrupt, e.id)
}

// mend makes a raw entry's records right, or says why it cannot. The client
// drops or garbles an unbatched empty value, and hides what would tell it from
// others, so such an entry is fetched again as it is stored.
func (t *tail) mend(ctx context.Context, e *entry) error {
	if e.flaw == sound || e.flaw == doubtful && strings.HasPrefix(e.producer, "tabled-") { // which always batches
		return nil
	}
	if e.flaw != doubtful && e.flaw != unparsed {
		return e.unreadable()
	}
	const publishTime, key, compression, size, batched, eventTime, schemaVersion = 3, 6, 8, 9, 11, 12, 16
	meta, payload, err := t.stored.fetch(ctx, t.cursor, e.id)
	if err != nil {
		return err
	}
	empty := !meta.has(batched) && (len(payload) == 0 || meta.number(compression) != 0 && meta.number(size) == 0)
	switch {
	case e.flaw == unparsed && !empty:
		return e.unreadable()
	case e.flaw == doubtful && empty:
		e.records[0].Value = nil
	case e.flaw == unparsed && meta.text(key) != "":
		e.records = append(e.records, log.Record{
			Key:    []byte(meta.text(key)),
			Time:   time.UnixMilli(int64(cmp.Or(meta.number(eventTime), meta.number(publishTime)))),
			Offset: log.OffsetOf(e.id.ledger, e.id.entry, 0),
			Schema: t.log.versions.name(meta.value(schemaVersion).bytes),
		})
	}
	return nil
}
