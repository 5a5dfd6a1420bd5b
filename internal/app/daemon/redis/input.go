package redis

import (
	"io"
	"time"
)

// A connection's input buffer doubles while reads fill it, up to busyBuffer, and
// beyond that only for one long command.
const (
	firstBuffer = 4 << 10
	busyBuffer  = 256 << 10
)

// input is what a client has sent and is not yet answered.
type input struct {
	*conn
	buf      []byte
	parser   parser
	counted  int
	stranger *time.Timer // runs until the client has a permission, and is then nil
}

// ready reports whether to read on. It lifts a stranger's limits once they have ceased to apply.
func (in *input) ready() bool {
	if in.stranger != nil && in.permission != mayNothing {
		in.stranger.Stop()
		in.stranger = nil
		in.outbox.setLimit(in.server.limits.unsent)
	}
	return !in.quitting && !in.server.stopping.Load() && in.ctx.Err() == nil
}

// room is where the next read goes. It is never empty.
func (in *input) room() []byte { return in.buf[len(in.buf):cap(in.buf)] }

// took answers what a read of some bytes has completed, and reports whether it sent anything.
func (in *input) took(n int) (sent bool) {
	in.buf = in.buf[:len(in.buf)+n]
	rest, sent := in.answerAll(&in.parser, in.buf)
	switch size := cap(in.buf); {
	case len(rest) == size, len(in.buf) == size && size < busyBuffer && in.stranger == nil:
		in.buf = append(make([]byte, 0, 2*size), rest...)
	case len(rest) == 0 && size > busyBuffer:
		in.buf, in.parser = make([]byte, 0, firstBuffer), parser{}
	case len(rest) < len(in.buf):
		in.buf = append(in.buf[:0], rest...)
	}
	in.account.set(&in.counted, max(cap(in.buf)-busyBuffer, 0)+in.multi.queuedBytes+in.multi.watchedBytes)
	return sent
}

// readFrom reads until either ends.
func (in *input) readFrom(socket io.Reader) {
	for {
		n, err := socket.Read(in.room())
		if n == 0 && err != nil {
			return
		}
		if in.took(n); !in.ready() {
			return
		}
	}
}
