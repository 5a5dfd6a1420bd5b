package registry

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tabled/tabled/internal/logio/framing"
)

var errBadIndexes = errors.New("the message indexes after the ID are damaged")

// messageOf returns which of the file's messages a frame holds, and its bytes. Each framing
// has its own way to say that.
func (p *protoFile) messageOf(f frame) (_ protoreflect.MessageDescriptor, body []byte, err error) {
	indexes, body := []int{0}, f.body
	switch f.kind {
	case framing.Glue: // counts all messages, in the order of their names
		index, size := protowire.ConsumeVarint(body)
		if size < 0 || index >= uint64(len(p.sorted)) {
			return nil, nil, errBadIndexes
		}
		return p.sorted[index], body[size:], nil
	case framing.ApicurioHeader:
		if m := p.named(string(f.message)); m != nil {
			return m, body, nil
		} else if m, rest := p.cutName(body); m != nil {
			return m, rest, nil
		} else if len(p.sorted) > 1 {
			return nil, nil, fmt.Errorf("the header of its type has %.200q, which names none of the schema's messages", f.message)
		}
	case framing.ConfluentHeader:
		if len(f.message) > 0 {
			indexes, _, err = confluent.DecodeIndex(f.message, maxDepth)
		}
	default:
		if m, rest := p.cutName(body); m != nil {
			return m, rest, nil
		}
		if indexes, body, err = confluent.DecodeIndex(body, maxDepth); err == nil && f.id.ids != "" {
			if m, rest := p.cutName(body); m != nil { // Apicurio 3 can write both
				return m, rest, nil
			}
		}
	}
	if err != nil {
		return nil, nil, errBadIndexes
	}
	m, err := p.message(indexes)
	return m, body, err
}

// cutName reads what Apicurio writes before a message: after its length, a message whose
// one field is the other's name.
func (p *protoFile) cutName(body []byte) (protoreflect.MessageDescriptor, []byte) {
	ref, size := protowire.ConsumeBytes(body)
	if size < 0 || len(ref) < 3 || ref[0] != byte(protowire.EncodeTag(1, protowire.BytesType)) {
		return nil, nil
	}
	name, nameSize := protowire.ConsumeString(ref[1:])
	if nameSize != len(ref)-1 {
		return nil, nil
	}
	return p.named(name), body[size:]
}

// named finds a message by its full name, or else by its own, or by that of its Java
// class. Of two with one name, the outer wins.
func (p *protoFile) named(name string) (found protoreflect.MessageDescriptor) {
	short := name[strings.LastIndexAny(name, ".$")+1:]
	for _, m := range p.sorted {
		if string(m.FullName()) == name {
			return m
		} else if string(m.Name()) == short && (found == nil || len(m.FullName()) < len(found.FullName())) {
			found = m
		}
	}
	return found
}

func sortedMessages(scope protoreflect.MessageDescriptors) (all []protoreflect.MessageDescriptor) {
	for i := range scope.Len() {
		all = append(append(all, scope.Get(i)), sortedMessages(scope.Get(i).Messages())...)
	}
	slices.SortFunc(all, func(a, b protoreflect.MessageDescriptor) int { return cmp.Compare(a.FullName(), b.FullName()) })
	return all
}

// indexesOf is the inverse of [protoFile.message].
func (p *protoFile) indexesOf(m protoreflect.MessageDescriptor) (indexes []int) {
	scope := p.file.Messages()
	if parent, ok := m.Parent().(protoreflect.MessageDescriptor); ok {
		indexes, scope = p.indexesOf(parent), parent.Messages()
	}
	index := 0
	for i := range m.Index() {
		if earlier := scope.Get(i); !earlier.IsMapEntry() || !p.implied[earlier.FullName()] {
			index++
		}
	}
	return append(indexes, index)
}
