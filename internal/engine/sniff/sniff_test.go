package sniff

import (
	"testing"

	"github.com/tabled/tabled/log"
)

func TestFormat(t *testing.T) {
	const event = `{"before":null,"after":{"id":1},"source":{"connector":"mysql"},"op":"c"}`
	for _, c := range []struct{ name, key, value, header, want string }{
		{"event", `{"id":1}`, event, "", Debezium},
		{"event with its schema", "", `{"schema":{},"payload":` + event + `}`, "", Debezium},
		{"unwrapped", `{"id":1}`, `{"id":1}`, "__debezium.context.taskId", Debezium},
		{"Debezium's Avro", "", "\x00\x00\x00\x00\x01T", "__debezium.context.taskId", Debezium},
		{"prefix", "k", "\x00\x00\x00\x00\x01T", "", Registry},
		{"prefix with a large ID", "k", "\x00\x00\x01\x86\xa1T", "", Registry},
		{"header", "k", "T", "__value_schema_id", Registry},
		{"tombstone", "\x00\x00\x00\x00\x01T", "", "", Registry},

		{"nothing", "", "", "", ""},
		{"JSON", `{"id":1}`, `{"op":"c","source":"web","connector":"usb"}`, "trace", ""},
		{"another op", "k", `{"op":"cu","source":{"connector":"x"}}`, "", ""},
		{"an event in a wrapper", "k", `{"payload":` + event + `}`, "", ""},
		{"half an event", "k", event[:len(event)-1], "", ""},
		{"milliseconds", "k", "\x00\x00\x01\x9b\x10\x20\x30\x40", "", ""},
		{"32-bit number", "k", "\x00\x00\x00\x2a", "", ""},
		{"length and bytes", "k", "\x00\x00\x00\x05hello", "", ""},
		{"zeros", "k", "\x00\x00\x00\x00\x00\x00", "", ""},
		{"binary key", "\x00\x00\x00\x00\x01T", "text", "", ""},
	} {
		var value []byte
		if c.value != "" {
			value = []byte(c.value)
		}
		if got := Format([]byte(c.key), value, []log.Header{{Key: c.header, Value: []byte{1}}}); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
