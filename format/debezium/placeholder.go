package debezium

import (
	"bytes"
	"crypto/md5"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tabled/tabled/internal/logio/framing"
)

// placeholder recognizes what Debezium sends for a column that the database left
// out of its log. Each type of column has its own form.
type placeholder struct {
	raw   []byte
	texts []string // alone, as an array's one element, or as a map's one entry
	// distinctive means that the way its bytes repeat would not occur by chance.
	distinctive bool
}

func newPlaceholder(setting string) placeholder {
	raw := []byte(setting)
	if digits, ok := strings.CutPrefix(setting, "hex:"); ok {
		if decoded, err := hex.DecodeString(digits); err == nil && len(decoded) > 0 {
			raw = decoded
		}
	}
	distinct := len(slices.Compact(slices.Sorted(slices.Values(raw))))
	id := md5.Sum(raw) // a version 3 UUID, as Java's nameUUIDFromBytes makes it
	id[6], id[8] = id[6]&0x0f|0x30, id[8]&0x3f|0x80
	return placeholder{
		texts: []string{
			string(raw),
			base64.StdEncoding.EncodeToString(raw),
			base64.URLEncoding.EncodeToString(raw),
			hex.EncodeToString(raw),
			strings.ToUpper(hex.EncodeToString(raw)),
			fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:]),
			fmt.Sprintf("{%q:%q}", raw, raw), // hstore
		},
		raw:         raw,
		distinctive: distinct >= 8 && len(raw)-distinct >= 8,
	}
}

// matches reports whether a whole column is the placeholder. A text that merely
// mentions it is not.
func (p *placeholder) matches(v gjson.Result) bool {
	if v.Type != gjson.JSON {
		return p.matchesText(v)
	}
	items := make([]gjson.Result, 0, len(framing.Placeholder)+1)
	v.ForEach(func(name, item gjson.Result) bool {
		if v.IsArray() || p.matchesText(name) {
			items = append(items, item)
			return len(items) <= len(p.raw)
		}
		return false
	})
	return len(items) == 1 && p.matchesText(items[0]) || len(items) == len(p.raw) && p.spelledBy(items)
}

// spelledBy reports whether an array has one element for each byte, which is the
// form for numbers, decimals and times. The last two have too many encodings to
// list, but in each of them the elements repeat just where the bytes do.
func (p *placeholder) spelledBy(items []gjson.Result) bool {
	numbers, pattern := true, p.distinctive
	for i, item := range items {
		numbers = numbers && item.Type == gjson.Number && item.Num == float64(int8(p.raw[i]))
		pattern = pattern && bytes.IndexByte(p.raw, p.raw[i]) ==
			slices.IndexFunc(items, func(other gjson.Result) bool { return other.Raw == item.Raw })
	}
	return numbers || pattern
}

func (p *placeholder) matchesText(v gjson.Result) bool {
	return v.Type == gjson.String && slices.Contains(p.texts, v.Str)
}
