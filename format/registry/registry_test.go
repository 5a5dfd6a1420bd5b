package registry_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	stdlog "log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/tabled/tabled/format/registry"
	"github.com/tabled/tabled/log"
)

const (
	intKey  = `{"type":"record","name":"Key","fields":[{"name":"id","type":"int"}]}`
	longKey = `{"type":"record","name":"Key","fields":[{"name":"id","type":"long"}]}`
	person  = `{"type":"record","name":"Person","fields":[{"name":"name","type":"string"}]}`
)

func (s *server) guidHeader(name, subject, indexes string) log.Header {
	schema, _ := s.GetSchema(subject, 1)
	return log.Header{Key: name, Value: append(append([]byte{1}, must(hex.DecodeString(strings.ReplaceAll(schema.GUID, "-", "")))...), indexes...)}
}

func TestJSONSchema(t *testing.T) {
	d := decoderOf(t, sr.TypeJSON, `{}`)
	wantValue(t, d, framed(1, `{"z": 9007199254740993, "a": 1.10}`), `{"z":9007199254740993,"a":1.10}`)
	for _, body := range []string{``, `{"a":1`, `{"a":1}x`} {
		wantFault(t, d, framed(1, body), "not JSON")
	}
	wantFault(t, d, framed(1, "\"\xff\""), "UTF-8")
}

func TestHeaders(t *testing.T) {
	s := newServer(t)
	id := s.add(t, "avro", sr.TypeAvro, person)
	s.add(t, "proto", sr.TypeProtobuf, `syntax = "proto3"; message A { int32 a = 1; } message B { int32 b = 1; }`)
	const name = "__value_schema_id"
	avro := s.guidHeader(name, "avro", "")
	d := open(t, registry.Config{URL: s.url})
	for _, c := range []struct {
		name, value, want string
		headers           []log.Header
	}{
		{"GUID", text("Ada"), `{"name":"Ada"}`, []log.Header{avro}},
		{"ID", text("Ada"), `{"name":"Ada"}`, []log.Header{{Key: name, Value: framed(id, "")}}},
		{"the last wins", text(""), `{"name":""}`, []log.Header{{Key: name, Value: []byte("junk")}, avro}},
		{"a null one", string(framed(id, text("Ada"))), `{"name":"Ada"}`, []log.Header{{Key: name}}},
		{"no bytes", "", `{"b":0}`, []log.Header{s.guidHeader(name, "proto", long(1)+long(1))}},
		{"the key's", text("Ada"), "", []log.Header{s.guidHeader("__key_schema_id", "avro", "")}},
	} {
		got, ok, err := d.Value(t.Context(), log.Record{Value: []byte(c.value), Headers: c.headers})
		if string(got) != c.want || ok != (c.want != "") || err != nil {
			t.Errorf("%s: got %s, %t, %v; want %s", c.name, got, ok, err, c.want)
		}
	}
	if got, ok, err := d.Value(t.Context(), log.Record{Headers: []log.Header{avro}}); ok || err != nil {
		t.Errorf("a tombstone gave %s, %v", got, err)
	}
	_, _, err := d.Value(t.Context(), log.Record{Value: []byte{}, Headers: []log.Header{{Key: name, Value: avro.Value[:9]}}})
	if err == nil || errors.Is(err, log.ErrUnavailable) {
		t.Errorf("a short header gave %v", err)
	}
}

