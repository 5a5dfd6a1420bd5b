package main

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

// The events have the fields that Debezium's PostgreSQL connector sends for an insert. Each field
// is its name, then its type for JsonConverter and in Avro.
var (
	customerFields = [][3]string{
		{"id", `"int64"`, `"long"`}, {"name", `"string"`, `"string"`}, {"email", `"string"`, `"string"`},
		{"balance", `"bytes","name":"org.apache.kafka.connect.data.Decimal","version":1,"parameters":{"scale":"2","connect.decimal.precision":"10"}`,
			`{"type":"bytes","logicalType":"decimal","precision":10,"scale":2}`},
		{"joined", `"int32","name":"io.debezium.time.Date","version":1`, `{"type":"int","connect.name":"io.debezium.time.Date"}`},
		{"active", `"boolean"`, `"boolean"`},
	}
	sourceTexts = [][2]string{
		{"version", "3.7.1.Final"}, {"connector", "postgresql"}, {"name", "shop"}, {"snapshot", "false"}, {"db", "shop"},
		{"sequence", "[null,24000000]"}, {"schema", "public"}, {"table", "customers"},
	}
	sourceNumbers = []string{"ts_ms", "ts_us", "ts_ns", "txId", "lsn"}
	eventTimes    = []string{"ts_ms", "ts_us", "ts_ns"}

	jsonKeySchema, jsonEventSchema = debeziumSchemas(1, func(name, fields string) string {
		return `"struct","fields":[` + fields + `],"name":"shop.public.customers.` + name + `"`
	})
	avroKeySchema, avroEventSchema = debeziumSchemas(2, func(name, fields string) string {
		return `{"type":"record","name":"` + name + `","fields":[` + fields + `]}`
	})
)

// debeziumSchemas takes each field's type from one column of its description.
func debeziumSchemas(column int, record func(name, fields string) string) (key, event string) {
	fields := func(list ...[3]string) string {
		var texts []string
		for _, f := range list {
			texts = append(texts, fmt.Sprintf([]string{1: `{"type":%s,"optional":true,"field":%q}`, 2: `{"type":%s,"name":%q}`}[column], f[column], f[0]))
		}
		return strings.Join(texts, ",")
	}
	numbers := func(names []string) (list [][3]string) {
		for _, name := range names {
			list = append(list, [3]string{name, `"int64"`, `"long"`})
		}
		return list
	}
	var source [][3]string
	for _, text := range sourceTexts {
		source = append(source, [3]string{text[0], `"string"`, `"string"`})
	}
	row, origin := record("Value", fields(customerFields...)), record("Source", fields(append(source, numbers(sourceNumbers)...)...))
	return record("Key", fields(customerFields[0])), record("Envelope", fields(append([][3]string{
		{"before", row, `["null",` + row + `]`}, {"after", row, `["null","Value"]`}, {"source", origin, origin}, {"op", `"string"`, `"string"`},
	}, numbers(eventTimes)...)...))
}

type customer struct {
	id, cents, joined int64
	name, email       string
	active            bool
}

func newCustomer(random *rand.Rand, id int) customer {
	name := make([]byte, 14)
	for i := range name {
		name[i] = byte('a' + random.IntN(26))
	}
	return customer{int64(id), 1<<16 + random.Int64N(1<<22), 10_000 + random.Int64N(10_000), string(name), string(name) + "@example.com", random.IntN(2) == 0}
}

func (c customer) balance() []byte { return binary.BigEndian.AppendUint32(nil, uint32(c.cents))[1:] }

// row is what every contender must hold for the customer.
func (c customer) row() (key, value []byte) {
	return fmt.Append(nil, c.id), fmt.Appendf(nil, `{"id":%d,"name":%q,"email":%q,"balance":%d.%02d,"joined":%q,"active":%t}`,
		c.id, c.name, c.email, c.cents/100, c.cents%100, time.Unix(c.joined*86400, 0).UTC().Format(time.DateOnly), c.active)
}

const eventTime = 1_700_000_000_000

func (c customer) jsonEvent() (key, value []byte) {
	value = fmt.Appendf(make([]byte, 0, 3000), `{"schema":{"type":%s},"payload":{"before":null,"after":{"id":%d,"name":%q,"email":%q,"balance":%q,"joined":%d,"active":%t},"source":{`,
		jsonEventSchema, c.id, c.name, c.email, base64.StdEncoding.EncodeToString(c.balance()), c.joined, c.active)
	for _, text := range sourceTexts {
		value = fmt.Appendf(value, "%q:%q,", text[0], text[1])
	}
	for _, name := range sourceNumbers {
		value = fmt.Appendf(value, "%q:%d,", name, eventTime+c.id)
	}
	value = append(value[:len(value)-1], `},"op":"c"`...)
	for _, name := range eventTimes {
		value = fmt.Appendf(value, ",%q:%d", name, eventTime+c.id)
	}
	return fmt.Appendf(nil, `{"schema":{"type":%s},"payload":{"id":%d}}`, jsonKeySchema, c.id), append(value, "}}"...)
}

// avroEvent gives the key the schema ID 1, and the value 2.
func (c customer) avroEvent() (key, value []byte) {
	text := func(dst []byte, s string) []byte { return append(binary.AppendVarint(dst, int64(len(s))), s...) }
	value = binary.AppendVarint([]byte{0, 0, 0, 0, 2, 0, 2}, c.id) // no before, and an after
	value = append(binary.AppendVarint(text(text(text(value, c.name), c.email), string(c.balance())), c.joined), 0)
	if c.active {
		value[len(value)-1] = 1
	}
	for _, s := range sourceTexts {
		value = text(value, s[1])
	}
	for range sourceNumbers {
		value = binary.AppendVarint(value, eventTime+c.id)
	}
	value = text(value, "c")
	for range eventTimes {
		value = binary.AppendVarint(value, eventTime+c.id)
	}
	return binary.AppendVarint([]byte{0, 0, 0, 0, 1}, c.id), value
}
