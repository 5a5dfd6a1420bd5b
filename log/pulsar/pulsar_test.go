package pulsar

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar/internal/wire"
	"github.com/tabled/tabled/log/pulsar/internal/wire/pb"
)

func TestRouteFollowsJavasHashCode(t *testing.T) {
	for key, hashCode := range map[string]int32{
		"": 0, "hello": 99162322, "é": 233, "😀": 1772899, "customer-1": -1581185534, "polygenelubricants": -1 << 31,
	} {
		for _, partitions := range []int{1, 3, 4, 1000} {
			if got, want := new(Log).Route(key, partitions), int(hashCode&(1<<31-1))%partitions; got != want {
				t.Errorf("Route(%q, %d) = %d, want %d", key, partitions, got, want)
			}
		}
	}
}

func TestTopicNames(t *testing.T) {
	for text, want := range map[string]string{
		"users":                    "persistent://acme/eu/users",
		"t/n/users":                "persistent://t/n/users",
		"persistent://t/n/users":   "persistent://t/n/users",
		"":                         "",
		"..":                       "",
		"n/users":                  "",
		"../../users":              "",
		"t/cluster/n/users":        "",
		"persistent://users":       "",
		"kafka://users":            "",
		"non-persistent://t/n/foo": "",
		"users-partition-1":        "",
		"a%2Fb":                    "",
		"line\n":                   "",
		"\xff":                     "",
		strings.Repeat("x", 256):   "",
	} {
		got, err := parseTopic(text, "acme/eu")
		if (err != nil) != (want == "") || err == nil && got.String() != want {
			t.Errorf("parseTopic(%q) = %v, %v; want %q", text, got, err, want)
		}
	}
}

func TestBadConfigsAreRefusedWithoutTheirSecrets(t *testing.T) {
	const url = "pulsar://127.0.0.1:6650"
	oauth := &OAuth2{IssuerURL: "https://me:hunter2@127.0.0.1", ClientID: "me", ClientSecret: "hunter2"}
	for _, c := range []struct {
		cfg  Config
		want string
	}{
		{Config{}, "pulsar://host:port"},
		{Config{URL: "http://127.0.0.1:8080"}, "pulsar://host:port"},
		{Config{URL: "pulsar://me:hunter2@127.0.0.1:6650"}, "pulsar://host:port"},
		{Config{URL: "pulsar://127.0.0.1:99999"}, "pulsar://host:port"},
		{Config{URL: url, AdminURL: "http://me:hunter2@127.0.0.1"}, "admin URL"},
		{Config{URL: url, AdminURL: "http://127.0.0.1?token=hunter2"}, "admin URL"},
		{Config{URL: url, Namespace: "default"}, "TENANT/NAMESPACE"},
		{Config{URL: url, Compression: "gzip"}, "zlib"},
		{Config{URL: url, Timeout: -1}, "negative"},
		{Config{URL: url, TLS: &tls.Config{}}, "pulsar+ssl://"},
		{Config{URL: "pulsar+ssl://127.0.0.1", TLS: &tls.Config{InsecureSkipVerify: true}}, "always checked"},
		{Config{URL: "pulsar+ssl://127.0.0.1", AdminURL: "HTTP://127.0.0.1", Token: fixedToken}, "token unencrypted"},
		{Config{URL: "pulsar+ssl://127.0.0.1", AdminURL: "http://127.0.0.1", OAuth2: oauth}, "token unencrypted"},
		{Config{URL: url, OAuth2: oauth}, "issuer URL"},
		{Config{URL: url, OAuth2: &OAuth2{}}, "client ID"},
		{Config{URL: url, OAuth2: oauth, Token: fixedToken}, "choose one"},
	} {
		if _, err := c.cfg.complete(); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v gives %v, want an error with %q", c.cfg, err, c.want)
		}
	}
	cfg, err := Config{URL: "pulsar+ssl://a,[::1],b:7/"}.complete()
	if want := "pulsar+ssl://a:6651,[::1]:6651,b:7"; err != nil || cfg.URL != want {
		t.Errorf("the URL is %q, %v; want %q", cfg.URL, err, want)
	}
}

func fixedToken(context.Context) (string, error) { return "hunter2", nil }

func TestRecordsThatPulsarWouldNotKeep(t *testing.T) {
	key, value := []byte("k"), []byte("v")
	for _, c := range []struct {
		record log.Record
		want   string
	}{
		{log.Record{Value: value}, "empty or missing"},
		{log.Record{Key: []byte{}}, "empty or missing"},
		{log.Record{Key: []byte("\xff")}, "not UTF-8"},
		{log.Record{Key: key, Value: []byte{}}, "takes for a delete"},
		{log.Record{Key: key, Time: time.Unix(0, 0)}, "1970"},
		{log.Record{Key: key, Time: time.Date(2300, 1, 1, 0, 0, 0, 0, time.UTC)}, "2262"},
		{log.Record{Key: key, Headers: []log.Header{{Key: "h"}}}, "only text"},
		{log.Record{Key: key, Headers: []log.Header{{Key: "\xff", Value: value}}}, "only text"},
		{log.Record{Key: key, Headers: []log.Header{{Key: "h", Value: value}, {Key: "h", Value: value}}}, "repeats"},
	} {
		if _, err := toMessages([]log.Record{c.record}); !errors.Is(err, log.ErrRefused) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v gives %v, want a refusal with %q", c.record, err, c.want)
		}
	}
}

// serveControl returns the URL of a server that hands each connection to serve.
func serveControl(t *testing.T, serve func(net.Conn)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	t.Cleanup(func() { _ = listener.Close(); serving.Wait() })
	serving.Go(func() {
		for {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			serving.Go(func() { serve(socket); _ = socket.Close() })
		}
	})
	return "pulsar://" + listener.Addr().String()
}

