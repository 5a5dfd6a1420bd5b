package log_test

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"net/url"
	"reflect"
	"strings"
	"testing"

	"github.com/tabled/tabled/log"
)

func token(body []byte) string {
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(body, crc32.ChecksumIEEE(body)))
}

func TestPositionIsImmutable(t *testing.T) {
	p := log.Start("id").With(2, log.OffsetAt(5), "c")
	q := p.With(2, log.OffsetAt(9), "").With(0, log.OffsetAt(1), "")
	if p.Offset(2) != log.OffsetAt(5) || p.Offset(0) != (log.Offset{}) || p.Checkpoint(2) != "c" {
		t.Errorf("With changed its receiver")
	}
	if !q.Covers(p) || p.Covers(q) || !reflect.DeepEqual(p.Merge(q), q) || !reflect.DeepEqual(q.Merge(p), q) {
		t.Errorf("q is not after p")
	}
	if q.Covers(log.Start("other")) || !q.Covers(log.EventID{Partition: 2, Offset: log.OffsetAt(8)}.Position()) {
		t.Errorf("Covers mistakes the log's identity")
	}
}

func TestTokens(t *testing.T) {
	for _, p := range []log.Position{{}, log.Start("a/b").With(7, log.OffsetOf(1, 2, 3), "\xff\x00").With(0, log.OffsetAt(1<<62), "")} {
		text := p.String()
		if got, err := log.ParsePosition(text); err != nil || !reflect.DeepEqual(got, p) || url.QueryEscape(text) != text {
			t.Errorf("%s reads back as %v, %v", text, got, err)
		}
		for n := range len(text) {
			if _, err := log.ParsePosition(text[:n]); err == nil {
				t.Errorf("%d bytes of %s were accepted", n, text)
			}
		}
	}
	if _, err := log.ParsePosition(token([]byte{2, 0})); !errors.Is(err, log.ErrFormat) {
		t.Errorf("a newer token: %v", err)
	}
}

func TestTokenLayout(t *testing.T) {
	long := strings.Repeat("x", 33)
	p := log.Start("id").With(0, log.OffsetAt(5), "ab").With(1, log.OffsetAt(6), "ac").With(4, log.OffsetOf(1, 0, 3), "a").
		With(5, log.Offset{}, long).With(6, log.Offset{}, long)
	want := token([]byte("\x01\x02id" + "\x00\x05\x00\x02ab" + "\x00\x06\x01\x01c" + "\x05\x01\x00\x03\x01\x00" +
		"\x00\x00\x00\x21" + long + "\x00\x00\x20\x01x"))
	if got, err := log.ParsePosition(want); p.String() != want || err != nil || !got.Equal(p) {
		t.Errorf("the token is %s, want %s, which reads as %v, %v", p, want, got, err)
	}
	for flaw, marks := range map[string]string{
		"shares more than there is":  "\x00\x05\x00\x01a" + "\x00\x05\x02\x00",
		"shares more than the limit": "\x00\x05\x00\x21" + long + "\x00\x05\x21\x00",
		"has too high a partition":   "\x80\x80\x80\x80\x10\x05\x00\x00",
		"ends inside a mark":         "\x00\x05\x00",
	} {
		if _, err := log.ParsePosition(token([]byte("\x01\x00" + marks))); err == nil {
			t.Errorf("a token that %s was accepted", flaw)
		}
	}
}

func TestEventIDText(t *testing.T) {
	for text, want := range map[string]log.EventID{"0:17": {Offset: log.OffsetAt(17)}, "3:4.2.0": {Partition: 3, Offset: log.OffsetOf(4, 2, 0)}} {
		if got, err := log.ParseEventID(text); got != want || err != nil || want.String() != text {
			t.Errorf("%s reads as %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "17", "0:", "-1:2", "0:-2", "0:1.2", "0:1.2.3.4", "a:1"} {
		if _, err := log.ParseEventID(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func FuzzParsePosition(f *testing.F) {
	f.Add([]byte{1, 2, 'i', 'd', 0, 5, 0, 1, 'c', 3, 1, 2, 3, 1, 1, 'd'})
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, text := range []string{string(body), token(body)} {
			p, err := log.ParsePosition(text)
			if err != nil {
				continue
			}
			if again, err := log.ParsePosition(p.String()); err != nil || !reflect.DeepEqual(again, p) {
				t.Errorf("%q does not survive printing: %v", text, err)
			}
		}
	})
}

func TestPositionsAreEqualWhenTheirTokensAre(t *testing.T) {
	p := log.Start("a").With(0, log.OffsetAt(1), "x")
	all := []log.Position{{}, log.Start("a"), p, p.Merge(p), p.With(0, log.OffsetAt(1), "x"), p.With(0, log.OffsetAt(1), "y"), p.With(0, log.OffsetAt(2), "x"), p.With(1, log.Offset{}, ""), log.Start("b").Merge(p)}
	for _, p := range all {
		for _, q := range all {
			if p.Equal(q) != (p.String() == q.String()) {
				t.Errorf("%v and %v: Equal is %t", p, q, p.Equal(q))
			}
		}
	}
}
