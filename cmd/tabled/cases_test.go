package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/tabled/tabled/internal/testkit/sampletest"
)

// session runs commands in a directory of its own. REG in a command stands for its registry.
type session struct {
	t             *testing.T
	dir, registry string
}

func newSession(t *testing.T) *session {
	t.Parallel()
	return &session{t: t, dir: t.TempDir()}
}

// expect wants each text in what a command gave, or after a ! not in it.
func (s *session) expect(line string, wants ...string) string {
	s.t.Helper()
	got := transcript(s.t, s.dir, strings.Fields(strings.ReplaceAll(line, "REG", s.registry))...)
	for _, want := range wants {
		if text, absent := strings.CutPrefix(want, "!"); strings.Contains(got, text) == absent {
			s.t.Errorf("tabled %s gave %s\nwant %s", line, got, want)
		}
	}
	return got
}

func (s *session) write(name, text string) {
	if err := os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600); err != nil {
		s.t.Fatal(err)
	}
}

// load imports a sample, and serves any schemas that lie beside it.
func (s *session) load(table, sample string) {
	s.t.Helper()
	file := sampletest.Path(s.t, "cases/"+sample)
	s.expect("import "+table+" "+file, "exit 0")
	var schemas map[string]json.RawMessage
	if text, err := os.ReadFile(filepath.Join(filepath.Dir(file), "schemas.json")); err == nil && json.Unmarshal(text, &schemas) == nil {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if schemas[path.Base(r.URL.Path)] == nil {
				w.WriteHeader(http.StatusNotFound)
			}
			_, _ = w.Write(schemas[path.Base(r.URL.Path)])
		}))
		s.t.Cleanup(server.Close)
		s.registry = server.URL
	}
}

// follow runs a command again with the flags that a pattern finds in its advice.
func (s *session) follow(line, pattern string, wants ...string) {
	s.t.Helper()
	said := s.expect(line)
	flags := regexp.MustCompile(pattern).FindString(said)
	if flags == "" {
		s.t.Fatalf("tabled %s does not advise %s: %s", line, pattern, said)
	}
	s.expect(line+" "+strings.Replace(flags, "URL", "REG", 1), append(wants, "exit 0")...)
}

// followDoctor runs the command that doctor prints.
func (s *session) followDoctor(table string, wants ...string) {
	s.t.Helper()
	line := "doctor " + table
	if s.registry != "" {
		line += " --registry REG"
	}
	_, command, _ := strings.Cut(s.expect(line, "Read it with:"), "Read it with:\n  tabled ")
	command, _, _ = strings.Cut(command, "\n")
	s.expect(command, append(wants, "exit 0")...)
}

const ann = `{"id":42,"name":"Ann"}`

func TestCaseIntegerKeys(t *testing.T) {
	s := newSession(t)
	s.load("t", "integer-keys/int.jsonl")
	s.expect("get t 42", "exit 1", "4 bytes", "AAAAKg==")
	s.follow("get t 42", `--key-format \w+`, `{"NAME":"Ann"}`)
	s.follow("get t 42 --key-format int64", `--key-format \w+`, `{"NAME":"Ann"}`)
	s.expect("get t 42 --key-format int64", "exit 2", "none of the 3 keys")
	s.expect("get t 43 --key-format int32", "exit 1", "!its keys")
	s.expect("get t x --key-format int32", "exit 1", "whole number")
	s.followDoctor("t", `"key":"-7"`, `"key":"1234"`)

	s.follow("put t 7 Di", `--key-format \w+`)
	s.expect("put t 7 Ed --key-format int32 --if-version absent", "exit 1", `key "7"`)
	s.expect("put t 7 Ed --key-format int32 --if-version 0:3", "exit 0")
	s.expect("get t AAAABw== --key-base64", "stdout: Ed\n")
	s.expect("put t 2147483648 x --key-format int32", "exit 2", "32 bits")
	s.expect("delete t 42 --key-format int32", "exit 0")
	s.expect("count t --key-format int32", "stdout: 3\n")

	s.load("u", "integer-keys/long-avro.jsonl")
	s.follow("get u 42 --format registry --registry REG --raw-keys", `--key-format \w+`, `{"NAME":"Ann"}`)
	s.follow("get u 42 --format registry --registry REG", `--key-format \w+`, `{"NAME":"Ann"}`)
	s.followDoctor("u", `"key":"1234"`, "Bo")
}

