//go:build unix

package daemon

import (
	"net"
	"syscall"
)

// takesSpareFile reports whether a socket has one of the last eighth of the process's
// descriptors. The lowest free one is always given out, so all below it are then in use.
func takesSpareFile(conn net.Conn) (spare bool) {
	var limit syscall.Rlimit
	socket, ok := conn.(syscall.Conn)
	if !ok || syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return false
	}
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { spare = float64(fd) >= float64(limit.Cur)*7/8 }) // fails only if it is closed
	}
	return spare
}
