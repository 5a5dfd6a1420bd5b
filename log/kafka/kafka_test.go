package kafka

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tabled/tabled/log"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// served returns a Config whose every connection is to serve, in memory.
func served(serve func(net.Conn)) Config {
	return Config{Brokers: []string{"broker:9092"}, Topic: "t", Dial: func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go func() {
			defer server.Close()
			serve(server)
		}()
		return client, nil
	}}
}

func silent(c net.Conn) { _, _ = io.Copy(io.Discard, c) }

func TestBadConfig(t *testing.T) {
	for want, change := range map[string]func(*Config){
		"no Kafka broker": func(c *Config) { c.Brokers = nil },
		"1 of 1":          func(c *Config) { c.Brokers = []string{"broker"} },
		"2 of 2":          func(c *Config) { c.Brokers = append(c.Brokers, "user:secret@broker:9092") },
		"topic name":      func(c *Config) { c.Topic = "a b" },
		"compression":     func(c *Config) { c.Compression = "zip" },
		"ID prefix":       func(c *Config) { c.TransactionalIDPrefix = strings.Repeat("p", 201) },
		"UTF-8":           func(c *Config) { c.TransactionalIDPrefix = "\xff" },
		"negative":        func(c *Config) { c.Timeout = -1 },
	} {
		cfg := served(silent)
		change(&cfg)
		if _, err := Open(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want an error about %q", err, want)
		}
	}
}

func TestConditionalRefusalSaysWhy(t *testing.T) {
	cfg := served(silent)
	cfg.Lazy = true
	lg, err := Open(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	defer lg.Close()
	_, err = lg.Append(t.Context(), 0, []log.Record{{Key: []byte("k")}}, func(context.Context, log.Position) error { return nil })
	for _, want := range []string{"read_committed", "Config.Transactions", "?transactions=on"} {
		if !errors.Is(err, log.ErrRefused) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a refusal that names %s", err, want)
		}
	}
}

func TestUnreachableBroker(t *testing.T) {
	refusing := served(silent)
	refusing.Dial = func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("connection refused") }
	for want, cfg := range map[string]Config{
		"refused": refusing,
		"timeout": served(silent),
		"not Kafka's": served(func(c net.Conn) {
			_, _ = c.Read(make([]byte, 1024))
			_, _ = io.WriteString(c, "HTTP/1.1 400 Bad Request\r\n\r\n")
			silent(c)
		}),
	} {
		cfg.Timeout = time.Second
		if want == "timeout" {
			cfg.Timeout = 20 * time.Millisecond
		}
		_, openErr := Open(t.Context(), cfg)
		_, topicsErr := Topics(t.Context(), cfg)
		for _, err := range []error{openErr, topicsErr, Create(t.Context(), cfg, log.CreateOptions{})} {
			if !errors.Is(err, log.ErrUnavailable) || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "broker:9092") {
				t.Errorf("got %v, want ErrUnavailable with the address and %q", err, want)
			}
		}
	}
}

func TestCancelInterruptsARequest(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cfg := served(func(c net.Conn) {
		_, _ = c.Read(make([]byte, 1024))
		cancel()
		silent(c)
	})
	cfg.Timeout = time.Hour
	if _, err := Open(ctx, cfg); !errors.Is(err, context.Canceled) {
		t.Errorf("Open = %v", err)
	}
}

func TestSettings(t *testing.T) {
	topic := func(policy, retentionMs string) map[string]string {
		return map[string]string{"cleanup.policy": policy, "delete.retention.ms": "1000", "retention.ms": retentionMs, "retention.bytes": "-1"}
	}
	second := retention{period: time.Second}
	for _, test := range []struct {
		values   map[string]string
		given    time.Duration
		want     retention
		warnings []log.WarningCode
	}{
		{topic("compact", "5"), time.Hour, second, nil},
		{topic("compact,delete", "-1"), 0, second, nil},
		{topic("compact,delete", "5"), 0, second, []log.WarningCode{log.WarnKeysExpire}},
		{topic("delete", "-1"), 0, second, []log.WarningCode{log.WarnNotCompacted}},
		{nil, 0, retention{24 * time.Hour, testNonce}, []log.WarningCode{log.WarnSettingsUnknown}},
		{nil, time.Second, second, nil},
	} {
		set := parseSettings(test.values, Config{Topic: "t", TombstoneRetention: test.given}, testNonce)
		var codes []log.WarningCode
		for _, w := range set.warnings {
			codes = append(codes, w.Code)
		}
		if set.retention != test.want || !slices.Equal(codes, test.warnings) {
			t.Errorf("%v gave %+v and %v, want %+v and %v", test.values, set.retention, codes, test.want, test.warnings)
		}
	}
	if set := parseSettings(map[string]string{"delete.retention.ms": "9223372036854775807"}, Config{}, testNonce); set.retention.period < 200*365*24*time.Hour {
		t.Errorf("the longest retention became %v", set.retention.period)
	}
}

func TestLazyOpen(t *testing.T) {
	dials := 0
	cfg := Config{Brokers: []string{"broker:9092"}, Topic: "t", Lazy: true, Timeout: time.Hour}
	cfg.Dial = func(context.Context, string, string) (net.Conn, error) {
		dials++
		return nil, errors.New("connection refused")
	}
	ctx := t.Context()
	l, err := Open(ctx, cfg)
	if err != nil || dials != 0 {
		t.Fatalf("Open = %v, after %d dials", err, dials)
	}
	for _, want := range []error{log.ErrUnavailable, log.ErrClosed} {
		_, infoErr := l.Info(ctx)
		_, endErr := l.End(ctx)
		_, appendErr := l.Append(ctx, 0, []log.Record{{Key: []byte("k")}}, nil)
		for _, err := range []error{infoErr, endErr, appendErr, l.Read(ctx, log.Position{}, nil, nil)} {
			if !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
		}
		if err := l.Close(); err != nil {
			t.Error(err)
		}
	}
}