func TestAuthentication(t *testing.T) {
	const secret = "s3cr/et"
	basic := base64.StdEncoding.EncodeToString([]byte("ada:" + secret))
	token := func(text string) func(context.Context) (string, error) {
		return func(context.Context) (string, error) { return text, nil }
	}
	value := framed(1, text("Ada"))

	s := newServer(t, srfake.WithAuth("Basic "+basic))
	s.add(t, "people", sr.TypeAvro, person)
	wantValue(t, open(t, registry.Config{URL: s.url, Username: "ada", Password: secret}), value, `{"name":"Ada"}`)
	inURL := open(t, registry.Config{URL: strings.Replace(s.url, "//", "//ada:s3cr%2Fet@", 1)})
	wantValue(t, inURL, value, `{"name":"Ada"}`)
	if version := inURL.Mapping().Version; strings.Contains(version, "s3cr") {
		t.Errorf("the mapping's version is %q", version)
	}
	if err := wantStall(t, open(t, registry.Config{URL: s.url}), value, "check the credentials"); !errors.Is(err, log.ErrDenied) {
		t.Errorf("%v is not ErrDenied", err)
	}
	s = newServer(t, srfake.WithAuth("Bearer "+secret))
	s.add(t, "people", sr.TypeAvro, person)
	wantValue(t, open(t, registry.Config{URL: s.url, Token: token(secret)}), value, `{"name":"Ada"}`)

	elsewhere := newServer(t)
	for _, c := range []struct {
		status int
		want   string
	}{{401, "status 401"}, {404, "does not know"}, {500, "status 500"}, {200, "other than a schema"}, {307, "redirects to"}} {
		echo := serve(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Location", elsewhere.url+"/?"+secret)
			w.WriteHeader(c.status)
			_, _ = fmt.Fprintf(w, `{"message":%q}`, r.Header.Get("Authorization"))
		})
		for _, cfg := range []registry.Config{{URL: echo, Username: "ada", Password: secret}, {URL: echo, Token: token(secret)}} {
			if err := wantStall(t, open(t, cfg), value, c.want); strings.Contains(err.Error(), secret) || strings.Contains(err.Error(), basic) {
				t.Errorf("the error holds a credential: %v", err)
			}
		}
	}
	if n := elsewhere.requests.Load(); n != 0 {
		t.Errorf("followed %d redirects to another address", n)
	}
	if err := wantStall(t, open(t, registry.Config{URL: s.url, Token: token(secret + "\n")}), value, "Authorization"); strings.Contains(err.Error(), secret) {
		t.Errorf("the error holds a credential: %v", err)
	}
}

func TestTLS(t *testing.T) {
	s := newServer(t)
	value := framed(s.add(t, "people", sr.TypeAvro, person), text("Ada"))
	secure := httptest.NewUnstartedServer(http.StripPrefix("/apis/ccompat", s.Handler()))
	secure.Config.ErrorLog = stdlog.New(t.Output(), "", 0)
	secure.StartTLS()
	defer secure.Close()
	url, roots := secure.URL+"/apis/ccompat/", x509.NewCertPool()
	_ = wantStall(t, open(t, registry.Config{URL: url, TLS: &tls.Config{RootCAs: roots.Clone()}}), value, "certificate")
	roots.AddCert(secure.Certificate())
	wantValue(t, open(t, registry.Config{URL: url, TLS: &tls.Config{RootCAs: roots}}), value, `{"name":"Ada"}`)
}

func TestOpenRefusesBadSettings(t *testing.T) {
	for _, cfg := range []registry.Config{
		{},
		{URL: "http://a.invalid", Schemas: topicSchemas{}},
		{URL: "a.invalid:8081"},
		{URL: "http://a.invalid,http://b.invalid"},
		{URL: "http://ada:secret@a.invalid:port"},
		{URL: "http://ada:12/secret@a.invalid"},
		{URL: "http://a.invalid?token=secret"},
		{URL: "http://a.invalid", TLS: &tls.Config{}},
		{URL: "http://a.invalid", Password: "secret", Token: func(context.Context) (string, error) { return "", nil }},
	} {
		if _, err := registry.Open(cfg); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("Open(%q) = %v", cfg.URL, err)
		}
	}
}

