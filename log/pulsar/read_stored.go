package pulsar

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"net/url"

	"github.com/tabled/tabled/log"
)

const (
	magicChecksum       = 0x0e01
	magicBrokerMetadata = 0x0e02

	maxLookups = 10
	// An entry this close to the last is reached sooner by reading on.
	maxReadOn = 64
)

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
		message, data, err := r.conn.exchange(cmdFlow, protoWriter{}.number(1, 0).number(2, 1), cmdMessage)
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
			if err := r.conn.send(cmdFlow, protoWriter{}.number(1, 0).number(2, n-1)); err != nil {
				return nil, nil, r.conn.lost(cmdFlow, err)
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
		reply, err := ask(cmdLookup, protoWriter{}.text(1, topic).number(2, 1).number(3, authoritative), cmdLookup+1)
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
		token, err := l.credentials.token(ctx)
		if err != nil {
			return nil, err
		}
		if conn, err = l.control.dial(ctx, address, behind, token); err != nil {
			return nil, err
		}
		if authoritative = reply.number(5); reply.number(3) == redirect {
			continue
		}
		const durable, startAt, createTopic = 8, 9, 15
		id := protoWriter{}.number(1, uint64(start.ledger)).number(2, uint64(start.entry))
		if _, err := ask(cmdSubscribe, protoWriter{}.text(1, topic).text(2, "tabled-"+rand.Text()).number(3, 0).number(4, 0).number(5, 2).
			number(durable, 0).text(startAt, string(id)).number(createTopic, 0), cmdSuccess); err != nil {
			conn.close()
			return nil, err
		}
		return conn, nil
	}
	conn.close()
	return nil, fmt.Errorf("%w: the brokers keep redirecting the lookup of %s", log.ErrUnavailable, topic)
}
