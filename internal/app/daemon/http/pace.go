package http

import (
	"net/http"
	"sync"
	"time"
)

const pieceBytes = 64 << 10

// pacedWriter drops a client that stops reading. A deadline runs only during a
// write, since HTTP/2 would otherwise end a quiet watch when it passed.
type pacedWriter struct {
	http.ResponseWriter
	control      http.ResponseController
	stall, grace time.Duration

	mu                         sync.Mutex
	writing, hurried, finished bool
	end                        time.Time // of all writing, once hurried
}

// pace also starts the clock of the body, which net/http reads from even after
// a refusal.
func pace(w http.ResponseWriter, r *http.Request, l limits) *pacedWriter {
	p := &pacedWriter{ResponseWriter: w, control: *http.NewResponseController(w), stall: l.stall, grace: l.grace}
	if r.ContentLength != 0 {
		_ = p.control.SetReadDeadline(time.Now().Add(l.body))
	}
	return p
}

func (p *pacedWriter) Write(data []byte) (written int, err error) {
	defer p.setWriting(false)
	for written < len(data) && err == nil {
		p.setWriting(true)
		var n int
		n, err = p.ResponseWriter.Write(data[written:min(len(data), written+pieceBytes)])
		written += n
	}
	return written, err
}

// writeLast ends an answer. A short one is all under the deadline of [pacedWriter.finish].
func (p *pacedWriter) writeLast(data []byte) {
	if len(data) > pieceBytes {
		_, _ = p.Write(data) // there is nobody left to tell
		return
	}
	p.finish()
	_, _ = p.ResponseWriter.Write(data)
}

func (p *pacedWriter) Flush() {
	defer p.setWriting(false)
	p.setWriting(true)
	_ = p.control.Flush() // the next write fails too
}

func (p *pacedWriter) Unwrap() http.ResponseWriter { return p.ResponseWriter }

// finish bounds the flush that net/http makes after the handler.
func (p *pacedWriter) finish() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.finished {
		p.finished = true
		p.armLocked()
	}
}

// hurry leaves the client only the grace for all the rest, counted from the
// write in progress or else the next. It is safe after the handler has returned.
func (p *pacedWriter) hurry() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.hurried = true; p.writing {
		p.armLocked()
	}
}

func (p *pacedWriter) setWriting(writing bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.writing = writing; writing {
		p.armLocked()
	} else {
		_ = p.control.SetWriteDeadline(time.Time{})
	}
}

func (p *pacedWriter) armLocked() {
	deadline := time.Now().Add(p.stall)
	if p.hurried {
		if p.end.IsZero() {
			p.end = time.Now().Add(p.grace)
		}
		deadline = p.end
	}
	_ = p.control.SetWriteDeadline(deadline)
}
