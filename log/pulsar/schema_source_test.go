package pulsar

import (
	"encoding/binary"
	"testing"
)

func versionBytes(number uint64) []byte { return binary.BigEndian.AppendUint64(nil, number) }

func TestVersionIsRenamedOnlyWhenItsSchemaChanges(t *testing.T) {
	var names versionNames
	first := topicSchema{version: "v", kind: schemaString}
	second := topicSchema{version: "v", kind: schemaString, properties: map[string]string{"__charset": "UTF-16"}}
	for i, step := range []struct {
		fetched topicSchema
		want    string
	}{{topicSchema{}, "3"}, {first, "3"}, {first, "3"}, {second, "3.1"}, {topicSchema{}, "3.2"}, {topicSchema{}, "3.2"}, {first, "3.2"}} {
		names.note(3, step.fetched)
		if got := names.name(versionBytes(3)); got != step.want {
			t.Errorf("step %d: the name is %q, want %q", i, got, step.want)
		}
	}
	for version, want := range map[string]string{"": "", string(versionBytes(0)): "0", "\x01\x02": "0x0102"} {
		if got := names.name([]byte(version)); got != want {
			t.Errorf("the name of %q is %q, want %q", version, got, want)
		}
	}
}
