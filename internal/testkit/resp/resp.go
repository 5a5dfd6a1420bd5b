// Package resp is a client of the Redis protocol that keeps each reply's exact type,
// for tests that compare them.
package resp

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"time"
)

// patience is the longest that a call waits.
const patience = time.Minute

// Reply is one value.
type Reply struct {
	// Kind is its first byte on the wire.
	Kind byte
	// Text is a string's contents, or else the rest of the first line.
	Text  string
	Null  bool
	Items []Reply
}

// String writes a reply as `+OK`, `:1`, `"text"`, `$nil` or `*[:1 :2]`.
func (r Reply) String() string {
	switch {
	case r.Null:
		return string(r.Kind) + "nil"
	case r.Kind == '$':
		return strconv.Quote(r.Text)
	case r.Items != nil:
		return string(r.Kind) + fmt.Sprint(r.Items)
	}
	return string(r.Kind) + r.Text
}

// Client is one connection.
type Client struct {
	net.Conn
	in *bufio.Reader
}

// Dial connects without TLS.
func Dial(address string) (*Client, error) {
	conn, err := net.Dial("tcp", address)
	return Over(conn), err
}

// Over returns a client that owns a connection.
func Over(conn net.Conn) *Client { return &Client{conn, bufio.NewReader(conn)} }

// Encode returns commands as a client sends them.
func Encode(commands ...[]string) (wire []byte) {
	for _, args := range commands {
		wire = fmt.Appendf(wire, "*%d\r\n", len(args))
		for _, arg := range args {
			wire = fmt.Appendf(wire, "$%d\r\n%s\r\n", len(arg), arg)
		}
	}
	return wire
}

// Send sends commands in one write.
func (c *Client) Send(commands ...[]string) error {
	if err := c.SetDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	_, err := c.Write(Encode(commands...))
	return err
}

// Do sends a command, and returns the next reply.
func (c *Client) Do(args ...string) (Reply, error) {
	if err := c.Send(args); err != nil {
		return Reply{}, err
	}
	return c.Receive()
}

// Receive returns the next reply or push.
func (c *Client) Receive() (Reply, error) {
	if err := c.SetDeadline(time.Now().Add(patience)); err != nil {
		return Reply{}, err
	}
	line, err := c.in.ReadString('\n')
	if err != nil {
		return Reply{}, err
	}
	r := Reply{Kind: line[0], Text: strings.TrimSuffix(line[1:], "\r\n")}
	n, _ := strconv.Atoi(r.Text)
	switch {
	case r.Kind == '_' || r.Kind != ':' && r.Text == "-1":
		r.Null = true
	case r.Kind == '$':
		text := make([]byte, n+2)
		_, err = io.ReadFull(c.in, text)
		r.Text = string(text[:n])
	case r.Kind == '%' || r.Kind == '*' || r.Kind == '>':
		if r.Kind == '%' {
			n *= 2
		}
		r.Items = make([]Reply, n)
		for i := 0; i < n && err == nil; i++ {
			r.Items[i], err = c.Receive()
		}
	}
	return r, err
}

// IsHangUp reports whether an error is the connection's end, and not a wait that ran out.
func IsHangUp(err error) bool { return err != nil && !errors.Is(err, os.ErrDeadlineExceeded) }
