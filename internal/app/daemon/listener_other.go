//go:build !unix

package daemon

import "net"

// takesSpareFile is false, since sockets do not count against a limit on files here.
func takesSpareFile(net.Conn) bool { return false }
