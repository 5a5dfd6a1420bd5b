package jsonl

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/tabled/tabled/internal/engine/sniff"
	"github.com/tabled/tabled/log"
)

// kcatStart marks a line of kcat -J that is too broken to tell by its fields.
const kcatStart = `{"topic":`

// isKcat reports whether the line is an envelope of kcat -J. Its strings hold
// the record's bytes raw, whether or not they are UTF-8.
func (o object) isKcat() bool {
	return o.has("topic") && o.has("offset") && !o.hasBytes("value")
}

func (r *Reader) parseKcat() (record log.Record, err error) {
	topic, err := r.fields.bytes("topic")
	if err != nil {
		return record, err
	}
	if topic == nil {
		return record, errors.New("the topic is null, which kcat never writes; import the dump as kcat wrote it")
	}
	if r.topic == nil {
		r.topic = bytes.Clone(topic)
	} else if !bytes.Equal(topic, r.topic) {
		return record, fmt.Errorf("the dump mixes the topics %.80q and %.80q; dump each to a file of its own", r.topic, topic)
	}
	if record.Key, err = kcatBytes(r.fields, "key", "key_schema_id"); err != nil {
		return record, err
	}
	if record.Value, err = kcatBytes(r.fields, "payload", "value_schema_id"); err != nil {
		return record, err
	}
	if record.Time, err = kcatTime(r.fields); err != nil {
		return record, err
	}
	if r.partition, record.Offset, err = kcatPlace(r.fields); err != nil {
		return record, err
	}
	if record.Headers, err = kcatHeaders(r.fields); err == nil && record.Key == nil {
		r.keyless++
		if sniff.Operation(record.Value) == "t" {
			r.emptied = r.Line()
		}
	}
	return record, err
}

// kcatBytes returns the key or the payload. kcat writes null for one that it
// failed to decode, as it does for a tombstone.
func kcatBytes(fields object, name, schemaField string) ([]byte, error) {
	const cure = "dump the topic again with kcat -J and no -s"
	switch {
	case fields.has(name + "_error"):
		return nil, fmt.Errorf("%s_error says that kcat could not decode the %[1]s, so it is not in the dump; %s", name, cure)
	case !fields.hasBytes(name):
		return nil, fmt.Errorf("no %s, and a missing field is not taken for null; %s", name, cure)
	}
	data, err := fields.bytes(name)
	if errors.Is(err, errNotString) || fields.has(schemaField) {
		return nil, fmt.Errorf("the %s was decoded, and is no longer the record's bytes; %s", name, cure)
	}
	return data, err
}

func kcatPlace(fields object) (int, log.Offset, error) {
	partition, err := kcatNumber(fields, "partition", 31)
	if err != nil {
		return 0, log.Offset{}, err
	}
	offset, err := kcatNumber(fields, "offset", 63)
	return int(partition), log.OffsetAt(offset), err
}

func kcatNumber(fields object, name string, bits int) (int64, error) {
	raw, err := fields.get(name)
	if err != nil {
		return 0, err
	}
	n, err := strconv.ParseUint(string(raw), 10, bits)
	if err != nil {
		return 0, fmt.Errorf("the %s is missing or is not a whole number, and it decides which record of a key wins; import the dump as kcat wrote it", name)
	}
	return int64(n), nil
}

func kcatTime(fields object) (time.Time, error) {
	raw, err := fields.get("ts")
	if err != nil || raw == nil || isNull(raw) {
		return time.Time{}, err
	}
	millis, err := strconv.ParseInt(string(raw), 10, 64)
	switch {
	case err != nil:
		return time.Time{}, errors.New("ts is not a whole number of milliseconds")
	case millis < 0: // the record has no time
		return time.Time{}, nil
	}
	return time.UnixMilli(millis), nil
}

// kcatHeaders reads names and values in turn, from the array that kcat writes or
// the object that its help describes.
func kcatHeaders(fields object) ([]log.Header, error) {
	raw, err := fields.get("headers")
	if err != nil || raw == nil || isNull(raw) {
		return nil, err
	}
	errShape := errors.New(`the headers are not like ["name","value","name",null]`)
	if raw[0] != '[' && raw[0] != '{' {
		return nil, errShape
	}
	all := items(raw)
	if len(all)%2 != 0 {
		return nil, errShape
	}
	var headers []log.Header
	for ; len(all) > 0; all = all[2:] {
		name, nameErr := unquote(all[0])
		value, valueErr := unquoteOrNull(all[1])
		if nameErr != nil || valueErr != nil {
			return nil, errShape
		}
		headers = append(headers, log.Header{Key: string(name), Value: value})
	}
	return headers, nil
}
