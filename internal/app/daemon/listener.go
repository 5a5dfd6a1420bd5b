package daemon

import (
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"

	"github.com/tabled/tabled/internal/app/daemon/api"
)

const fewFiles = "the daemon keeps its last open files for its tables; close some connections, or raise its limit with ulimit -n"

// sparingListener turns clients away before they take the descriptors that tables need.
type sparingListener struct {
	net.Listener
	refusal string // empty under TLS, where it would take a handshake
	warn    func()
}

// sparing wraps a front's listener. refusal is what a client of that front understands.
func (a access) sparing(listener net.Listener, refusal string, logger *slog.Logger) net.Listener {
	if a.tls != nil {
		refusal = ""
	}
	return sparingListener{listener, refusal, sync.OnceFunc(func() { logger.Warn("turning clients away", "address", listener.Addr(), "cause", fewFiles) })}
}

func (l sparingListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil || !takesSpareFile(conn) {
			return conn, err
		}
		l.warn()
		_, _ = conn.Write([]byte(l.refusal)) // it fits an empty socket
		_ = conn.Close()
	}
}

const redisRefusal = "-ERR max number of clients reached: " + fewFiles + "\r\n"

func httpRefusal() string {
	problem := api.ProblemOf(fmt.Errorf("%w: %s", api.ErrBusy, fewFiles))
	body, _ := api.Marshal(problem) // which has only text and numbers
	return fmt.Sprintf("HTTP/1.1 %d %s\r\nContent-Type: application/problem+json\r\nRetry-After: 1\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s",
		problem.Status, http.StatusText(problem.Status), len(body), body)
}
