package redis

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// draft is what some commands have read of one table, and what they would change. It
// is given whole keys of that table, and keeps them without the prefix.
type draft struct {
	ctx   context.Context
	table *servedTable
	now   int64

	read, written map[string]row
	conditions    map[string]table.Condition
	// atomic forbids a patch that spans partitions.
	atomic bool
	// countsFromView has DEL set no conditions.
	countsFromView bool
}

func (d *draft) rest(key []byte) string { return string(key[len(d.table.prefix)+1:]) }

// get makes what it returns a condition of the write.
func (d *draft) get(key []byte) (row, error) { return d.look(d.rest(key), true) }

func (d *draft) look(key string, binding bool) (row, error) {
	if r, ok := d.written[key]; ok {
		return r, nil
	}
	r, ok := d.read[key]
	if !ok {
		found, exists, err := d.table.reader.Row(d.ctx, key)
		if err != nil {
			return row{}, err
		}
		if r = rowOf(&found, exists); d.read == nil {
			d.read, d.conditions = map[string]row{}, map[string]table.Condition{}
		}
		d.read[key] = r
	}
	if binding {
		d.conditions[key] = r.condition()
	}
	return r, nil
}

// put deletes the key if the row is absent or overdue.
func (d *draft) put(key []byte, r row) {
	if r.deadline != 0 && r.deadline <= d.now {
		r = row{}
	}
	d.written[d.rest(key)] = r
}

// patch fails if the rows differ in metadata, which a patch has once for all of them.
func (d *draft) patch() (patch table.Patch[[]byte], meta catalog.Metadata, err error) {
	patch.Set = make(map[string][]byte, len(d.written))
	var deadline int64
	for key, r := range d.written {
		if !r.exists {
			patch.Delete = append(patch.Delete, key)
			continue
		}
		headers := slices.DeleteFunc(slices.Clone(r.headers), func(h log.Header) bool { return h.Key == table.DeadlineHeader })
		if len(patch.Set) > 0 && (r.deadline != deadline || !slices.EqualFunc(headers, meta.Headers, sameHeader)) {
			return patch, meta, errNotAtomic("the rows would differ in their deadlines or headers, and one write has the same for all")
		}
		patch.Set[key], deadline, meta.Headers = r.value, r.deadline, headers
	}
	if slices.Sort(patch.Delete); deadline != 0 {
		meta.Deadline = time.UnixMilli(deadline)
	}
	return patch, meta, nil
}

func sameHeader(a, b log.Header) bool { return a.Key == b.Key && bytes.Equal(a.Value, b.Value) }

// bindToOnePartition gives an atomic draft a condition if it might span partitions, since the
// log then refuses one that does. Without one, it works on a log that takes no conditions.
func (d *draft) bindToOnePartition() error {
	if !d.atomic || len(d.written) < 2 || len(d.conditions) > 0 {
		return nil
	}
	status, err := d.table.reader.Status(d.ctx)
	if err != nil || len(status.Partitions) == 1 && status.Subset == nil {
		return err
	}
	var least *string
	for key := range d.written {
		if least == nil || key < *least {
			least = &key
		}
	}
	written := d.written[*least]
	delete(d.written, *least)
	_, err = d.look(*least, true)
	d.written[*least] = written
	return err
}
