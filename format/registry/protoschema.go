package registry

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/linker"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/tabled/tabled/table"
)

// protoFile is a compiled .proto file.
type protoFile struct {
	file       protoreflect.FileDescriptor
	extensions linker.Resolver
	// implied are the entry types of fields written as map<K, V>. The text does
	// not declare them, so message indexes do not count them.
	implied map[protoreflect.FullName]bool
	// sorted is all its messages by name, and keys the shape of each as a key.
	sorted []protoreflect.MessageDescriptor
	keys   map[protoreflect.FullName]*table.KeyShape
}

// rootName is no import's name.
const rootName = "(schema)"

func compileProto(ctx context.Context, parts []part) (*protoFile, error) {
	p := &protoFile{implied: map[protoreflect.FullName]bool{}}
	texts := map[string]string{}
	for _, imported := range parts[:len(parts)-1] {
		if !isStandard(imported.Name) {
			texts[imported.Name] = imported.Text
		}
	}
	texts[rootName] = parts[len(parts)-1].Text
	// Imports come from the registry or are built in. None is read from a file.
	resolve := protocompile.ResolverFunc(func(name string) (protocompile.SearchResult, error) {
		text, ok := texts[name]
		if !ok {
			if text, ok = builtinProto(name); !ok {
				return protocompile.SearchResult{}, fmt.Errorf("it imports %q, and has no reference of that name", name)
			}
		}
		file, err := p.parse(name, text)
		return protocompile.SearchResult{Proto: file}, err
	})
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(resolve), MaxParallelism: 1}
	files, err := compiler.Compile(ctx, rootName)
	if err != nil {
		return nil, err
	}
	p.file, p.extensions = files[0], linker.ResolverFromFile(files[0])
	p.sorted, p.keys = sortedMessages(p.file.Messages()), map[protoreflect.FullName]*table.KeyShape{}
	for _, m := range p.sorted {
		p.keys[m.FullName()] = protoKeyShape(m)
	}
	return p, nil
}

// parse takes .proto text, or a descriptor in base64 as some clients register it.
func (p *protoFile) parse(name, text string) (*descriptorpb.FileDescriptorProto, error) {
	if raw, err := base64.StdEncoding.DecodeString(text); err == nil {
		file := new(descriptorpb.FileDescriptorProto)
		err := proto.Unmarshal(raw, file)
		file.Name = &name
		nameFields(file.GetMessageType())
		return file, err
	}
	problems := reporter.NewHandler(nil)
	tree, err := parser.Parse(name, strings.NewReader(text), problems)
	if err != nil {
		return nil, err
	}
	// Validation would refuse the map entries that registries print.
	result, err := parser.ResultFromAST(tree, false, problems)
	if err != nil {
		return nil, err
	}
	file := result.FileDescriptorProto()
	if name == rootName {
		p.noteImplied(protoreflect.FullName(file.GetPackage()), file.GetMessageType())
	}
	trimOptions(file.ProtoReflect())
	return file, nil
}

// nameFields sets the JSON names that generated code leaves out of descriptors,
// since the compiler would take the missing ones for a clash.
func nameFields(messages []*descriptorpb.DescriptorProto) {
	for _, m := range messages {
		for _, field := range m.GetField() {
			field.JsonName = field.Name
		}
		nameFields(m.GetNestedType())
	}
}

func (p *protoFile) noteImplied(scope protoreflect.FullName, messages []*descriptorpb.DescriptorProto) {
	for _, m := range messages {
		name := scope.Append(protoreflect.Name(m.GetName()))
		p.implied[name] = m.GetOptions().GetMapEntry()
		p.noteImplied(name, m.GetNestedType())
	}
}

// trimOptions leaves only the options that bear on decoding, so the others need
// no definition. It sets map_entry itself, which a compiler takes from no text.
func trimOptions(m protoreflect.Message) {
	if holder, ok := m.Interface().(interface {
		GetUninterpretedOption() []*descriptorpb.UninterpretedOption
	}); ok {
		options := slices.Clone(holder.GetUninterpretedOption())
		list := m.Mutable(m.Descriptor().Fields().ByName("uninterpreted_option")).List()
		list.Truncate(0)
		for _, option := range options {
			switch name := option.GetName()[0]; {
			case slices.ContainsFunc(option.GetName(), (*descriptorpb.UninterpretedOption_NamePart).GetIsExtension):
			case name.GetNamePart() == "map_entry":
				if message, ok := holder.(*descriptorpb.MessageOptions); ok {
					message.MapEntry = new(option.GetIdentifierValue() == "true")
				}
			case slices.Contains([]string{"default", "features", "allow_alias", "message_set_wire_format"}, name.GetNamePart()):
				list.Append(protoreflect.ValueOfMessage(option.ProtoReflect()))
			}
		}
		return
	}
	m.Range(func(field protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		switch {
		case field.Message() == nil:
		case field.IsList():
			for i := range v.List().Len() {
				trimOptions(v.List().Get(i).Message())
			}
		default:
			trimOptions(v.Message())
		}
		return true
	})
}

// message follows indexes from the file down through nested messages.
func (p *protoFile) message(indexes []int) (protoreflect.MessageDescriptor, error) {
	var found protoreflect.MessageDescriptor
	scope := p.file.Messages()
	for _, index := range indexes {
		found = nil
		for i := 0; i < scope.Len() && index >= 0; i++ {
			if m := scope.Get(i); !m.IsMapEntry() || !p.implied[m.FullName()] {
				if index--; index == -1 {
					found = m
				}
			}
		}
		if found == nil {
			return nil, fmt.Errorf("there is no message at the indexes %v", indexes)
		}
		scope = found.Messages()
	}
	return found, nil
}
