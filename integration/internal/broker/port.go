package broker

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
)

// The ports lie below those that systems give to outgoing connections, so that
// no client takes the port of a node while the node is down.
const firstPort, portCount = 12000, 20000

var handedOut sync.Map // of addresses

// FreeAddress returns a loopback host:port that it has just listened on and
// closed. It never returns the same one twice.
func FreeAddress() (string, error) {
	var err error
	for range 100 {
		address := fmt.Sprintf("127.0.0.1:%d", firstPort+rand.IntN(portCount))
		if _, taken := handedOut.LoadOrStore(address, true); taken {
			continue
		}
		var listener net.Listener
		if listener, err = net.Listen("tcp", address); err == nil {
			return address, listener.Close()
		}
	}
	return "", fmt.Errorf("no free loopback port: %w", err)
}
