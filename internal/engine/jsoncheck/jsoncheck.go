// Package jsoncheck guards gjson's parser, which takes its input on trust.
package jsoncheck

import (
	"encoding/json"

	"github.com/tidwall/gjson"
)

// Valid reports whether data is JSON.
func Valid(data []byte) bool {
	// gjson is the quicker, but recurses without a limit, so that long input could
	// exhaust the stack.
	if len(data) > 64<<10 {
		return json.Valid(data)
	}
	return gjson.ValidBytes(data)
}
