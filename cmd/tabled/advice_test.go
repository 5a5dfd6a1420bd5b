package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/tabled/tabled/internal/testkit/effort"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
)

// none is a key or a value that a record lacks.
const none = "(none)"

// produce appends pairs of a key and a value to the table t, all in one millisecond.
func (s *session) produce(pairs ...string) {
	s.t.Helper()
	bytesOf := func(text string) []byte {
		if text == none {
			return nil
		}
		return []byte(text)
	}
	var records []log.Record
	for now := time.Now(); len(pairs) > 0; pairs = pairs[2:] {
		records = append(records, log.Record{Key: bytesOf(pairs[0]), Value: bytesOf(pairs[1]), Time: now})
	}
	lg, err := embedded.Open(s.t.Context(), embedded.Config{Dir: filepath.Join(s.dir, "tabled-data", "logs", "t")})
	if err == nil {
		_, err = lg.Append(s.t.Context(), 0, records, nil)
		err = errors.Join(err, lg.Close())
	}
	if err != nil {
		s.t.Fatal(err)
	}
}

const (
	keySchema = `{"type":"record","name":"Key","fields":[{"name":"id","type":"int"}]}`
	rowSchema = `{"type":"record","name":"Row","fields":[{"name":"name","type":"string"}]}`
	// These are 42, Ann and her event, under the schemas that serveSchemas has.
	avroKey   = "\x00\x00\x00\x00\x01T"
	avroRow   = "\x00\x00\x00\x00\x02\x06Ann"
	avroEvent = "\x00\x00\x00\x00\x03\x06Ann\x0amysql\x02c"
)

func (s *session) serveSchemas() *srfake.Registry {
	server := srfake.New()
	s.t.Cleanup(server.Close)
	s.registry = server.URL()
	for i, subject := range [][2]string{{"t-key", keySchema}, {"t-value", rowSchema}, {"events", `{"type":"record","name":"Envelope","fields":[{"name":"after","type":` + rowSchema +
		`},{"name":"source","type":{"type":"record","name":"Source","fields":[{"name":"connector","type":"string"}]}},{"name":"op","type":"string"}]}`}} {
		server.SeedSchema(subject[0], 1, i+1, sr.Schema{Schema: subject[1]})
	}
	return server
}

func changeEvent(op, before, after string) string {
	return fmt.Sprintf(`{"before":%s,"after":%s,"source":{"connector":"postgresql"},"op":%q}`, before, after, op)
}

func int64Key(n uint64) string { return string(binary.BigEndian.AppendUint64(nil, n)) }