func TestABrokerThatCannotLookWithoutCreating(t *testing.T) {
	var lookups atomic.Int64
	cfg := Config{Topic: "usres", URL: serveControl(t, func(c net.Conn) {
		for request, err := wire.ReadFrame(c); err == nil; request, err = wire.ReadFrame(c) {
			if request.GetConnect() != nil {
				_ = wire.WriteFrame(c, &pb.Command{Body: &pb.Command_Connected{Connected: &pb.Connected{}}})
			} else if asked := request.GetPartitionsRequest(); asked != nil {
				lookups.Add(1)
				_ = wire.WriteFrame(c, &pb.Command{Body: &pb.Command_Ping{Ping: &pb.Empty{}}})
				_ = wire.WriteFrame(c, &pb.Command{Body: &pb.Command_Partitions{Partitions: &pb.Partitions{Request: asked.Request}}})
			}
		}
	})}
	admin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"reason":"Topic not found"}`, http.StatusNotFound)
	}))
	defer admin.Close()
	withAdmin := cfg
	withAdmin.AdminURL = admin.URL
	if _, err := Open(t.Context(), withAdmin); !errors.Is(err, log.ErrNotFound) || lookups.Load() != 0 {
		t.Errorf("Open = %v after %d lookups, want ErrNotFound after none", err, lookups.Load())
	}
	l, err := Open(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	if info, err := l.Info(t.Context()); err != nil || !strings.Contains(fmt.Sprint(info.Warnings), "mistyped") {
		t.Errorf("Info = %+v, %v; want a warning", info, err)
	}
}

func TestLazyOpen(t *testing.T) {
	var connections atomic.Int64
	cfg := Config{Topic: "users", Lazy: true, Timeout: 100 * time.Millisecond, URL: serveControl(t, func(net.Conn) { connections.Add(1) })}
	ctx := t.Context()
	l, err := Open(ctx, cfg)
	if err != nil || connections.Load() != 0 {
		t.Fatalf("Open = %v, after %d connections", err, connections.Load())
	}
	defer l.Close()
	_, infoErr := l.Info(ctx)
	_, endErr := l.End(ctx)
	_, appendErr := l.Append(ctx, 0, []log.Record{{Key: []byte("k")}}, nil)
	readErr := l.Read(ctx, log.Position{}, nil, func(*log.Batch) error { return nil })
	for call, err := range map[string]error{"Info": infoErr, "End": endErr, "Append": appendErr, "Read": readErr} {
		if !errors.Is(err, log.ErrUnavailable) {
			t.Errorf("%s = %v, want ErrUnavailable", call, err)
		}
	}
	cfg.Topic = "no/topic"
	if _, err := Open(ctx, cfg); err == nil {
		t.Error("a lazy Open took a bad name")
	}
}

func TestServersThatAreNoUse(t *testing.T) {
	answering := func(answer func(net.Conn)) Config {
		return Config{Topic: "users", Token: fixedToken, Timeout: 300 * time.Millisecond, URL: serveControl(t, func(c net.Conn) {
			answer(c)
			_, _ = io.Copy(io.Discard, c)
		})}
	}
	silent := answering(func(net.Conn) {})
	for want, cfg := range map[string]Config{
		"in time":  silent,
		"protocol": answering(func(c net.Conn) { _, _ = io.WriteString(c, "HTTP/1.1 400 Bad Request\r\n\r\n") }),
		"not [token]": answering(func(c net.Conn) {
			_ = wire.WriteFrame(c, &pb.Command{Body: &pb.Command_Failure{Failure: &pb.Failure{Reason: []byte("not hunter2")}}})
		}),
	} {
		_, err := Open(t.Context(), cfg)
		if !errors.Is(err, log.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("Open = %v, want ErrUnavailable without the token", err)
		}
		// The last attempt may have met a timeout instead.
		if !errors.Is(err, errSilent) && !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("Open = %v, want %q", err, want)
		}
	}
	silent.Timeout = time.Hour
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := Open(ctx, silent); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Open = %v, want the context's error", err)
	}
}

func TestAdminRedirectsKeepTheTokenUnlessTheyDropTLS(t *testing.T) {
	owner := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, r.Header.Get("Authorization") == "Bearer hunter2")
	}))
	defer owner.Close()
	redirect := http.RedirectHandler(owner.URL, http.StatusTemporaryRedirect)
	for server, want := range map[*httptest.Server]error{httptest.NewServer(redirect): nil, httptest.NewTLSServer(redirect): log.ErrDenied} {
		cfg := Config{URL: "pulsar://127.0.0.1", AdminURL: server.URL, Token: fixedToken}
		if server.TLS != nil {
			cfg.TLS = server.Client().Transport.(*http.Transport).TLSClientConfig
		}
		c, err := newCluster(cfg)
		if err != nil {
			t.Fatal(err)
		}
		var arrived bool
		if err := c.admin.getJSON(t.Context(), "persistent://t/n/users", "stats", &arrived); !errors.Is(err, want) || arrived != (want == nil) {
			t.Errorf("through %s: %v, and the token arrived: %v", server.URL, err, arrived)
		}
		c.close()
		server.Close()
	}
}

func TestCreateNeedsTheAdminURL(t *testing.T) {
	err := Create(t.Context(), Config{URL: "pulsar://127.0.0.1", Topic: "users"}, log.CreateOptions{})
	if err == nil || !strings.Contains(err.Error(), "admin URL") {
		t.Errorf("Create = %v", err)
	}
}