func TestCaseWindowedKeys(t *testing.T) {
	s := newSession(t)
	for table, format := range map[string]string{"output": "windowed", "changelog": "window-store"} {
		s.load(table, "windowed-key/"+table+".jsonl")
		s.follow("get "+table+" page-1,2023-11-14T22:14:00Z", `--key-format [\w-]+`, `{"HITS":3}`)
		s.expect("get "+table+" page-1,1700000040000 --key-format "+format, `{"HITS":3}`)
		s.expect("get "+table+" page-1 --key-format "+format, "exit 1", "the window's time")
		s.expect("scan "+table+" --prefix page-1, --key-format "+format, ":3}", ":5}", "!page-10")
		s.followDoctor(table, "page-10,TIME")
	}
}

func TestCaseApicurio(t *testing.T) {
	s := newSession(t)
	for _, table := range []string{"prefix8", "headers"} {
		s.load(table, "apicurio/"+table+".jsonl")
		s.expect("get "+table+" 42 --format debezium --registry REG", "exit 0", ann)
		s.expect("get "+table+" 42 --format debezium", "exit 2", "Apicurio's framing", "--registry")
		s.followDoctor(table, `"key":"7"`, "!source")
	}
}

func TestCaseGlue(t *testing.T) {
	s := newSession(t)
	s.load("a", "apicurio/prefix8.jsonl") // for a registry of another kind
	s.load("t", "glue-framing/events.jsonl")
	for _, flags := range []string{"--format debezium", "--format debezium --registry REG", "--format registry --registry REG"} {
		s.expect("get t 42 "+flags, "exit 2", "AWS Glue's framing", "--registry glue://REGION", "!waiting")
	}
	s.expect("doctor t", "scan t --format debezium --registry glue://REGION")

	glue := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id, _ := io.ReadAll(r.Body)
		resp, err := http.Get(s.registry + map[bool]string{true: "/11", false: "/12"}[strings.Contains(string(id), "5f0c1d2e-3a4b-")])
		if err != nil || !strings.Contains(r.Header.Get("Authorization"), "/eu-west-1/glue/") {
			t.Errorf("%v, and the signature %q", err, r.Header.Get("Authorization"))
			return
		}
		defer resp.Body.Close()
		var found struct{ Schema string }
		_ = json.NewDecoder(resp.Body).Decode(&found)
		_, _ = fmt.Fprintf(w, `{"DataFormat":"AVRO","SchemaDefinition":%q}`, found.Schema)
	}))
	defer glue.Close()
	cmd := tabledIn(s.dir, "get", "t", "42", "--format", "debezium", "--registry", "glue://eu-west-1")
	cmd.Env = append(cmd.Env, "AWS_ACCESS_KEY_ID=id", "AWS_SECRET_ACCESS_KEY=secret", "AWS_EC2_METADATA_DISABLED=true", "HOME="+s.dir, "AWS_ENDPOINT_URL="+glue.URL)
	if got, err := cmd.CombinedOutput(); string(got) != ann+"\n" {
		t.Errorf("from Glue: %s, %v", got, err)
	}
}

func TestCaseDeleteWithNullKeyColumn(t *testing.T) {
	s := newSession(t)
	for _, table := range []string{"events", "composite"} {
		s.load(table, "delete-with-null-key-column/"+table+".jsonl")
		s.expect("scan "+table+" --format debezium", "exit 2", "null column", "REPLICA IDENTITY", "!Ann")
		s.expect("doctor "+table+" --format debezium", "danger: null-key-deletes", "REPLICA IDENTITY FULL")
	}
	s.follow("scan composite --format debezium", "--null-keys", "1,eu")
}

