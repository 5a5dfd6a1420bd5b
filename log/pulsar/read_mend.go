package pulsar

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/tabled/tabled/log"
)

// More of PulsarApi.proto, for the few entries that the client misreads.
const (
	wireSubscribe = 4
	wireMessage   = 9
	wireFlow      = 11
	wireSuccess   = 13
	wireLookup    = 23

	magicChecksum       = 0x0e01
	magicBrokerMetadata = 0x0e02

	maxLookups = 10
	// An entry this close to the last is reached sooner by reading on.
	maxReadOn = 64
)

func errChunked(what string) error {
	return fmt.Errorf("%w: %s is chunked, and Pulsar's compactor destroys such values; "+
		"turn chunking off in its producer, and copy the table to a new topic", log.ErrFormat, what)
}

// unreadable says why a flawed entry stops a read.
func (e *entry) unreadable() error {
	switch e.flaw {
	case chunked:
		return errChunked("message " + e.id.String())
	case encrypted:
		return fmt.Errorf("%w: message %v is encrypted end to end, which tabled cannot read and Pulsar cannot compact in batches; "+
			"use a topic whose producers do not encrypt", log.ErrFormat, e.id)
	}
	return fmt.Errorf("%w: message %v fails its checksum, or cannot be decompressed or parsed; check the bookies and its producer", log.ErrCorrupt, e.id)
}

// mend makes a raw entry's records right, or says why it cannot. The client
// drops or garbles an unbatched empty value, and hides what would tell it from
// others, so such an entry is fetched again as it is stored.
func (t *tail) mend(ctx context.Context, e *entry) error {
	if e.flaw == sound || e.flaw == doubtful && strings.HasPrefix(e.producer, "tabled-") { // which always batches
		return nil
	}
	if e.flaw != doubtful && e.flaw != unparsed {
		return e.unreadable()
	}
	const publishTime, key, compression, size, batched, eventTime, schemaVersion = 3, 6, 8, 9, 11, 12, 16
	meta, payload, err := t.stored.fetch(ctx, t.cursor, e.id)
	if err != nil {
		return err
	}
	empty := !meta.has(batched) && (len(payload) == 0 || meta.number(compression) != 0 && meta.number(size) == 0)
	switch {
	case e.flaw == unparsed && !empty:
		return e.unreadable()
	case e.flaw == doubtful && empty:
		e.records[0].Value = nil
	case e.flaw == unparsed && meta.text(key) != "":
		e.records = append(e.records, log.Record{
			Key:    []byte(meta.text(key)),
			Time:   time.UnixMilli(int64(cmp.Or(meta.number(eventTime), meta.number(publishTime)))),
			Offset: log.OffsetOf(e.id.ledger, e.id.entry, 0),
			Schema: t.log.versions.name(meta.value(schemaVersion).bytes),
		})
	}
	return nil
}

// storedReader fetches entries undecoded, on a connection of its own.
type storedReader struct {
	conn *controlConn // nil when closed
	at   entryID      // the last one fetched
}

func (r *storedReader) close() {
	if r.conn != nil {
		r.conn.close()
		r.conn = nil
	}
}

// fetch returns an entry's metadata and payload.
func (r *storedReader) fetch(ctx context.Context, c *cursor, id entryID) (protoMessage, []byte, error) {
	if r.conn == nil || id.ledger != r.at.ledger || id.entry-r.at.entry > maxReadOn {
		r.close()
		var err error
		if r.conn, err = c.log.subscribeStored(ctx, c.topic, id); err != nil {
			return nil, nil, err
		}
	}
	defer context.AfterFunc(ctx, r.conn.close)()
	for {
		message, data, err := r.conn.exchange(wireFlow, protoWriter{}.number(1, 0).number(2, 1), wireMessage)
		if err != nil {
			return nil, nil, err
		}
		r.at = entryID{int64(message.message(2).number(1)), int64(message.message(2).number(2))}
		if id.before(r.at) {
			return nil, nil, errTrimmed
		}
		meta, payload, ok := parseStored(data)
		if !ok {
			return nil, nil, (&entry{id: r.at, flaw: damaged}).unreadable()
		} else if r.at == id {
			return meta, payload, nil
		}
		// A batch uses up a permit for each of its messages.
		if n := meta.number(11); n > 1 {
			if err := r.conn.send(wireFlow, protoWriter{}.number(1, 0).number(2, n-1)); err != nil {
				return nil, nil, r.conn.lost(wireFlow, err)
			}
		}
	}
}

// parseStored splits what follows the command in a message's frame.
func parseStored(data []byte) (meta protoMessage, payload []byte, ok bool) {
	sized := func(data []byte) (part, rest []byte, ok bool) {
		if len(data) < 4 || uint64(binary.BigEndian.Uint32(data)) > uint64(len(data)-4) {
			return nil, nil, false
		}
		end := 4 + int(binary.BigEndian.Uint32(data))
		return data[4:end], data[end:], true
	}
	if len(data) >= 2 && binary.BigEndian.Uint16(data) == magicBrokerMetadata {
		_, data, _ = sized(data[2:])
	}
	if len(data) < 6 || binary.BigEndian.Uint16(data) != magicChecksum ||
		binary.BigEndian.Uint32(data[2:]) != crc32.Checksum(data[6:], crc32.MakeTable(crc32.Castagnoli)) {
		return nil, nil, false
	}
	encoded, payload, ok := sized(data[6:])
	if ok {
		meta, ok = parseProto(encoded)
	}
	return meta, payload, ok
}

