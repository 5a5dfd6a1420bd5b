package main

import (
	"strings"
	"testing"
	"testing/iotest"
)

func TestOnlyTheRightAnswerCounts(t *testing.T) {
	const ok = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n"
	for answer, right := range map[string]bool{
		ok + "value": true,
		ok + "vague": false,
		ok + "val":   false,
		"HTTP/1.1 404 Not Found\r\nContent-Length: 5\r\n\r\nvalue": false,
	} {
		if err := expectAnswer(iotest.OneByteReader(strings.NewReader(answer)), make([]byte, 100), []byte("value")); (err == nil) != right {
			t.Errorf("%q: %v", answer, err)
		}
	}
}
