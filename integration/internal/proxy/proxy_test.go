package proxy_test

import (
	"io"
	"net"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tabled/tabled/integration/internal/proxy"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// connect returns a proxy and the two ends of one working connection through it.
func connect(t *testing.T) (p *proxy.Proxy, client, server net.Conn) {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	defer listener.Close()
	p, err = proxy.Start(listener.Addr().String())
	must(err)
	t.Cleanup(p.Close)
	client, err = net.Dial("tcp", p.Addr())
	must(err)
	server, err = listener.Accept()
	must(err)
	t.Cleanup(func() { _, _ = client.Close(), server.Close() })
	_, err = client.Write([]byte{0})
	must(err)
	_, err = server.Read(make([]byte, 1))
	must(err)
	return p, client, server
}

func wantRest(t *testing.T, c net.Conn, want string) {
	t.Helper()
	_ = c.SetDeadline(time.Now().Add(time.Minute))
	if got, err := io.ReadAll(c); string(got) != want || err != nil {
		t.Errorf("read %q and %v, want %q and the end", got, err, want)
	}
}

func TestCut(t *testing.T) {
	p, client, server := connect(t)
	p.Cut()
	wantRest(t, client, "")
	wantRest(t, server, "")
	if got := p.Counts(); got != (proxy.Counts{Cut: 1}) {
		t.Errorf("Counts = %+v", got)
	}
}

func TestHalfAnswer(t *testing.T) {
	p, client, server := connect(t)
	p.HalfAnswer()
	_, _ = io.WriteString(server, "answer")
	wantRest(t, client, "ans")
	if got := p.Counts(); got != (proxy.Counts{Halved: 1}) {
		t.Errorf("Counts = %+v", got)
	}
}

func TestStalledRequestOutlivesItsClient(t *testing.T) {
	p, client, server := connect(t)
	p.Stall(200 * time.Millisecond)
	_, _ = io.WriteString(client, "late")
	_ = client.Close()
	wantRest(t, server, "late")
}

func TestCloseEndsAStall(t *testing.T) {
	p, client, server := connect(t)
	p.Stall(time.Hour)
	_, _ = io.WriteString(client, "held")
	for p.Counts().Stalled == 0 {
		time.Sleep(time.Millisecond)
	}
	p.Close()
	wantRest(t, server, "")
}
