package redis

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tabled/tabled/internal/testkit/resp"
)

var withTokens = Config{ReadTokens: []string{"r"}, WriteTokens: []string{"w"}}

func TestTokens(t *testing.T) {
	f := start(t, withTokens)
	u := f.dial()
	for name, c := range commands {
		if !c.has(beforeAuth) {
			u.runs(name + " t:a => -NOAUTH...")
		}
	}
	u.runs("HELLO 3 => -NOAUTH...\n AUTH x => -WRONGPASS...\n GET t:a => -NOAUTH...\n AUTH r => +OK\n GET t:a => $nil")
	for name, c := range commands {
		if c.has(writes) {
			u.runs(name + strings.Repeat(" t:a", c.least) + " => -NOPERM...")
		}
	}
	u.runs(`
		MULTI => +OK
		SET t:a 1 => -NOPERM...
		EXEC => -EXECABORT...
		HELLO 3 AUTH default w => %["server" "redis" "version" "7.4.0" "proto" :3...
		SET t:a 1 => +OK`)
}

func TestReadOnly(t *testing.T) {
	start(t, Config{ReadOnly: true}).dial().runs("SET t:a 1 => -NOPERM the daemon is read-only\n GET t:a => $nil")
}

func TestTLS(t *testing.T) {
	web := httptest.NewTLSServer(nil) // for its certificate
	web.Close()
	f := start(t, Config{}, func(f *fixture) { f.tls = &tls.Config{Certificates: web.TLS.Certificates} })
	conn, err := tls.Dial("tcp", f.address, web.Client().Transport.(*http.Transport).TLSClientConfig)
	check(t, err)
	defer conn.Close()
	user{resp.Over(conn), t}.runs("SET t:a 1 => +OK\n GET t:a => \"1\"")
	plain := f.dial()
	check(t, plain.Send([]string{"PING"}))
	plain.isCutOff()
}

func TestBrowserDoesNothing(t *testing.T) {
	f := start(t, Config{})
	for _, method := range []string{"POST", "GET", "OPTIONS", "SET"} {
		u := f.dial()
		_, err := u.Write([]byte(method + " /t:a HTTP/1.1\r\nHost: localhost\r\n\r\nSET t:a 1\r\n"))
		check(t, err)
		u.isCutOff()
	}
	f.dial().runs("DBSIZE => :0")
}

func TestLimitsBeforeAuth(t *testing.T) {
	f := start(t, withTokens, func(f *fixture) { f.server.limits.auth = 2 * time.Second })
	known := f.dial()
	known.runs("AUTH w => +OK")
	idle := f.dial()
	for _, input := range []string{"*11\r\n", "*2\r\n$4\r\nAUTH\r\n$20000\r\n"} {
		u := f.dial()
		_, err := u.Write([]byte(input))
		check(t, err)
		u.hears("-ERR Protocol error...")
		u.isCutOff()
	}
	idle.isCutOff()
	known.runs("PING => +PONG")
}

func TestLimits(t *testing.T) {
	f := start(t, Config{}, func(f *fixture) {
		l := &f.server.limits
		l.connections, l.queued.count, l.reply = 1, 2, 100
	})
	f.dial().runs(`
		SET t:a ` + strings.Repeat("v", 60) + ` => +OK
		MGET t:a t:a => -ERR the reply would pass the limit...
		WATCH t:1 t:2 t:3 => -ERR a connection may watch 2 keys...
		MULTI => +OK
		SET t:b 1 => +QUEUED
		SET t:b 2 => +QUEUED
		SET t:b 3 => -ERR a transaction is limited...
		EXEC => -EXECABORT...
		GET t:b => $nil`)
	second := f.dial()
	second.hears("-ERR max number of clients reached")
	second.isCutOff()
}

func TestPipelineMayBeSentBeforeAnyReplyIsRead(t *testing.T) {
	u := start(t, Config{}).dial()
	const commands = 200 // more both ways than sockets hold
	text := strings.Repeat("v", 100_000)
	check(t, u.Send(slices.Repeat([][]string{{"ECHO", text}}, commands)...))
	for range commands {
		if got, err := u.Receive(); err != nil || got.Text != text {
			t.Fatal(len(got.Text), err)
		}
	}
}

// The command and the end of the stream may arrive together, or the command and a reset.
func TestClientThatHangsUpAtOnceIsForgotten(t *testing.T) {
	f := start(t, Config{})
	for i := range 300 {
		socket, err := net.Dial("tcp", f.address)
		check(t, err)
		tcp := socket.(*net.TCPConn)
		_, err = tcp.Write([]byte([]string{"PING\r\n", "PING\r\n", "*1\r\n"}[i%3]))
		check(t, err)
		if i%3 > 0 {
			check(t, errors.Join(tcp.SetLinger(0), tcp.Close()))
			continue
		}
		check(t, errors.Join(tcp.CloseWrite(), tcp.SetDeadline(time.Now().Add(time.Minute))))
		if all, err := io.ReadAll(tcp); err != nil || string(all) != "+PONG\r\n" {
			t.Fatalf("got %q, %v", all, err)
		}
		check(t, tcp.Close())
	}
	u := f.dial()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if info, err := u.Do("INFO"); strings.Contains(info.Text, "connected_clients:1\r\n") {
			return
		} else if err != nil || time.Now().After(deadline) {
			t.Fatal(info.Text, err)
		}
	}
}

func TestClientThatHoldsMostIsCutOffWhenAllHoldTooMuch(t *testing.T) {
	f := start(t, Config{}, func(f *fixture) { f.server.limits.held = 4 << 20 })
	large := strings.Repeat("v", 1<<20)
	modest := f.dial()
	modest.runs("MULTI => +OK\nSET t:a " + large + " => +QUEUED")
	for name, command := range map[string][]string{"unread replies": {"ECHO", large}, "a transaction": {"SET", "t:b", large}} {
		u := f.dial()
		if name == "a transaction" {
			u.runs("MULTI => +OK")
		}
		var err error
		for sent := 0; err == nil && sent < 28; sent++ { // which is within its own limit for replies
			err = u.Send(command)
		}
		for received := 0; err == nil && received < 28; received++ {
			_, err = u.Receive()
		}
		if !resp.IsHangUp(err) {
			t.Errorf("%s: %v", name, err)
		}
	}
	modest.runs("DISCARD => +OK")
}

func TestClientThatNeverReadsIsCutOff(t *testing.T) {
	u := start(t, Config{}, func(f *fixture) { f.server.limits.unsent, f.server.limits.send = 1<<10, 100*time.Millisecond }).dial()
	var err error
	for sent := 0; err == nil && sent < 1000; sent++ {
		err = u.Send([]string{"ECHO", strings.Repeat("v", 100_000)})
	}
	if !resp.IsHangUp(err) {
		t.Errorf("after 100 MB: %v", err)
	}
}