// Each command is run, then run again with the flags that it has advised, and must give Ann's row.
func TestAdviceGivesTheRows(t *testing.T) {
	effort.Slow(t)
	t.Parallel()
	const (
		name        = `{"name":"Ann"}`
		withSchemas = " --format registry --registry REG"
		// given matches all the flags that follow the word.
		given   = `give (--[\w-]+(?: [^\s,;]+)?(?: --[\w-]+(?: [^\s,;-][^\s,;]*)?)*)`
		printed = `Read it with:\n  tabled scan t (.*)`
	)
	created := changeEvent("c", "null", ann)
	nullKey := []string{`{"a":1,"b":2}`, changeEvent("c", "null", ann), `{"a":1,"b":null}`, none}
	for title, c := range map[string]struct {
		records      []string
		line, advice string
		// then is the command that takes the advice, if it is another.
		then string
	}{
		"a miss among JSON keys":               {[]string{`{"id":42}`, created}, "get t 42", `JSON objects.*?` + given, ""},
		"a miss, and rows that lack their key": {[]string{`{"id":42}`, name}, "get t 42", given, ""},
		"a miss among quoted keys":             {[]string{`"a"`, name}, "get t a", given, ""},
		"a miss among structs":                 {[]string{"Struct{id=42}", ann}, "get t 42", given, ""},
		"a miss among KeyValue keys":           {[]string{"eyJpZCI6NDJ9", created}, "get t 42", `in base64.*?` + given, ""},
		"a miss among Avro rows":               {[]string{avroKey, avroRow}, "get t 42", `its keys.*?` + given, ""},
		"a miss among Avro events":             {[]string{avroKey, avroEvent}, "get t 42", `its keys.*?` + given, ""},
		"a miss among integers with events":    {[]string{int64Key(42), created}, "get t 42", `its keys.*?` + given, ""},
		"a miss among floats":                  {[]string{"\x3f\xc0\x00\x00", name}, "get t 1.5", given, ""},
		"a miss among doubles that start at 0": {[]string{int64Key(0), "0", int64Key(math.Float64bits(2)), name, int64Key(math.Float64bits(3)), "3"}, "get t 2", given, ""},
		"a miss among other bytes":             {[]string{"\xff\x00\x01", name}, "get t 42", `as in (\S+) in base64; give one so, with (--key-base64)`, "get t"},
		"a miss among UUIDs in upper case":     {[]string{"123E4567-E89B-12D3-A456-426614174000", name}, "get t 123e4567-e89b-12d3-a456-426614174000", `upper case, as in "(.*)"`, "get t"},
		"a miss with too few parts":            {[]string{`{"a":1,"b":2}`, created}, "get t 1 --format debezium", `scan with (--prefix) "(.*?)"`, "scan t --format debezium"},

		"the warning of events":     {[]string{`{"id":42}`, created}, "get t 42", `seems to hold.*?` + given, ""},
		"the warning of a registry": {[]string{avroKey, avroRow}, "get t 42", `seems to hold.*?` + given, ""},
		"the warning, turned off":   {[]string{"42", created}, "get t 42", `or (--format none)`, ""},
		"text under a key format":   {[]string{"abc", name}, "scan t --key-format int32", given, ""},
		"bytes under a key format":  {[]string{"\xff\x00\x01", name}, "scan t --key-format int32", given, ""},

		"a value with no schema":           {[]string{"42", "Ann"}, "get t 42" + withSchemas, `with (--format none)`, ""},
		"a value that is no JSON":          {[]string{"42", "Ann"}, "get t 42 --format debezium --unwrapped", given, ""},
		"an unknown op":                    {[]string{"42", changeEvent("x", "null", ann)}, "get t 42 --format debezium", given, ""},
		"a framing that is not read":       {[]string{"42", "Obj\x01Ann"}, "get t 42" + withSchemas, given, ""},
		"an Avro key and no registry":      {[]string{avroKey, avroEvent}, "get t 42 --format debezium", given, ""},
		"an Avro value and no registry":    {[]string{"42", avroEvent}, "get t 42 --format debezium", given, ""},
		"an integer that looks framed":     {[]string{int64Key(1 << 33), created}, "get t 8589934592 --format debezium", `only start so, ` + given, ""},
		"bytes that look framed":           {[]string{"\x00\x01\x02\x03\x04\x05", created}, "scan t --format debezium", `only start so, ` + given, ""},
		"bytes that look like an Avro key": {[]string{avroKey + "more", avroRow}, "scan t" + withSchemas, `only start so, ` + given, ""},
		"no registry":                      {[]string{avroKey, avroRow}, "get t 42 --format registry", `needs (--registry URL)`, ""},
		"no format":                        {[]string{avroKey, avroRow}, "get t 42 --registry REG", `or (--format registry)`, ""},
		"an option of another format":      {[]string{avroKey, avroRow}, "get t 42 --unwrapped" + withSchemas, `are for (--format debezium)`, ""},
		"an unknown format":                {[]string{"42", created}, "get t 42 --format cdc", `give (debezium)`, "get t 42 --format"},
		"an unknown key format":            {[]string{int64Key(42), name}, "get t 42 --key-format long", `, (int64),`, "get t 42 --key-format"},
		"no keys":                          {[]string{none, ann}, "get t 42", `as (--format debezium --key-columns) does`, "get t 42 FLAGS id"},

		"doctor, with no format":     {[]string{`{"id":42}`, created}, "doctor t", `run doctor with (.*)`, "get t 42"},
		"doctor, with no registry":   {[]string{avroKey, avroRow}, "doctor t", `run doctor with (.*)`, "get t 42"},
		"doctor, with null keys":     {nullKey, "doctor t --format debezium", `with (--null-keys)`, "scan t --format debezium"},
		"doctor, with no key":        {[]string{none, created}, "doctor t --format debezium", `with (--key-columns),`, "get t 42 --format debezium FLAGS id"},
		"doctor's command of no key": {[]string{none, created}, "doctor t", printed, "get t 42"},
		"doctor, with two orders":    {[]string{`{"a":1,"b":2}`, created, `{"b":2,"a":1}`, created}, "doctor t --format debezium", `give (--key-columns \w,\w)`, "scan t --format debezium"},

		"a write among integers and schemas": {[]string{int64Key(7), avroRow}, "put t 42 " + name, given, ""},
		"a write with no subject":            {nil, "put t 42 " + name + " --subject new" + withSchemas, `or (--register-schema) FILE`, "put t 42 " + name + " --subject new FLAGS row.avsc" + withSchemas},
		"a write with another subject":       {nil, "put t 42 " + name + " --subject new" + withSchemas, `with (--subject) NAME`, "put t 42 " + name + " FLAGS t-value" + withSchemas},
		"a write with no key subject":        {nil, "put t 42 " + name + " --key-subject new" + withSchemas, `or (--register-key-schema) FILE`, "put t 42 " + name + " --key-subject new FLAGS key.avsc" + withSchemas},
		"a write with another key subject":   {nil, "put t 42 " + name + " --key-subject new" + withSchemas, `with (--key-subject) NAME`, "put t 42 " + name + " FLAGS t-key" + withSchemas},
		"a schema and no format":             {nil, "put t 42 " + name + " --register-schema row.avsc", given, ""},
	} {
		t.Run(title, func(t *testing.T) {
			s := newSession(t)
			s.serveSchemas()
			s.write("key.avsc", keySchema)
			s.write("row.avsc", rowSchema)
			if c.records != nil {
				s.produce(c.records...)
			}
			said := s.expect(c.line)
			advice := regexp.MustCompile(c.advice).FindStringSubmatch(said)
			if advice == nil {
				t.Fatalf("tabled %s does not advise %s: %s", c.line, c.advice, said)
			}
			line := c.then
			if line == "" {
				line = c.line
			}
			if !strings.Contains(line, "FLAGS") {
				line += " FLAGS"
			}
			line = strings.Replace(line, "FLAGS", strings.Replace(strings.Join(advice[1:], " "), "URL", "REG", 1), 1)
			if strings.HasPrefix(line, "put") {
				s.expect(line, "exit 0")
				line = "get t 42" + withSchemas + regexp.MustCompile(` --key-format \w+`).FindString(line)
			}
			s.expect(line, "exit 0", "Ann", "!seems to hold")
		})
	}
}

