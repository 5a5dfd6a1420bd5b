package debezium

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// isNothing reports whether a value is one of the ways to spell none, other than JSON's null.
func isNothing(value []byte) bool {
	if len(value) > 32 {
		return false
	}
	text := string(bytes.TrimSpace(value))
	return text == "" || text == `""` || strings.EqualFold(strings.Trim(text, `"`), "null")
}

// truncation matches that statement, after any comments, which database tools add.
var truncation = regexp.MustCompile(`(?i)^(\s|/\*([^*]|\*+[^*/])*\*+/|(--|#).*\n)*TRUNCATE\b`)

// control returns what a value does if it is one of the records that connectors send beside
// the changes of rows: a schema change, a transaction's marker, a heartbeat or a watermark.
func (o *outline) control(value document, k key) (op operation, ok bool) {
	if o.marked || o.op.Exists() || o.after.Exists() {
		return 0, false
	}
	var ddl, status, counts, changes, id gjson.Result
	members, times := 0, 0
	value.ForEach(func(name, v gjson.Result) bool {
		switch members++; name.Str {
		case "ddl":
			ddl = v
		case "tableChanges":
			changes = v
		case "status":
			status = v
		case "id":
			id = v
		case "event_count", "data_collections":
			counts = v
		case "ts_ms", "ts_us", "ts_ns", "resolved":
			times++
		}
		return true
	})
	switch {
	case o.source.IsObject() && (ddl.Exists() || changes.IsArray()):
		// TiDB tells of a truncation in no other way.
		if truncation.MatchString(ddl.Str) {
			return opTruncate, true
		}
		return opControl, true
	case (status.Str == "BEGIN" || status.Str == "END") && id.Exists() && counts.Exists():
		return opControl, true
	}
	// Some connectors add to a heartbeat's time. A table of nothing but times would hold its key.
	beats := times > 0 && (members == times || k.Shape != nil && slices.Equal(k.Shape.Parts, []string{"serverName"}))
	return opControl, beats && (k.Text == nil || !holdsKeyExactly(value, k))
}

// isSnapshotWatermark reports whether a change is of one of the rows that an incremental
// snapshot adds to the signalling table, to mark its place in the database's log.
func isSnapshotWatermark(c change, k key) bool {
	if !bytes.HasSuffix(k.Text, []byte("-open")) && !bytes.HasSuffix(k.Text, []byte("-close")) {
		return false
	}
	return strings.HasPrefix(member(c.after, "type").Str, "snapshot-window-") || strings.HasPrefix(member(c.after, "TYPE").Str, "snapshot-window-")
}
