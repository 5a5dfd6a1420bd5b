package sniff

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tabled/tabled/internal/engine/jsoncheck"
	"github.com/tabled/tabled/internal/logio/framing"
	"github.com/tabled/tabled/log"
)

// guess is the flags that would read one record.
type guess struct {
	format, registry, keyFormat, keyColumns string
	rawKeys, unwrapped                      bool
	// byKey means that only the key suggests the format, as a heartbeat's does too.
	byKey bool
}

func (g guess) flags() (flags []string) {
	for _, f := range [][2]string{{"--format", g.format}, {"--registry", g.registry}, {"--key-format", g.keyFormat}, {"--key-columns", g.keyColumns}} {
		if f[1] != "" {
			flags = append(flags, f[:]...)
		}
	}
	if g.rawKeys {
		flags = append(flags, "--raw-keys")
	}
	if g.unwrapped {
		flags = append(flags, "--unwrapped")
	}
	return flags
}

// Poll finds the flags that read most of some records. The zero Poll is empty.
type Poll struct {
	// Records counts those that were added, but for tombstones.
	Records int
	votes   map[guess]int
}

// Add counts a record.
func (p *Poll) Add(r log.Record) {
	if r.Value == nil {
		return
	}
	if p.Records++; p.votes == nil {
		p.votes = map[guess]int{}
	}
	p.votes[guessOf(r)]++
}

// Flags returns none for a plain table. A registry's address is a word in capitals.
func (p *Poll) Flags() []string {
	var all []guess
	hasEvents := false
	for g := range p.votes {
		all, hasEvents = append(all, g), hasEvents || g.format == Debezium && !g.byKey
	}
	// The other records of a change stream are in its encoding, and may outnumber its events.
	all = slices.DeleteFunc(all, func(g guess) bool { return hasEvents && (g.byKey || g.format == Registry) })
	if len(all) == 0 {
		return nil
	}
	return slices.MaxFunc(all, func(a, b guess) int {
		return cmp.Or(cmp.Compare(p.votes[a], p.votes[b]), slices.Compare(a.flags(), b.flags()))
	}).flags()
}

// avroConnector matches the name of a connector after its length.
var avroConnector = regexp.MustCompile(`(\x0amysql|\x14postgresql|\x0emariadb|\x0emongodb|\x12sqlserver|\x0coracle|\x06db2|\x0cvitess|\x14yugabytedb|\x0espanner|\x10informix)`)

// avroOp matches an op after its length.
var avroOp = regexp.MustCompile(`\x02[cudr]`)

func guessOf(r log.Record) (g guess) {
	r = framing.UnpackJSON(r)
	keyKind, valueKind := framing.Kinds(&r)
	if kind := cmp.Or(valueKind, keyKind); kind.Readable() {
		g.format, g.registry = Registry, kind.Registry()
	} else if r.Schema != "" && !framing.IsText(r.Value) {
		g.format = Registry
	}
	if keyKind == framing.None {
		g.keyFormat = framing.KeyFormat(r.Key)
		g.rawKeys = g.keyFormat == "" && g.format != "" && framing.Key.Identify(r.Key, nil) != framing.None
	}
	key, value := payloadOf(r.Key), payloadOf(r.Value)
	switch {
	case Operation(r.Value) != "":
		if g.format = Debezium; r.Key == nil && Operation(r.Value) != "m" {
			g.keyColumns = "COLUMN"
			if value.Get("after.id").Exists() || value.Get("before.id").Exists() {
				g.keyColumns = "id"
			}
		}
	case g.format == Registry && (avroConnector.Match(r.Value) && avroOp.Match(r.Value) || Format(r.Key, r.Value, r.Headers) == Debezium):
		g.format = Debezium
	case value.IsObject() && (key.IsObject() || bytes.HasPrefix(r.Key, []byte("Struct{")) || value.Get("__deleted").Exists()):
		g.format, g.byKey, g.unwrapped = Debezium, true, !holdsKey(value, key)
	case value.IsObject() && key.Type == gjson.String:
		g.format, g.byKey, g.unwrapped = Debezium, true, true
	}
	return g
}

// payloadOf parses JSON, and takes off any schema of Kafka Connect's.
func payloadOf(data []byte) gjson.Result {
	if !jsoncheck.Valid(data) {
		return gjson.Result{}
	}
	whole := gjson.ParseBytes(data)
	if payload := whole.Get("payload"); payload.Exists() && whole.Get("schema.type").Exists() {
		return payload
	}
	return whole
}

func holdsKey(value, key gjson.Result) bool {
	columns := value.Map()
	for name, part := range key.Map() {
		if !strings.HasPrefix(name, "__dbz__") && columns[name].Raw != part.Raw && (name != "id" || !columns["_id"].Exists()) {
			return false
		}
	}
	return true
}