// StringConverter writes a null that was extracted from the key as no key at all.
func TestDeleteWithNoKeyAmongKeyedRows(t *testing.T) {
	created := changeEvent("c", "null", ann)
	for name, value := range map[string]string{"a tombstone": none, "an event": changeEvent("d", `{"id":null}`, "null")} {
		t.Run(name, func(t *testing.T) {
			s := newSession(t)
			s.produce(none, value, "42", created) // as when the table had no primary key yet
			s.expect("get t 42 --format debezium", "exit 0", "Ann")
			s.produce(none, value, "43", changeEvent("c", "null", `{"id":43}`))
			for _, flags := range []string{"", " --state cold", " --raw-keys"} {
				s.expect("get t 42 --format debezium"+flags, "exit 2", "the delete at 0:2 has no key", "REPLICA IDENTITY", "!Ann")
			}
			s.expect("doctor t --format debezium", "danger: mixed-key-shapes", "has no key", "REPLICA IDENTITY")
			s.expect("doctor t --format debezium --delete-older-sources", "exit 2", "nothing was deleted")
			s.follow("get t 42 --format debezium", "--null-keys", "Ann")
		})
	}
}

func TestCaseKeyGainsField(t *testing.T) {
	s := newSession(t)
	s.load("u", "key-gains-field/avro.jsonl")
	for range 2 { // cold, and then warm
		s.expect("scan u --format registry --registry REG", "exit 0", `stdout: {"key":"a,eu","value":"{\"plan\":\"gold\"}"}`+"\n\n")
	}
	s.expect("verify u --format registry --registry REG", "exit 0")
	s.expect("doctor u --format registry --registry REG", "rows     1\n")

	event := func(key, plan string) string {
		return fmt.Sprintf(`{"key":%q,"value":%q}`, key, `{"after":{"id":3,"plan":"`+plan+`"},"source":{"connector":"postgresql"},"op":"r"}`)
	}
	s.write("untouched.jsonl", event(`{"id":3}`, "old"))
	s.expect("import t untouched.jsonl", "exit 0")
	s.load("t", "key-gains-field/events.jsonl")
	const repair = "doctor t --format debezium --delete-older-sources"
	s.expect("get t 2 --format debezium", "exit 2", `"id,region"`, "older rows (3)", "--delete-older-sources")
	s.expect(repair, "Older sources deleted: 2", "mixed-key-shapes", "snapshot")
	s.expect("scan t --format debezium", "exit 2", "older rows (1)")
	s.expect(repair, "exit 2", "nothing was deleted", "snapshot")
	s.write("snapshot.jsonl", event(`{"id":3,"region":"us"}`, "new"))
	s.expect("import t snapshot.jsonl", "exit 0")
	s.expect(repair, "Older sources deleted: 1", "Found nothing")
	for _, state := range []string{"", " --state cold"} {
		s.expect("scan t --format debezium"+state, "exit 0", `"key":"1,eu"`, "gold", `"key":"3,us"`, "!trial", `!"key":"2`, `!\"old`)
		s.expect("compact t", "exit 0")
	}
}

func TestKeysInTwoOrders(t *testing.T) {
	s := newSession(t)
	s.write("rows.jsonl", `{"key":"{\"a\":1,\"b\":2}","value":"{\"a\":1,\"b\":2,\"v\":0}"}`+"\n"+`{"key":"{\"b\":2,\"a\":1}","value":"{\"a\":1,\"b\":2,\"v\":1}"}`)
	s.expect("import t rows.jsonl", "exit 0")
	s.expect("count t --format debezium", "exit 2")
	s.follow("scan t --format debezium", `--key-columns \w,\w`, `stdout: {"key":"2,1","value":"{\"a\":1,\"b\":2,\"v\":1}"}`+"\n\n")
}

func TestCaseMongoDB(t *testing.T) {
	s := newSession(t)
	const id = "65a1f0c2e4b0a1b2c3d4e5f6"
	for _, table := range []string{"events", "unwrapped", "unwrapped-partial"} {
		s.load(table, "mongodb/"+table+".jsonl")
	}
	s.expect("get events "+id+" --format debezium", `{"_id":"`+id+`","name":"Ann","city":"Oslo","visits":3}`)
	s.expect("get events 1004 --format debezium", "exit 2", "capture.mode=change_streams_update_full")
	s.expect("get unwrapped "+id+" --format debezium", `{"_id":"`+id+`","name":"Ann","city":"Oslo"}`)
	s.expect("get unwrapped-partial "+id+" --format debezium", `{"city":"Bern","_id":"`+id+`"}`) // as if it were replaced
	s.followDoctor("unwrapped", `"key":"`+id+`"`)
}

