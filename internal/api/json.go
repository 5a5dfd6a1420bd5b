package api

import (
	"bytes"
	"encoding/json"
)

// Marshal returns a body's JSON. It leaves <, > and & as they are, where
// [json.Marshal] would make each six bytes.
func Marshal[T any](body T) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(body)
	return bytes.TrimSuffix(text.Bytes(), []byte("\n")), err
}
