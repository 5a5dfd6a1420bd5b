package redis

import (
	"strconv"
	"strings"
	"unicode"
)

// encoder gathers replies in one version of the protocol.
type encoder struct {
	buf   []byte
	resp3 bool
	// room, unless zero, is the size past which strings are left out, and overflowed is set.
	room       int
	overflowed bool
}

func (e *encoder) header(kind byte, n int64) {
	e.buf = append(strconv.AppendInt(append(e.buf, kind), n, 10), '\r', '\n')
}

func (e *encoder) status(text string) {
	e.buf = append(append(append(e.buf, '+'), text...), '\r', '\n')
}

func (e *encoder) ok()             { e.status("OK") }
func (e *encoder) integer(n int64) { e.header(':', n) }
func (e *encoder) count(n int)     { e.header(':', int64(n)) }
func (e *encoder) array(n int)     { e.header('*', int64(n)) }

func (e *encoder) boolean(b bool) {
	if b {
		e.integer(1)
	} else {
		e.integer(0)
	}
}

// failure keeps a key in the message from ending the line, or from steering a terminal.
func (e *encoder) failure(err error) {
	text := strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, errorText(err))
	e.buf = append(append(append(e.buf, '-'), text...), '\r', '\n')
}

func appendBulk[T string | []byte](e *encoder, value T) {
	if e.room > 0 && len(e.buf)+len(value) > e.room {
		e.overflowed = true
		return
	}
	e.header('$', int64(len(value)))
	e.buf = append(append(e.buf, value...), '\r', '\n')
}

func (e *encoder) bulk(value []byte) { appendBulk(e, value) }

// text writes each value as a string of its own.
func (e *encoder) text(values ...string) {
	for _, value := range values {
		appendBulk(e, value)
	}
}

func (e *encoder) list(values ...string) {
	e.array(len(values))
	e.text(values...)
}

// value writes a row's value, or null.
func (e *encoder) value(r row) {
	if r.exists {
		e.bulk(r.value)
	} else {
		e.null()
	}
}

func (e *encoder) null()      { e.nullOf('$') }
func (e *encoder) nullArray() { e.nullOf('*') }

func (e *encoder) nullOf(kind byte) {
	if e.resp3 {
		e.buf = append(e.buf, "_\r\n"...)
	} else {
		e.header(kind, -1)
	}
}

// pairs starts a map.
func (e *encoder) pairs(n int) {
	if e.resp3 {
		e.header('%', int64(n))
	} else {
		e.array(2 * n)
	}
}

// push starts a message that answers no command.
func (e *encoder) push(n int) {
	if e.resp3 {
		e.header('>', int64(n))
	} else {
		e.array(n)
	}
}
