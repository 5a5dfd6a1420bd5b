package backend

import (
	"fmt"
	"strings"
	"testing"
)

func TestParsePulsar(t *testing.T) {
	for where, want := range map[string]string{
		"pulsar://a":                                    "pulsar://a   false",
		"pulsar+ssl://a,[::1], b:2/":                    "pulsar+ssl://a,[::1],b:2   false",
		"pulsar://a:1/t/n/?admin=http://b:2/":           "pulsar://a:1 t/n http://b:2/ false",
		"pulsar://a:1?admin=https%3A%2F%2Fb%2Fp":        "pulsar://a:1  https://b/p false",
		"pulsar://a:1?trust-encoding=on&admin=http://b": "pulsar://a:1  http://b true",

		"pulsar://a:1/secret":                      "",
		"pulsar://a:1/t/n/secret":                  "",
		"pulsar://me:secret@a:1":                   "",
		"pulsar://a:1?token=secret":                "",
		"pulsar://a:1?secret%zz":                   "",
		"pulsar://a:1?admin=":                      "",
		"pulsar://a:1?admin=b:8080":                "",
		"pulsar://a:1?admin=http://me:secret%40b":  "",
		"pulsar://a:1?admin=http://b?token=secret": "",
		"pulsar://a?admin=http://b&admin=http://c": "",
		"pulsar://a:1?trust-encoding=secret":       "",
	} {
		scheme, address, _ := strings.Cut(where, "://")
		cfg, err := parsePulsar(scheme, address)
		if err != nil {
			if want != "" || strings.Contains(err.Error(), "secret") {
				t.Errorf("%s: %v", where, err)
			}
		} else if got := fmt.Sprintf("%s %s %s %t", cfg.URL, cfg.Namespace, cfg.AdminURL, cfg.TrustEncoding); got != want {
			t.Errorf("%s gives %q, want %q", where, got, want)
		}
	}
}

func TestPulsarRefusesSecurityThatItWouldIgnore(t *testing.T) {
	for want, security := range map[string]Security{"pulsar+ssl://": {UseTLS: true}, "Kafka alone": {Username: "me"}} {
		if _, err := openPulsar("pulsar", "a", security); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