// subscribeStored returns a connection to the topic's broker, on which consumer
// 0 is at start.
func (l *Log) subscribeStored(ctx context.Context, topic string, start entryID) (*controlConn, error) {
	const redirect, connect = 0, 1
	conn, err := l.control.connect(ctx)
	if err != nil {
		return nil, err
	}
	service, authoritative := conn.address, uint64(0)
	ask := func(command int, body protoWriter, want int) (protoMessage, error) {
		defer context.AfterFunc(ctx, conn.close)()
		reply, _, err := conn.exchange(command, body, want)
		return reply, err
	}
	for range maxLookups {
		reply, err := ask(wireLookup, protoWriter{}.text(1, topic).number(2, 1).number(3, authoritative), wireLookup+1)
		conn.close()
		if err != nil {
			return nil, err
		}
		owner := reply.text(1)
		if l.cfg.usesTLS() {
			owner = reply.text(2)
		}
		broker, err := url.Parse(owner)
		if err != nil || broker.Host == "" || reply.number(3) > connect {
			return nil, conn.refusal(reply.number(6), reply.text(7), "look up topic "+topic)
		}
		address, behind := broker.Host, ""
		if reply.number(8) != 0 { // through a proxy
			address, behind = service, broker.Host
		}
		if conn, err = l.dialBroker(ctx, address, behind); err != nil {
			return nil, err
		}
		if authoritative = reply.number(5); reply.number(3) == redirect {
			continue
		}
		const durable, startAt, createTopic = 8, 9, 15
		id := protoWriter{}.number(1, uint64(start.ledger)).number(2, uint64(start.entry))
		if _, err := ask(wireSubscribe, protoWriter{}.text(1, topic).text(2, "tabled-"+rand.Text()).number(3, 0).number(4, 0).number(5, 2).
			number(durable, 0).text(startAt, string(id)).number(createTopic, 0), wireSuccess); err != nil {
			conn.close()
			return nil, err
		}
		return conn, nil
	}
	conn.close()
	return nil, fmt.Errorf("%w: the brokers keep redirecting the lookup of %s", log.ErrUnavailable, topic)
}

// dialBroker connects to address or, if that is a proxy, to the broker behind it.
func (l *Log) dialBroker(ctx context.Context, address, behind string) (*controlConn, error) {
	token, err := l.credentials.token(ctx)
	if err != nil {
		return nil, err
	}
	dialer := &net.Dialer{Timeout: l.cfg.Timeout}
	dial := dialer.DialContext
	if l.cfg.usesTLS() {
		dial = (&tls.Dialer{NetDialer: dialer, Config: l.cfg.TLS}).DialContext
	}
	socket, err := dial(ctx, "tcp", address)
	if err != nil {
		return nil, transportError("the Pulsar broker at "+address, err)
	}
	conn := &controlConn{control: l.control, socket: socket, address: address}
	defer context.AfterFunc(ctx, conn.close)()
	hello := protoWriter{}.text(1, "tabled").text(3, token).number(4, protocolVersion).text(5, l.credentials.method)
	if behind != "" {
		hello = hello.text(6, behind)
	}
	if _, err := conn.ask(cmdConnect, hello, "connect"); err != nil {
		conn.close()
		return nil, err
	}
	return conn, nil
}

// exchange sends a command, and returns the next command of the kind wanted
// with the bytes that follow it in its frame.
func (c *controlConn) exchange(command int, body protoWriter, want int) (protoMessage, []byte, error) {
	err := c.socket.SetDeadline(time.Now().Add(c.control.cfg.Timeout))
	if err == nil {
		err = c.send(command, body)
	}
	for err == nil {
		var header [8]byte
		if _, err = io.ReadFull(c.socket, header[:]); err != nil {
			break
		}
		total, size := binary.BigEndian.Uint32(header[:]), binary.BigEndian.Uint32(header[4:])
		if total > maxReplyBytes || uint64(size)+4 > uint64(total) {
			return nil, nil, c.lost(command, errNotPulsar)
		}
		frame := make([]byte, total-4)
		if _, err = io.ReadFull(c.socket, frame); err != nil {
			break
		}
		switch base, _ := parseProto(frame[:size]); int(base.number(1)) {
		case want:
			return base.message(want), frame[size:], nil
		case cmdError:
			return nil, nil, c.refusal(base.message(cmdError).number(2), base.message(cmdError).text(3), "read a message")
		case cmdPing:
			err = c.send(cmdPong, nil)
		}
	}
	return nil, nil, c.lost(command, err)
}
