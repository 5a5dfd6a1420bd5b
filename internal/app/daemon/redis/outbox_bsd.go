//go:build unix && !linux

package redis

import "syscall"

// writeSocket returns how much a socket that never waits has taken, or -1.
func writeSocket(fd uintptr, data []byte) int {
	n, _ := syscall.Write(int(fd), data)
	return n
}
