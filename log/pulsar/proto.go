package pulsar

import "google.golang.org/protobuf/encoding/protowire"

// The client keeps its generated messages internal, and the control connection
// needs only a few fields, so it reads and writes them by number.

// protoWriter is an encoded message.
type protoWriter []byte

func (w protoWriter) number(field int, n uint64) protoWriter {
	return protowire.AppendVarint(protowire.AppendTag(w, protowire.Number(field), protowire.VarintType), n)
}

func (w protoWriter) text(field int, s string) protoWriter {
	return protowire.AppendString(protowire.AppendTag(w, protowire.Number(field), protowire.BytesType), s)
}

// protoMessage holds the values of each field. An absent field reads as zero.
type protoMessage map[int][]protoValue

type protoValue struct {
	number uint64
	bytes  []byte
}

func parseProto(data []byte) (m protoMessage, ok bool) {
	m = protoMessage{}
	for len(data) > 0 {
		field, kind, n := protowire.ConsumeTag(data)
		if n < 0 {
			return nil, false
		}
		data = data[n:]
		var value protoValue
		switch kind {
		case protowire.VarintType:
			value.number, n = protowire.ConsumeVarint(data)
		case protowire.BytesType:
			value.bytes, n = protowire.ConsumeBytes(data)
		default:
			n = protowire.ConsumeFieldValue(field, kind, data)
		}
		if n < 0 {
			return nil, false
		}
		data = data[n:]
		m[int(field)] = append(m[int(field)], value)
	}
	return m, true
}

func (m protoMessage) has(field int) bool { return len(m[field]) > 0 }

func (m protoMessage) value(field int) protoValue {
	if values := m[field]; len(values) > 0 {
		return values[len(values)-1]
	}
	return protoValue{}
}

func (m protoMessage) number(field int) uint64 { return m.value(field).number }
func (m protoMessage) text(field int) string   { return string(m.value(field).bytes) }

func (m protoMessage) message(field int) protoMessage {
	inner, _ := parseProto(m.value(field).bytes)
	return inner
}
