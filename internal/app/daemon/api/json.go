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

	"github.com/tidwall/gjson"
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

// Unmarshal reads a request's body into a pointer to a struct. It refuses what
// [json.Unmarshal] would drop or replace without a word: a field that it does
// not know, one that is repeated, and text that is not Unicode.
func Unmarshal[T any](body []byte, into T) error {
	body, err := Screen(body)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		field := wrong.Field[strings.LastIndexByte(wrong.Field, '.')+1:]
		return fmt.Errorf("%s cannot be a JSON %s; keys and values are strings, and /openapi.json has the rest", cmp.Or(field, "the body"), wrong.Value)
	}
	if err != nil {
		return err
	}
	if len(bytes.TrimSpace(body[decoder.InputOffset():])) > 0 {
		return errors.New("more follows the JSON object; send just one")
	}
	return checkRepeats(gjson.ParseBytes(body))
}

// checkRepeats refuses an object with two names that the decoder takes for one
// field. The body must have been decoded, so it is valid, and shallow.
func checkRepeats(value gjson.Result) (err error) {
	if value.Type != gjson.JSON {
		return nil
	}
	seen := map[string]string{}
	value.ForEach(func(name, inner gjson.Result) bool {
		if name.Type == gjson.String {
			folded := strings.ToLower(strings.ToUpper(name.Str))
			if earlier, twice := seen[folded]; twice {
				err = fmt.Errorf("the field %.40q is given twice; keep one", earlier)
				return false
			}
			seen[folded] = name.Str
		}
		err = checkRepeats(inner)
		return err == nil
	})
	return err
}

var errNotUnicode = errors.New("the text is not valid Unicode; send UTF-8, and give other bytes as key_base64 or value_base64")

// surrogates matches, after its backslash, a pair of escapes or the start of one
// that is alone.
var surrogates = regexp.MustCompile(`(?i)^ud(?:[89ab]..\\ud[c-f]..|[89a-f])`)

// Screen returns a JSON body without its byte-order mark. It refuses one that
// is not Unicode, or has too many items to decode.
func Screen(body []byte) ([]byte, error) {
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	if !utf8.Valid(body) {
		return nil, errNotUnicode
	}
	items, quoted := 1, false
	for i := 0; i < len(body); i++ {
		switch c := body[i]; {
		case c == '"':
			quoted = !quoted
		case c == ',' && !quoted:
			if items++; items > maxItems {
				return nil, fmt.Errorf("the JSON has more than %d fields and list items; send less at a time", maxItems)
			}
		case c == '\\':
			width := 1
			if escape := body[i+1:]; bytes.HasPrefix(escape, []byte("ud")) || bytes.HasPrefix(escape, []byte("uD")) {
				if width = len(surrogates.Find(escape)); width == len("ud8") {
					return nil, errNotUnicode
				}
			}
			i += width
		}
	}
	return body, nil
}
