//go:build !linux

package redis

import "net"

// receive feeds in from a socket until either ends.
func receive(socket net.Conn, in *input) { in.readFrom(socket) }
