package redis

import (
	"bytes"
	"encoding/json"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// object is a JSON object seen as a hash. A member whose value is null is no field. Members
// keep their order and their spelling through a change to others.
type object struct {
	members []member
	places  map[string]int
}

type member struct {
	name, rawName string
	value         gjson.Result // which does not exist once it is removed
}

// text is a string's contents, and any other value's JSON.
func (m member) text() string {
	if m.value.Type == gjson.String {
		return m.value.Str
	}
	return m.value.Raw
}

func isObject(value []byte) bool {
	return bytes.HasPrefix(bytes.TrimLeft(value, " \t\r\n"), []byte("{")) && json.Valid(value)
}

// parseObject takes the last of two members of one name, and an absent row for an empty object.
func parseObject(r row) (*object, error) {
	o := &object{places: map[string]int{}}
	if !r.exists {
		return o, nil
	} else if !isObject(r.value) {
		return nil, errNotHash
	}
	for name, value := range gjson.ParseBytes(r.value).ForEach {
		o.put(member{name.Str, name.Raw, value})
	}
	return o, nil
}

func (o *object) put(m member) {
	if i, ok := o.places[m.name]; ok {
		o.members[i].value = m.value
	} else {
		o.places[m.name], o.members = len(o.members), append(o.members, m)
	}
}

func (o *object) field(name []byte) (member, bool) {
	if i, ok := o.places[string(name)]; ok && o.members[i].value.Type != gjson.Null {
		return o.members[i], true
	}
	return member{}, false
}

func (o *object) fields() (fields []member) {
	for _, m := range o.members {
		if m.value.Type != gjson.Null {
			fields = append(fields, m)
		}
	}
	return fields
}

// set stores text as a string, unless it is JSON of the kind that the field has: other readers
// of the log expect a number to stay one. A new field is a number if numeric is set.
func (o *object) set(name []byte, text string, numeric bool) (added bool, err error) {
	if !utf8.Valid(name) || !utf8.ValidString(text) {
		return false, replyError("ERR a hash is stored as JSON, so its fields and values must be UTF-8; store other bytes with SET")
	}
	old, had := o.field(name)
	value := gjson.Result{Type: gjson.String, Str: text, Raw: quote(text)}
	if (had && old.value.Type != gjson.String || !had && numeric) && json.Valid([]byte(text)) {
		if typed := gjson.Parse(text); typed.Raw == text && (!had || typed.Type == old.value.Type || typed.IsBool() && old.value.IsBool()) {
			value = typed
		}
	}
	o.put(member{string(name), quote(string(name)), value})
	return !had, nil
}

func (o *object) remove(name []byte) bool {
	_, had := o.field(name)
	if had {
		o.put(member{name: string(name)})
	}
	return had
}

func (o *object) encode() []byte {
	text := []byte{'{'}
	for _, m := range o.members {
		if !m.value.Exists() {
			continue
		}
		if len(text) > 1 {
			text = append(text, ',')
		}
		text = append(append(append(text, m.rawName...), ':'), m.value.Raw...)
	}
	return append(text, '}')
}

func quote(text string) string {
	var quoted strings.Builder
	e := json.NewEncoder(&quoted)
	e.SetEscapeHTML(false)
	_ = e.Encode(text) // neither a string nor a Builder can fail
	return strings.TrimSuffix(quoted.String(), "\n")
}
