package kafka

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tabled/tabled/internal/overlap"
	"github.com/tabled/tabled/log"
)

func TestAHeadStartThatWaitsTooLongIsSentAgain(t *testing.T) {
	for wait, wantUnfinished := range map[time.Duration]int32{time.Second: 0, time.Minute: 1} {
		synctest.Test(t, func(t *testing.T) {
			broker := new(scriptedBroker)
			l, write := broker.open(t)
			turn := overlap.Turn{Log: l, Wait: func() error {
				if time.Sleep(wait); broker.batches.Load() != 1 || broker.unfinished.Load() != wantUnfinished {
					t.Errorf("after %v, the broker has %d batches and %d unfinished requests", wait, broker.batches.Load(), broker.unfinished.Load())
				}
				return nil
			}}
			err := errors.Join(write(t.Context()), write(overlap.With(t.Context(), turn)))
			if synctest.Wait(); err != nil || broker.batches.Load() != 2 || broker.unfinished.Load() != wantUnfinished {
				t.Errorf("after %v, got %v, with %d batches and %d unfinished requests", wait, err, broker.batches.Load(), broker.unfinished.Load())
			}
		})
	}
}

func TestAnInterruptedHeadStartIsStoredOnlyIfItSaysSo(t *testing.T) {
	type interruptions struct{ cancel, closeLog, hangUp func() }
	errEarlier := errors.New("the batch before failed")
	for name, c := range map[string]struct {
		meanwhile func(interruptions)
		turn      error
		want      error
	}{
		"the batch before fails": {func(interruptions) {}, errEarlier, errEarlier},
		"the caller gives up":    {func(i interruptions) { i.cancel() }, nil, context.Canceled},
		"the log is closed":      {func(i interruptions) { i.closeLog() }, nil, log.ErrClosed},
		"the broker hangs up":    {func(i interruptions) { i.hangUp() }, nil, nil},
	} {
		for _, secure := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, TLS %t", name, secure), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					broker := new(scriptedBroker)
					var newest atomic.Value
					server, client := tlsPair(t)
					cfg := served(func(socket net.Conn) {
						if newest.Store(socket); secure {
							socket = tls.Server(socket, server)
						}
						broker.serve(socket)
					})
					if secure {
						cfg.TLS = client
					}
					l, write := broker.openWith(t, cfg)
					if err := write(t.Context()); err != nil {
						t.Fatal(err)
					}
					ctx, cancel := context.WithCancel(t.Context())
					defer cancel()
					err := write(overlap.With(ctx, overlap.Turn{Log: l, Wait: func() error {
						c.meanwhile(interruptions{cancel, func() { _ = l.Close() }, func() { _ = newest.Load().(net.Conn).Close() }})
						synctest.Wait()
						return c.turn
					}}))
					if !errors.Is(err, c.want) || errors.Is(err, log.ErrUnknownOutcome) {
						t.Errorf("got %v, want only %v", err, c.want)
					}
					synctest.Wait()
					if again, cut := broker.batches.Load()-1, broker.unfinished.Load(); again > 1 || (again == 1) != (err == nil) || cut != 1 {
						t.Errorf("after %v, the broker has the batch %d times, and %d unfinished requests", err, again, cut)
					}
				})
			})
		}
	}
}

// tlsPair returns the settings of a server named "broker", and of a client that trusts it.
func tlsPair(t *testing.T) (server, client *tls.Config) {
	t.Helper()
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{DNSNames: []string{"broker"}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		t.Fatal(err)
	}
	client = &tls.Config{RootCAs: x509.NewCertPool()}
	client.RootCAs.AddCert(certificate)
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}, client
}
