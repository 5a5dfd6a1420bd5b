package debezium

import (
	"crypto/md5"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tabled/tabled/format/internal/keytext"
)

const defaultPlaceholder = "__debezium_unavailable_value"

// placeholder recognizes what Debezium sends for a column that the database left
// out of its log. Each type of column has its own form.
type placeholder struct {
	texts    []string // alone, as an array's one element, or as a map's one entry
	integers string   // an array of integers gets one for each byte
}

func newPlaceholder(setting string) placeholder {
	raw := []byte(setting)
	if digits, ok := strings.CutPrefix(setting, "hex:"); ok {
		if decoded, err := hex.DecodeString(digits); err == nil && len(decoded) > 0 {
			raw = decoded
		}
	}
	integers := make([]string, len(raw))
	for i, b := range raw {
		integers[i] = strconv.Itoa(int(int8(b)))
	}
	id := md5.Sum(raw) // a version 3 UUID, as Java's nameUUIDFromBytes makes it
	id[6], id[8] = id[6]&0x0f|0x30, id[8]&0x3f|0x80
	return placeholder{
		texts: []string{
			string(raw),
			base64.StdEncoding.EncodeToString(raw),
			base64.URLEncoding.EncodeToString(raw),
			hex.EncodeToString(raw),
			fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:]),
			fmt.Sprintf("{%q:%q}", raw, raw), // hstore
		},
		integers: "[" + strings.Join(integers, ",") + "]",
	}
}

// matches reports whether a whole column is the placeholder. A text that merely
// mentions it is not.
func (p *placeholder) matches(v gjson.Result) bool {
	if v.Type != gjson.JSON {
		return p.matchesText(v)
	}
	var first gjson.Result
	count := 0
	v.ForEach(func(name, item gjson.Result) bool {
		if count++; count == 1 && (v.IsArray() || p.matchesText(name)) {
			first = item
		}
		return count == 1
	})
	if count == 1 && p.matchesText(first) {
		return true
	}
	return first.Type == gjson.Number && strings.HasPrefix(p.integers[1:], first.Raw) && keytext.Part(v) == p.integers
}

func (p *placeholder) matchesText(v gjson.Result) bool {
	return v.Type == gjson.String && slices.Contains(p.texts, v.Str)
}

func unavailableError(column string) error {
	return fmt.Errorf("column %q is not in the log, which holds the placeholder of an unchanged TOAST value: "+
		"set the table's REPLICA IDENTITY to FULL or use ReselectColumnsPostProcessor, then update or snapshot the row", column)
}
