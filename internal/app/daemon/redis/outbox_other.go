//go:build !unix

package redis

import "net"

// immediateWriter writes nothing, since any write may wait here.
func immediateWriter(net.Conn) func([]byte) int { return func([]byte) int { return 0 } }
