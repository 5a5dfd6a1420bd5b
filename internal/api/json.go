package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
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

// Unmarshal reads a request's body into a pointer. It refuses what
// [json.Unmarshal] would drop or replace without a word: a field that it does
// not know, and text that is not Unicode.
func Unmarshal[T any](body []byte, into T) error {
	body = TrimMark(body)
	if !utf8.Valid(body) || hasLoneSurrogate(body) {
		return errors.New("the text is not valid Unicode; send UTF-8, and give other bytes as key_base64 or value_base64")
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		field := wrong.Field[strings.LastIndexByte(wrong.Field, '.')+1:]
		return fmt.Errorf("%s cannot be a JSON %s; keys and values are strings, and /openapi.json has the rest", cmp.Or(field, "the body"), wrong.Value)
	}
	if err == nil && len(bytes.TrimSpace(body[decoder.InputOffset():])) > 0 {
		return errors.New("more follows the JSON object; send just one")
	}
	return err
}

// TrimMark removes the byte-order mark that some editors put before JSON.
func TrimMark(body []byte) []byte { return bytes.TrimPrefix(body, []byte("\ufeff")) }

var surrogates = regexp.MustCompile(`(?i)^ud(?:[89ab]..\\ud[c-f]..|[89a-f])`)

// hasLoneSurrogate finds a \u escape that is half of a pair.
func hasLoneSurrogate(text []byte) bool {
	for {
		_, escape, found := bytes.Cut(text, []byte(`\`))
		if !found || len(escape) == 0 {
			return false
		}
		width := 1
		if escape[0] == 'u' {
			matched := len(surrogates.Find(escape))
			if matched == len("ud8") {
				return true
			}
			width = max(width, matched)
		}
		text = escape[width:]
	}
}