func TestAdviceThatNamesNoFlag(t *testing.T) {
	t.Parallel()
	t.Run("ask doctor", func(t *testing.T) {
		s := newSession(t)
		s.serveSchemas()
		s.produce(avroKey, avroRow)
		s.expect("scan t --key-format int32", "exit 2", "`tabled doctor` finds the flags")
		s.followDoctor("t", `"key":"42"`, "Ann")
	})
	t.Run("drop the format", func(t *testing.T) {
		s := newSession(t)
		s.serveSchemas()
		s.produce("7", `{"name":"Bo"}`)
		s.expect(`put t 42 {"name":"Ann"} --format registry --registry REG`, "exit 2", "write plain text, with no format")
		s.expect(`put t 42 {"name":"Ann"}`, "exit 0")
		s.expect("get t 42", "Ann")
	})
	t.Run("ask for the whole text", func(t *testing.T) {
		s := newSession(t)
		s.produce(`{"id":42}`, "Ann")
		s.expect("get t 42", "exit 1", "ask for the whole text", "!--format")
		s.expect(`get t {"id":42}`, "exit 0", "Ann")
	})
	t.Run("give Apicurio's paths", func(t *testing.T) {
		s := newSession(t)
		mux := http.NewServeMux()
		mux.Handle("/apis/ccompat/v7/", http.StripPrefix("/apis/ccompat/v7", s.serveSchemas().Handler()))
		mux.HandleFunc("/apis/registry/v2/ids/globalIds/2", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, rowSchema) })
		server := httptest.NewServer(mux)
		defer server.Close()
		s.registry = server.URL
		const format = " --format registry --registry REG"
		s.produce("42", "\x00"+int64Key(2)+"\x06Ann")
		s.expect("get t 42 --stall-timeout 1ms"+format, "exit 2", "URL with /apis/registry/v2")
		s.expect("get t 42"+format+"/apis/registry/v2", "exit 0", "Ann")
		const put = `put u 7 {"name":"Bo"} --subject t-value` + format
		s.expect(put+"/apis/registry/v2", "exit 2", "/apis/ccompat/v6 or v7")
		s.expect(put+"/apis/ccompat/v7", "exit 0")
		s.expect("get u 7"+format+"/apis/ccompat/v7", "exit 0", "Bo")
	})
}