func TestAnswersAreBounded(t *testing.T) {
	var version atomic.Int64
	endless := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"schema":"\"int\"","references":[{"name":"a","subject":"a","version":%d}]}`, version.Add(1))
	})
	if err := wantStall(t, open(t, registry.Config{URL: endless}), framed(1, ""), "more than 1000 references"); len(err.Error()) > 300 {
		t.Errorf("the error has %d bytes", len(err.Error()))
	}
	huge := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		for spaces := bytes.Repeat([]byte{' '}, 1<<20); ; {
			if _, err := w.Write(spaces); err != nil {
				return
			}
		}
	})
	_ = wantStall(t, open(t, registry.Config{URL: huge}), framed(1, ""), "larger than 32 MiB")
}

// heldServer answers a request for each value sent to release, which may be closed.
func heldServer(t *testing.T) (url string, arrived, release chan struct{}) {
	arrived, release = make(chan struct{}, 100), make(chan struct{})
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		arrived <- struct{}{}
		select {
		case <-release:
			_, _ = fmt.Fprint(w, `{"schema":"\"int\""}`)
		case <-r.Context().Done():
		}
	}), arrived, release
}

func TestOneFetchAtATime(t *testing.T) {
	url, arrived, release := heldServer(t)
	d, value := open(t, registry.Config{URL: url}), framed(1, long(4))
	ctx, giveUp := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	callers.Go(func() {
		if _, _, err := d.Value(ctx, log.Record{Value: value}); !errors.Is(err, context.Canceled) || !errors.Is(err, log.ErrUnavailable) {
			t.Errorf("the caller that gave up got %v", err)
		}
	})
	<-arrived
	for range 20 {
		callers.Go(func() { wantValue(t, d, value, "4") })
	}
	giveUp()
	<-arrived // one of the others takes over
	close(release)
	callers.Wait()
	if n := len(arrived); n != 0 {
		t.Errorf("made %d needless requests", n)
	}
}

func TestCloseEndsRequests(t *testing.T) {
	url, arrived, _ := heldServer(t)
	d := open(t, registry.Config{URL: url})
	go func() { <-arrived; _ = d.Close() }()
	_ = wantStall(t, d, framed(1, long(4)), "canceled")
	if err := wantStall(t, d, framed(1, long(4)), "closed"); !errors.Is(err, log.ErrClosed) {
		t.Errorf("%v is not ErrClosed", err)
	}
}

func TestKeptSchemas(t *testing.T) {
	s, dir, value := newServer(t), t.TempDir(), framed(1, long(4))
	s.add(t, "a", sr.TypeAvro, intKey)
	cfg := registry.Config{URL: s.url, Dir: dir}
	wantValue(t, open(t, cfg), value, `{"id":4}`)
	files := must(filepath.Glob(filepath.Join(dir, "*", "*")))
	if len(files) != 1 {
		t.Fatalf("the directory holds %q", files)
	}

	// The copy serves while the registry is down, or has lost the schema.
	s.down.Store(true)
	wantValue(t, open(t, registry.Config{URL: s.url + "/", Dir: dir, Username: "new"}), value, `{"id":4}`)
	s.down.Store(false)
	s.Reset()
	wantValue(t, open(t, cfg), value, `{"id":4}`)

	// It answers for no other registry.
	_ = wantStall(t, open(t, registry.Config{URL: newServer(t).url, Dir: dir}), value, "does not know")
	_ = wantStall(t, open(t, registry.Config{URL: s.url + "/contexts/.other", Dir: dir}), value, "does not know")

	// It follows a registry that gives the ID out again.
	s.add(t, "a", sr.TypeAvro, `"long"`)
	wantValue(t, open(t, cfg), value, `4`)
	s.down.Store(true)
	wantValue(t, open(t, cfg), value, `4`)

	// A damaged copy is not believed, and is replaced.
	good := must(os.ReadFile(files[0]))
	write := func(data []byte) {
		if err := os.WriteFile(files[0], data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, damaged := range [][]byte{nil, good[:len(good)-3], bytes.Replace(good, []byte("long"), []byte("null"), 1)} {
		write(damaged)
		_ = wantStall(t, open(t, cfg), value, "out of reach")
	}
	s.down.Store(false)
	wantValue(t, open(t, cfg), value, `4`)
	if got := must(os.ReadFile(files[0])); !bytes.Equal(got, good) {
		t.Errorf("the file holds %q, want %q", got, good)
	}

	// A newer format is refused, at the start or later, and left alone.
	running, newer := open(t, cfg), []byte("tabled schema format 2\nanything")
	write(newer)
	if _, err := registry.Open(cfg); !errors.Is(err, log.ErrFormat) {
		t.Errorf("Open = %v, want ErrFormat", err)
	}
	_ = wantStall(t, running, value, "upgrade tabled")
	if got := must(os.ReadFile(files[0])); !bytes.Equal(got, newer) {
		t.Errorf("the newer file became %q", got)
	}
}

func TestKeptSchemasOutwaitASilentRegistryOnce(t *testing.T) {
	t.Parallel()
	url, arrived, release := heldServer(t)
	cfg := registry.Config{URL: url, Dir: t.TempDir()}
	go func() { release <- struct{}{}; release <- struct{}{} }()
	for range 2 {
		d := open(t, cfg)
		wantValue(t, d, framed(1, long(4)), "4")
		wantValue(t, d, framed(2, long(4)), "4")
	}
	if n := len(arrived); n != 3 {
		t.Errorf("made %d requests, want two that were answered and one that was not", n)
	}
}
