package redis

import (
	"net"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The calls here never wait, so they are raw: the scheduler is not told of them, and wakes
// no other thread to stand in. With that and one read less for each command, GET goes from
// three quarters of Redis's rate to about nine tenths.

// writeSocket returns how much a socket has taken, or -1.
func writeSocket(fd uintptr, data []byte) int {
	n, _, _ := unix.RawSyscall(unix.SYS_WRITE, fd, uintptr(unsafe.Pointer(unsafe.SliceData(data))), uintptr(len(data)))
	return int(n)
}

// receive feeds in from a socket until either ends.
//
// An ordinary read first tries the socket, which is empty just after a reply, and only then
// waits. TCP_INQ makes each read say whether more is there, or the peer's FIN. All of it
// happens in one call of RawConn.Read, since a new call forgets what has arrived meanwhile.
func receive(socket net.Conn, in *input) {
	raw := withQueueLength(socket)
	if raw == nil {
		in.readFrom(socket)
		return
	}
	var r socketReader
	_ = raw.Read(func(fd uintptr) (done bool) { // any error ends the connection
		for {
			n, more, errno := r.read(fd, in.room())
			switch {
			case errno == unix.EAGAIN:
				return false
			case errno == unix.EINTR:
				continue
			case errno != 0 || n == 0:
				return true
			}
			// A reset does not count as more, but sending finds it.
			if sent := in.took(n); !in.ready() {
				return true
			} else if sent && !more {
				return false
			}
		}
	})
}

// withQueueLength turns on TCP_INQ. It returns nil under TLS, or if the kernel lacks that.
func withQueueLength(socket net.Conn) syscall.RawConn {
	o, ok := socket.(*outbox)
	if !ok {
		return nil
	}
	tcp, ok := o.Conn.(*net.TCPConn)
	if !ok {
		return nil
	}
	var refused error
	raw, err := tcp.SyscallConn()
	if err != nil || raw.Control(func(fd uintptr) { refused = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_INQ, 1) }) != nil || refused != nil {
		return nil
	}
	return raw
}

// socketReader holds the arguments of recvmsg.
type socketReader struct {
	message unix.Msghdr
	data    unix.Iovec
	control struct {
		unix.Cmsghdr
		queued int32
	}
}

func (r *socketReader) read(fd uintptr, into []byte) (n int, more bool, _ syscall.Errno) {
	r.data.Base, r.control.queued = &into[0], 1
	r.data.SetLen(len(into))
	r.message = unix.Msghdr{Iov: &r.data, Iovlen: 1, Control: (*byte)(unsafe.Pointer(&r.control))}
	r.message.SetControllen(int(unsafe.Sizeof(r.control)))
	got, _, errno := unix.RawSyscall(unix.SYS_RECVMSG, fd, uintptr(unsafe.Pointer(&r.message)), 0)
	r.data.Base = nil // so that a large buffer can go
	return int(got), r.control.queued != 0, errno
}
