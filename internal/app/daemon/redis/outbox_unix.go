//go:build unix

package redis

import (
	"net"
	"syscall"
)

// immediateWriter returns a function that writes as much as a socket takes without waiting.
// It leaves an error for an ordinary write to find.
func immediateWriter(socket net.Conn) func([]byte) int {
	var raw syscall.RawConn
	if s, ok := socket.(syscall.Conn); ok {
		raw, _ = s.SyscallConn()
	}
	if raw == nil {
		return func([]byte) int { return 0 }
	}
	var pending []byte
	var written int
	write := func(fd uintptr) bool {
		written = writeSocket(fd, pending)
		return true
	}
	return func(data []byte) int {
		pending, written = data, 0
		_ = raw.Write(write)
		pending = nil
		return max(written, 0)
	}
}