func TestCaseRouter(t *testing.T) {
	s := newSession(t)
	s.load("t", "router-key-field/events.jsonl")
	s.expect("get t 2 --format debezium --key-columns id", "exit 1", `2 parts "id,__dbz__physicalTableIdentifier"`, `--prefix "2,"`, "--key-columns makes")
	s.expect("scan t --format debezium --prefix 2,", "Cy")
	s.expect("get t 9,shop --format debezium", "exit 1", "!its keys")
	s.follow("get t 2,shop.public.customers_b", "--format debezium", "Cy")
	s.load("u", "router-key-field/renamed-unwrapped.jsonl")
	s.follow("get u 2,b --format debezium", "--unwrapped", "Cy")
	s.followDoctor("u", `"key":"2,b"`)
}

func TestCaseYugabyte(t *testing.T) {
	s := newSession(t)
	s.load("t", "yugabyte-partial-update/events.jsonl")
	s.expect("get t 7 --format debezium", "exit 2", `column "name"`, "full row images")
	s.expect("doctor t --format debezium", "danger: unreadable-rows", "full row images")
	s.load("u", "yugabyte-partial-update/unwrapped.jsonl")
	s.expect("get u 7 --format debezium", `{"id":7,"city":"Bern"}`) // which cannot be told from a whole row
}

func TestCaseKcatDump(t *testing.T) {
	s := newSession(t)
	s.load("t", "kcat-import-two-partitions/dump.json")
	s.expect("scan t", `stdout: {"key":"acct-1","value":"gold"}`+"\n"+`{"key":"acct-3","value":"silver"}`+"\n\n")
}

func TestWritingWithARegistry(t *testing.T) {
	s, server := newSession(t), srfake.New()
	defer server.Close()
	s.registry = server.URL()
	const format = " --format registry --registry REG"
	s.write("key.avsc", `{"type":"record","name":"Key","fields":[{"name":"id","type":"int"}]}`)
	s.write("wider.avsc", `{"type":"record","name":"Key","fields":[{"name":"id","type":"long"}]}`)
	s.write("value.avsc", `{"type":"record","name":"Row","fields":[{"name":"name","type":"string"}]}`)
	s.expect(`put t 42 {"name":"Ann"}`+format, "exit 2", `"t-value"`, "--register-schema FILE")
	s.expect(`put t 42 {"name":"Ann"} --register-schema value.avsc --register-key-schema key.avsc`+format, "exit 0")
	s.expect(`put t 42 {"name":7}`+format, "exit 2", `field "name"`)
	s.expect(`put t x {"name":"Bo"}`+format, "exit 2", `field "id"`)
	s.expect(`delete t 42`, "exit 2", "--format registry")
	s.follow(`put t 7 {"name":"Bo"}`, "--format registry --registry URL")

	// A row keeps its key's bytes when the key's schema has a new version.
	s.expect(`put t 42 {"name":"Cy"} --if-version 0:0 --register-key-schema wider.avsc`+format, "exit 0")
	s.expect("count t", "stdout: 2\n")

	url, stop, err := launchDaemon(s.dir, "--format", "registry", "--registry", s.registry)
	if err != nil {
		t.Fatal(err)
	}
	for body, want := range map[string]int{`{"name":"Di"}`: http.StatusOK, `{"age":1}`: http.StatusUnprocessableEntity} {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodPut, url+"/v1/tables/t/keys/8", strings.NewReader(body))
		if resp, err := http.DefaultClient.Do(req); err != nil || resp.Body.Close() != nil || resp.StatusCode != want {
			t.Errorf("a PUT of %s gave %v, %v", body, resp, err)
		}
	}
	s.expect("delete t 7", "exit 0")
	s.expect("scan t", `stdout: {"key":"42","value":"{\"name\":\"Cy\"}"}`+"\n"+`{"key":"8","value":"{\"name\":\"Di\"}"}`+"\n\n")
	s.expect(`get t {"id":42}`, "exit 1", `its keys are the values of "id"`)
	stop()
	s.follow(`put t note text`, "--any-encoding")
}
