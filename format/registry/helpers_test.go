package registry_test

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
	"go.uber.org/goleak"

	"github.com/tabled/tabled/format/registry"
	"github.com/tabled/tabled/log"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// server is a registry on loopback that fails the test on any request but GET.
type server struct {
	*srfake.Registry
	url      string
	down     atomic.Bool
	requests atomic.Int64
}

func newServer(t testing.TB, opts ...srfake.Option) *server {
	s := &server{Registry: srfake.NewRegistry(opts...)}
	s.url = serve(t, func(w http.ResponseWriter, r *http.Request) {
		if s.requests.Add(1); r.Method != http.MethodGet {
			t.Errorf("got a request %s %s", r.Method, r.URL)
		}
		if s.down.Load() {
			panic(http.ErrAbortHandler)
		}
		s.Handler().ServeHTTP(w, r)
	})
	return s
}

func serve(t testing.TB, handler http.HandlerFunc) (url string) {
	s := httptest.NewServer(handler)
	t.Cleanup(s.Close)
	return s.URL
}

func (s *server) add(t testing.TB, subject string, kind sr.SchemaType, text string, refs ...sr.SchemaReference) (id int) {
	t.Helper()
	id, _, err := s.RegisterSchema(subject, sr.Schema{Type: kind, Schema: text, References: refs})
	if err != nil {
		t.Fatal(err)
	}
	return id
}

func open(t testing.TB, cfg registry.Config) *registry.Decoder {
	t.Helper()
	d, err := registry.Open(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = d.Close() })
	return d
}

// decoderOf returns a decoder for which every ID is this schema.
func decoderOf(t testing.TB, kind sr.SchemaType, text string) *registry.Decoder {
	body := must(json.Marshal(sr.Schema{Type: kind, Schema: text}))
	return open(t, registry.Config{URL: serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) })})
}

func framed(id int, body string) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)), body...)
}

// long and text are Avro's encodings.
func long(n int64) string  { return string(binary.AppendVarint(nil, n)) }
func text(s string) string { return long(int64(len(s))) + s }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantValue(t *testing.T, d *registry.Decoder, value []byte, want string) {
	t.Helper()
	if got, ok, err := d.Value(t.Context(), log.Record{Value: value}); string(got) != want || !ok || err != nil {
		t.Errorf("Value(%.60q) = %s, %t, %v\nwant %s", value, got, ok, err, want)
	}
}

// wantFault checks for an error that is about the record.
func wantFault(t *testing.T, d *registry.Decoder, value []byte, want string) {
	t.Helper()
	got, _, err := d.Value(t.Context(), log.Record{Value: value})
	if err == nil || errors.Is(err, log.ErrUnavailable) || !strings.Contains(err.Error(), want) {
		t.Errorf("Value(%.60q) = %.200s, %v; want a lasting error with %q", value, got, err, want)
	}
}

// wantStall checks for a passing error.
func wantStall(t *testing.T, d *registry.Decoder, value []byte, want string) error {
	t.Helper()
	got, _, err := d.Value(t.Context(), log.Record{Value: value})
	if !errors.Is(err, log.ErrUnavailable) || !strings.Contains(err.Error(), want) {
		t.Fatalf("Value(%q) = %s, %v; want ErrUnavailable with %q", value, got, err, want)
	}
	return err
}
