// Package keyform tells what a table's keys look like, for someone who has asked for a
// key that looks otherwise.
package keyform

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tabled/tabled/internal/engine/keyshape"
	"github.com/tabled/tabled/internal/engine/sniff"
	"github.com/tabled/tabled/internal/logio/framing"
	"github.com/tabled/tabled/log"
)

type form int

const (
	text form = iota
	binary
	object
	quoted
	structText
	inBase64
	uuid
	upperUUID
	decimal
	timestamp
	padded
)

var (
	uuidPattern      = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	decimalPattern   = regexp.MustCompile(`^-?\d+\.\d+$`)
	timestampPattern = regexp.MustCompile(`^\d{4}-\d\d-\d\dT`)
)

func formOf(key []byte) form {
	switch {
	case !framing.IsText(key):
		return binary
	case bytes.HasPrefix(key, []byte("{")) && json.Valid(key):
		return object
	case bytes.HasPrefix(key, []byte(`"`)) && json.Valid(key):
		return quoted
	case bytes.HasPrefix(key, []byte("Struct{")):
		return structText
	case bytes.HasSuffix(key, []byte(" ")):
		return padded
	case len(key) == 36 && uuidPattern.Match(key):
		return uuid
	case len(key) == 36 && uuidPattern.Match(bytes.ToLower(key)):
		return upperUUID
	case bytes.Contains(key, []byte(".")) && decimalPattern.Match(key):
		return decimal
	case len(key) > 10 && key[10] == 'T' && timestampPattern.Match(key):
		return timestamp
	case bytes.HasSuffix(key, []byte("=")) || bytes.HasPrefix(key, []byte("eyJ")):
		if _, err := base64.StdEncoding.AppendDecode(nil, key); err == nil {
			return inBase64
		}
	}
	return text
}

// example is one of a table's keys.
type example struct {
	key  string
	form form
}

// Sample is some of a table's keys.
type Sample struct {
	keys   []example
	mapped bool
	// keyKind is how the first key names a schema, and flags are those that read most rows.
	keyKind framing.Kind
	flags   []string
}

// Of returns the sample of some rows. mapped says that they came through a mapping.
func Of(rows []log.Record, mapped bool) (s Sample) {
	var poll sniff.Poll
	for i, r := range rows {
		if mapped { // only a key format is left to find
			r = log.Record{Key: r.Key, Value: []byte{}}
		} else if i == 0 {
			s.keyKind, _ = framing.Kinds(&r)
		}
		poll.Add(r)
		s.keys = append(s.keys, example{string(r.Key), formOf(r.Key)})
	}
	s.mapped, s.flags = mapped, poll.Flags()
	return s
}

// Explain describes the table's keys if none has the form of one that was asked for, and
// otherwise returns "". parts are their parts' names, if those are known.
func (s Sample) Explain(asked string, parts []string) string {
	if len(s.keys) == 0 {
		return ""
	}
	if given := len(keyshape.Split(asked)); len(parts) > 1 && given != len(parts) {
		explanation := fmt.Sprintf("its keys have the %d parts %.200q with commas between, as in %.200q", len(parts), strings.Join(parts, ","), s.keys[0].key)
		if given < len(parts) {
			explanation += fmt.Sprintf("; scan with --prefix %.200q for the keys that start with these parts", asked+",")
		}
		return explanation
	}
	f := formOf([]byte(asked))
	for _, e := range s.keys {
		if len(parts) > 1 && f != object || e.form == f || e.form == text && f > structText {
			return ""
		}
	}
	if len(parts) == 1 && parts[0] != "" {
		return fmt.Sprintf("its keys are the values of %.200q, which are %s", parts[0], s.describe(f))
	}
	return "its keys are " + s.describe(f)
}

// describe tells of the first key, and of the flags that read it.
func (s Sample) describe(asked form) string {
	key, give := s.keys[0].key, "give "+strings.Join(s.flags, " ")
	what, cure := "text", "; ask for the whole text"
	if s.flags != nil {
		cure = "; " + give + ", or else ask for the whole text"
	}
	switch s.keys[0].form {
	case binary:
		return s.describeBinary(give, asked)
	case object:
		what = "JSON objects"
	case quoted:
		what = "JSON strings, with their quotes"
	case structText:
		what = "Kafka Connect's structs as text"
	case inBase64:
		if what = "in base64"; s.mapped {
			cure = "; a connector sends decimals so unless it has schemas or decimal.handling.mode=string"
		}
	case uuid:
		what, cure = "UUIDs in lower case", ""
	case upperUUID:
		what, cure = "UUIDs in upper case", ""
	case decimal:
		what, cure = "decimals with all their digits", ""
	case timestamp:
		what, cure = "times", ""
	case padded:
		what, cure = "padded with spaces", ""
	case text:
		cure = ""
	}
	return fmt.Sprintf("%s, as in %.200q%s", what, key, cure)
}

// asDecimals is for someone who has asked for one. Its bytes could be an integer's as well.
var asDecimals = strings.NewReplacer(" int32", " float", " int64", " double")

func (s Sample) describeBinary(give string, asked form) string {
	key := s.keys[0].key
	example := fmt.Sprintf("as in %.200s in base64", base64.StdEncoding.EncodeToString([]byte(key)))
	if asked == decimal {
		give = asDecimals.Replace(give)
	}
	switch {
	case s.keyKind.Readable():
		return fmt.Sprintf("in %s, %s; %s", s.keyKind, example, give)
	case slices.Contains(s.flags, "--key-format"):
		return fmt.Sprintf("%d bytes of binary, %s; %s, or in Go use package typedkey", len(key), example, give)
	}
	return "binary, " + example + "; give one so, with --key-base64"
}