func TestAdviceOnTheRegistrysUser(t *testing.T) {
	s := newSession(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "app" || password != "pw" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = fmt.Fprintf(w, `{"schema":%q}`, rowSchema)
	}))
	defer server.Close()
	s.registry = server.URL
	s.produce("42", avroRow)
	s.write("password", "pw\r\n  \r\n")
	const get = "get t 42 --format registry --registry "
	s.expect(get+strings.Replace(server.URL, "//", "//app:pw@", 1), "exit 2", "give --registry-username and --registry-password-file")
	s.expect(get+"REG --registry-password-file password", "exit 2", "give --registry-username")
	s.expect(get+"REG --registry-password-file password --registry-username app", "exit 0", "Ann")
}

// A delete under a key of another shape stops the view, however soon it follows the row.
func TestOnlyDeletesHaveTheNewKey(t *testing.T) {
	t.Parallel()
	const repair = "doctor t --format debezium --delete-older-sources"
	row := func(id, site int) string {
		return changeEvent("r", "null", fmt.Sprintf(`{"id":%d,"site":%d}`, id, site))
	}
	t.Run("gained", func(t *testing.T) {
		s := newSession(t)
		s.produce(`{"id":1}`, row(1, 5), `{"id":2}`, row(2, 5), `{"id":1,"site":5}`, none)
		s.expect("scan t --format debezium", "exit 2", "send every row again, as a Debezium snapshot does, and then run `tabled doctor`")
		s.produce(`{"id":2,"site":5}`, row(2, 5))
		s.expect(repair, "Older sources deleted: 2")
		s.expect("scan t --format debezium", "exit 0", `"key":"2,5"`, `!"key":"1`, `!"key":"2"`)
	})
	t.Run("repaired", func(t *testing.T) {
		s := newSession(t)
		s.produce(`{"id":1}`, row(1, 5), `{"id":1,"site":5}`, row(1, 5))
		s.expect(repair, "Older sources deleted: 1")
		s.expect("compact t", "exit 0")
		s.expect("count t --format debezium --state cold", "stdout: 1\n")
	})
	t.Run("reordered", func(t *testing.T) {
		s := newSession(t)
		s.produce(`{"id":1,"site":5}`, row(1, 5), `{"site":5,"id":1}`, none)
		s.follow("count t --format debezium", "--key-columns site,id", "stdout: 0\n")
	})
	t.Run("left out", func(t *testing.T) {
		s := newSession(t)
		s.produce("Struct{id=1,site=5}", row(1, 5), "Struct{id=1,site=6}", row(1, 6), "Struct{id=1}", changeEvent("d", `{"id":1,"site":null}`, "null"))
		s.expect("scan t --format debezium", "exit 2", "REPLICA IDENTITY")
		s.expect(repair, "exit 2", "nothing was deleted")
	})
}

