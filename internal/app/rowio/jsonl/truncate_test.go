package jsonl_test

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/tabled/tabled/internal/app/rowio/jsonl"
)

func TestDumpWithTruncateWarns(t *testing.T) {
	const head = `{"topic":"t","partition":0,"offset":0,"tstype":"create","ts":1,"broker":1,"key":null,"payload":`
	r := jsonl.NewReader(strings.NewReader(head + `"t"}` + "\n" +
		head + `"{\"before\":null,\"after\":null,\"source\":{\"connector\":\"postgresql\"},\"op\":\"t\",\"ts_ms\":1}"}` + "\n"))
	if _, err := r.Next(); !errors.Is(err, io.EOF) {
		t.Fatalf("Next = %v, want the end", err)
	}
	if got := r.Warnings(); len(got) != 2 || !strings.HasPrefix(got[1], "line 2 is Debezium's event for a TRUNCATE") {
		t.Errorf("the warnings are %q", got)
	}
}
