package integration

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/tabled/tabled/integration/internal/broker"
)

func cliAt(t *testing.T, where string) cli { return cli{t: t, flags: []string{"--log", where}} }

func TestCLIOnPulsar(t *testing.T) {
	p, topic := sharedPulsar(t), topicName(t)
	tabled := pulsarCLI(t, p)
	tabled.fails([]string{"tombstone retention"}, "create", topic, "--tombstone-retention", "2h")
	tabled.run(0, "create", topic, "--partitions", "3")
	tabled.runsEveryCommand(topic)

	tabled.fails([]string{"empty"}, "put", topic, "a", "")
	tabled.fails([]string{"empty"}, "put", topic, "", "1")
	tabled.fails([]string{"UTF-8"}, "put", topic, "/wA=", "1", "--key-base64")
	tabled.withInput(`{"key":"a","value":"`+strings.Repeat("x", 6<<20)+`"}`).fails([]string{"too large", "limit"}, "import", topic, "-")

	deleted := tabled.write("patch", topic, `{"a":null,"b":null,"c":null}`)
	tabled.run(0, "compact", topic)
	answer, err := p.Admin(t.Context(), http.MethodGet, broker.PulsarTopicPath(topic)+"/partitioned-internalStats", nil)
	var stats struct {
		Partitions map[string]struct{ CompactedLedger struct{ LedgerID int64 } }
	}
	if err != nil || json.Unmarshal(answer, &stats) != nil || len(stats.Partitions) != 3 {
		t.Fatalf("internal stats: %v: %s", err, answer)
	}
	for name, partition := range stats.Partitions {
		if partition.CompactedLedger.LedgerID < 0 {
			t.Errorf("compact returned before %s was compacted", name)
		}
	}
	tabled.exports(cliRows, topic)

	if err := p.Trim(t.Context(), topic); err != nil {
		t.Fatal(err)
	}
	tabled.exports(cliRows, topic)
	tabled.run(1, "get", topic, "a", "--at-least", deleted)
}

func TestCLIImportAndRestartOnPulsar(t *testing.T) {
	testCLIImportAndRestart(t, pulsarCLI(t, sharedPulsar(t)))
}

func TestCLIWatchOnPulsar(t *testing.T) { testCLIWatch(t, pulsarCLI(t, sharedPulsar(t))) }

func TestCLIMissingTopicOnPulsar(t *testing.T) { testCLIMissingTopic(t, pulsarCLI(t, sharedPulsar(t))) }

func TestCLIPulsarWithoutAdminURL(t *testing.T) {
	p, topic := sharedPulsar(t), topicName(t)
	with, without := pulsarCLI(t, p), cliAt(t, p.URL())
	without.fails([]string{"?admin="}, "create", topic)
	without.fails([]string{topic, "create"}, "get", topic, "a")
	if without.lists(topic) {
		t.Errorf("get made %s", topic)
	}
	with.run(0, "create", topic)
	without.write("put", topic, "a", "1")
	without.fails([]string{"?admin="}, "compact", topic)

	if out, warning := without.run(0, "get", topic, "a"); out != "1\n" || warning != "" || !without.lists(topic) {
		t.Errorf("get printed %q and warned %q, or tables lacks %s", out, warning, topic)
	}
}

func TestCLIPulsarNamespace(t *testing.T) {
	p, topic := sharedPulsar(t), topicName(t)
	tenant := topicName(t)
	for _, call := range [][2]string{{"tenants/" + tenant, `{"allowedClusters":["standalone"]}`}, {"namespaces/" + tenant + "/shop", "{}"}} {
		if _, err := p.Admin(t.Context(), http.MethodPut, call[0], []byte(call[1])); err != nil {
			t.Fatal(err)
		}
	}
	// One state directory must not mix up two tables of one name.
	state := t.TempDir()
	shop, public := cliAt(t, p.URL()+"/"+tenant+"/shop?admin="+p.AdminURL()).withState(state), pulsarCLI(t, p).withState(state)
	shop.run(0, "create", topic)
	shop.write("put", topic, "a", "shop")
	shop.prints(topic+"\n", "tables")
	public.fails([]string{topic, "create"}, "get", topic, "a")
	public.run(0, "create", topic)
	public.write("put", topic, "a", "public")
	shop.prints("shop\n", "get", topic, "a")
	public.prints("public\n", "get", topic, "a")
}

func TestCLIPulsarFullNames(t *testing.T) {
	t.Parallel()
	p, topic := sharedPulsar(t), topicName(t)
	other := "public/" + topic + "/" + topic
	for _, path := range []string{"namespaces/public/" + topic, "persistent/public/default/" + topic} { // a topic that is not partitioned
		if _, err := p.Admin(t.Context(), http.MethodPut, path, nil); err != nil {
			t.Fatal(err)
		}
	}
	tabled := pulsarCLI(t, p).withState(t.TempDir())
	tabled.run(0, "create", "persistent://"+other)
	tabled.write("put", "public/default/"+topic, "a/b", "default")
	tabled.write("put", other, "a/b", "other")
	odd := topic + ":a b=é"
	for _, name := range []string{odd, "public/" + topic + "/" + odd} {
		tabled.run(0, "create", name)
		tabled.write("put", name, "a/b", "odd")
	}
	tabled.prints("odd\n", "get", odd, "a/b")
	address := startDaemon(t, append(pulsarCLI(t, p).flags, "persistent://public/default/"+topic, other, odd, "public/"+topic+"/"+odd)...)
	for name, want := range map[string]string{
		topic: "default", "public/default/" + topic: "default", "persistent://public/default/" + topic: "default",
		other: "other", "persistent://" + other: "other", "public/default/" + odd: "odd", "public/" + topic + "/" + odd: "odd",
	} {
		tabled.prints(want+"\n", "get", name, "a/b")
		cliAt(t, address).prints(want+"\n", "get", name, "a/b")
		if got := callerOf(t, address, nil).want(200, "GET", "/v1/tables/"+url.PathEscape(name)+"/keys/a/b", ""); got != want {
			t.Errorf("the daemon has %q for %s, want %q", got, name, want)
		}
	}
	cliAt(t, t.TempDir()).fails([]string{"only Pulsar"}, "put", other, "a", "1")
}

func TestCLIPulsarTrustEncoding(t *testing.T) {
	p, topic := sharedPulsar(t), topicName(t)
	tabled := pulsarCLI(t, p)
	tabled.run(0, "create", topic)
	schema := `{"type":"JSON","schema":"{\"type\":\"record\",\"name\":\"User\",\"fields\":[]}","properties":{}}`
	if _, err := p.Admin(t.Context(), http.MethodPost, "schemas/public/default/"+topic+"/schema", []byte(schema)); err != nil {
		t.Fatal(err)
	}
	tabled.fails([]string{"schema", "trust-encoding"}, "put", topic, "a", "{}")
	cliAt(t, p.URL()+"?admin="+p.AdminURL()+"&trust-encoding=on").write("put", topic, "a", "{}")
	tabled.prints("{}\n", "get", topic, "a")
}

func TestCLIUnreachablePulsar(t *testing.T) {
	closed, err := broker.FreeAddress()
	if err != nil {
		t.Fatal(err)
	}
	cliAt(t, "pulsar://"+closed).fails([]string{closed, "check"}, "get", "t", "a")
	cliAt(t, "pulsar://"+closed+"?admin=http://"+closed).fails([]string{closed, "check"}, "create", "t")
}