func TestNeighboursOfTheCases(t *testing.T) {
	t.Parallel()
	const (
		oid      = `{"$oid": "65a1f0c2e4b0a1b2c3d4e5f6"}`
		ofString = `{"schema":{"type":"string","optional":true},"payload":%s}`
	)
	created, deleted := changeEvent("c", "null", ann), changeEvent("d", `{"id":42,"name":null}`, "null")
	document := changeEvent("c", "null", fmt.Sprintf("%q", `{"_id": `+oid+`}`))
	ddl := func(statement string) string {
		return fmt.Sprintf(`{"source":{"connector":"mysql"},"ddl":%q}`, statement)
	}
	for title, c := range map[string]struct {
		records []string
		want    string
	}{
		"an extracted null with a schema": {[]string{fmt.Sprintf(ofString, `"Ann"`), created, fmt.Sprintf(ofString, "null"), deleted}, "REPLICA IDENTITY"},
		"an extracted null":               {[]string{`"Ann"`, created, "null", deleted}, "REPLICA IDENTITY"},
		"a row under the text null":       {[]string{"42", created, "null", changeEvent("d", `{"name":"null"}`, "null")}, "exit 0"},
		"a table that had no key":         {[]string{`{"schema":null,"payload":null}`, deleted, "42", created}, "exit 0"},
		"an extracted ObjectId":           {[]string{fmt.Sprintf("%q", oid), document}, `"key":"65a1f0c2e4b0a1b2c3d4e5f6"`},
		"the same with a schema":          {[]string{fmt.Sprintf(ofString, fmt.Sprintf("%q", oid)), document}, `"key":"65a1f0c2e4b0a1b2c3d4e5f6"`},
		"a heartbeat with more":           {[]string{"42", created, `{"serverName":"s"}`, `{"ts_ms":1,"vgtid":"[]"}`}, "exit 0"},
		"a table of servers":              {[]string{`{"serverName":"s"}`, `{"serverName":"s","ts_ms":1}`}, `"key":"s"`},
		"a truncation after comments":     {[]string{"42", created, "d", ddl("/* a tool */ -- now\ntruncate`t`")}, "TRUNCATE"},
		"a comment on truncation":         {[]string{"42", created, "d", ddl("/* a */ ALTER TABLE t /* b */ TRUNCATED")}, "exit 0"},
	} {
		t.Run(title, func(t *testing.T) {
			s := newSession(t)
			s.produce(c.records...)
			s.expect("scan t --format debezium", c.want)
		})
	}
}

func TestSchemaFiles(t *testing.T) {
	s := newSession(t)
	server := s.serveSchemas()
	const put = `put t 42 {"name":"Ann"} --format registry --registry REG --subject new --register-schema schema`
	for text, want := range map[string]string{
		" \n":                           "the file is empty",
		`{"type":"object",}`:            "not JSON",
		`syntax = "proto3"; // nothing`: "was not registered",
	} {
		s.write("schema", text)
		if s.expect(put, "exit 2", want); server.SubjectExists("new") {
			t.Fatalf("%q was registered", text)
		}
	}
	s.write("schema", "\ufeffsyntax = \"proto3\";\r// a row\rmessage Row { string name = 1; }\r")
	s.expect(put, "exit 0")

	const get = "get t 42 --format registry --registry REG --stall-timeout 1ms"
	s.expect("get t 42 --format registry --registry REG", "exit 0", "Ann")
	server.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(http.StatusServiceUnavailable)
		return true
	})
	kept, _ := filepath.Glob(filepath.Join(s.dir, "tabled-data", "views", "@schemas", "*", "1.schema"))
	if len(kept) != 1 {
		t.Fatalf("the kept schemas are %q", kept)
	}
	text, _ := os.ReadFile(kept[0])
	s.write(strings.TrimPrefix(kept[0], s.dir), strings.ReplaceAll(string(text), "\n", "\r\n"))
	s.expect(get+" --subset 0", "exit 2", "1.schema is damaged or was edited")
}
