package framing

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"

	"github.com/tabled/tabled/log"
)

// CutKeyValue splits what Pulsar's inline KeyValue encoding wrote: each of two parts
// after its length in four bytes. A part whose length is -1 is nil.
func CutKeyValue(data []byte) (key, value []byte, ok bool) {
	var parts [2][]byte
	for i := range parts {
		if len(data) < 4 {
			return nil, nil, false
		}
		size := int(int32(binary.BigEndian.Uint32(data)))
		if data = data[4:]; size < -1 || size > len(data) {
			return nil, nil, false
		} else if size >= 0 {
			parts[i], data = data[:size], data[size:]
		}
	}
	return parts[0], parts[1], len(data) == 0
}

// UnpackJSON returns a KeyValue message of JSON as a record of its key and its value,
// and any other record as it is. It needs no schema. The message's own key comes before
// an inline one, since a tombstone has no other, and is a JSON object in base64.
func UnpackJSON(r log.Record) log.Record {
	if bytes.HasPrefix(r.Key, []byte("ey")) || bytes.HasPrefix(r.Key, []byte("ew")) {
		if key, err := base64.StdEncoding.AppendDecode(nil, r.Key); err == nil && json.Valid(key) {
			r.Key = key
		}
	}
	if len(r.Value) == 0 || r.Value[0] != 0 && r.Value[0] != 0xff {
		return r
	}
	key, value, ok := CutKeyValue(r.Value)
	if !ok || !IsText(key) || !IsText(value) || len(key) == 0 && !bytes.HasPrefix(value, []byte("{")) {
		return r
	}
	if r.Value, r.Schema = value, ""; r.Key == nil && len(key) > 0 {
		r.Key = key
	}
	return r
}
