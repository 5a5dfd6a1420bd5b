package jsonl

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"unicode"
	"unicode/utf16"

	"github.com/tabled/tabled/table"
)

func readAll(r io.Reader) (string, error) {
	var got []string
	for lines := NewReader(r); ; {
		record, err := lines.Next()
		switch {
		case errors.Is(err, io.EOF):
			return strings.Join(got, " "), nil
		case err != nil:
			return strings.Join(got, " "), err
		case record.Value == nil:
			got = append(got, fmt.Sprintf("%q deleted", record.Key))
		default:
			got = append(got, fmt.Sprintf("%q=%q", record.Key, record.Value))
		}
	}
}

func inUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	const file = "{\"key\":\"é\",\"value\":\"😀\ufffd\"}\n{\"key\":\"b\",\"value\":null}\n{\"key\":\"\",\"value\":\"\"}\n"
	want := fmt.Sprintf(`"é"=%q "b" deleted ""=""`, "😀\ufffd")
	for name, saved := range map[string]string{
		"plain":            file,
		"no last newline":  strings.TrimSpace(file),
		"CRLF":             strings.ReplaceAll(file, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(file, "\n", "\r"),
		"blank lines":      "\n" + strings.ReplaceAll(file, "\n", " \n\t\n"),
		"joined with BOMs": "\ufeff" + strings.ReplaceAll(file, "\n", "\n\ufeff") + "\x1a",
		"UTF-16LE":         inUTF16(binary.LittleEndian, "\ufeff"+strings.ReplaceAll(file, "\n", "\r\n")),
		"UTF-16BE":         inUTF16(binary.BigEndian, "\ufeff"+file),
		"escaped":          strings.NewReplacer("é", `\u00E9`, "😀", `\ud83d\ude00`, "key", `\u006bey`).Replace(file),
		"spaced, capitals": strings.NewReplacer(`"key":`, ` "Key" : `, "}", " }").Replace(file),
		"from a watch":     `{"caught_up":true}` + "\n" + strings.ReplaceAll(file, "{", `{"more":[{"key":"},\""},1],`),
	} {
		for _, r := range []io.Reader{strings.NewReader(saved), iotest.OneByteReader(strings.NewReader(saved))} {
			if got, err := readAll(r); got != want || err != nil {
				t.Errorf("%s: read %s, %v", name, got, err)
			}
		}
	}
	for _, empty := range []string{"", "\n", "\r\n", "\ufeff"} {
		if got, err := readAll(strings.NewReader(empty)); got != "" || err != nil {
			t.Errorf("%q: read %s, %v", empty, got, err)
		}
	}
}

func TestBadLinesAreNumberedAndQuoted(t *testing.T) {
	for line, cause := range map[string]string{
		`{"key":"a"}`:                                 "no value",
		`{"key":"a","vaule":"1"}`:                     "no value",
		`{"key":"a","caught_up":true}`:                "no value",
		`{}`:                                          "no key",
		`{"key":null,"value":"1"}`:                    "no key",
		`{"key":1,"value":"1"}`:                       "the key is not a string",
		`{"key":"a","value":{"b":1}}`:                 "the value is not a string",
		`{"key":"a","value":"1","value":null}`:        "given twice",
		`{"key":"a","key_base64":"YQ==","value":"1"}`: "given twice",
		`{"key":"a","value_base64":"*"}`:              "not base64",
		`{"key":"\ud800","value":"1"}`:                "surrogate",
		`{"key":"a","value":"\udc00\ud800"}`:          "surrogate",
		`{"key":"a","value":"\ud800\\udc00"}`:         "surrogate",
		`{"key":"a","value":"1"} {}`:                  "not one JSON object",
		`{"key":"a",`:                                 "not one JSON object",
		`["a","1"]`:                                   "not a JSON object",
	} {
		got, err := readAll(strings.NewReader(`{"key":"ok","value":"\\ud800"}` + "\r\n\r\n" + line + "\r\n"))
		if text := fmt.Sprint(err); got != `"ok"="\\ud800"` || !strings.HasPrefix(text, "line 3: ") || !strings.Contains(text, cause) || !strings.HasSuffix(text, line) {
			t.Errorf("%s: read %s, %v; want an error with %q", line, got, err, cause)
		}
	}
}

func TestTextThatIsNotUnicodeIsRefused(t *testing.T) {
	le := func(text string) string { return inUTF16(binary.LittleEndian, text) }
	for _, file := range []string{
		"{\"key\":\"caf\xe9\",\"value\":\"1\"}",
		"\xff\xfe" + le(`{"key":"`) + "\x00\xd8" + le(`","value":"1"}`),
		"\xff\xfe" + le(`{"key":"a","value":"1"}`) + "x",
	} {
		if got, err := readAll(strings.NewReader(file)); !errors.Is(err, errNotUTF8) {
			t.Errorf("%q: read %s, %v", file, got, err)
		}
	}
}

func TestAFailedReadIsNotTheEnd(t *testing.T) {
	failure := errors.New("disk failed")
	for _, start := range []string{"", "{", `{"key":"a","val`, `{"key":"a","value":"1"}` + "\n"} {
		if _, err := readAll(io.MultiReader(strings.NewReader(start), iotest.ErrReader(failure))); !errors.Is(err, failure) {
			t.Errorf("after %q: %v", start, err)
		}
	}
}

func TestParsePatch(t *testing.T) {
	got, err := ParsePatch([]byte(` {"a":"1", "b":null, "":"", "A":"\n"} `))
	want := table.Patch[[]byte]{Set: map[string][]byte{"a": []byte("1"), "": {}, "A": []byte("\n")}, Delete: []string{"b"}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("ParsePatch = %q, %v", got, err)
	}
	for _, bad := range []string{``, `null`, `{"a":1}`, `{"a":"1","\u0061":null}`, `{"\ud800":"1"}`, "{\"\xff\":\"1\"}"} {
		if got, err := ParsePatch([]byte(bad)); err == nil {
			t.Errorf("ParsePatch(%q) = %q", bad, got)
		}
	}
}

func FuzzRoundTrip(f *testing.F) {
	f.Add("", []byte(nil))
	f.Add("\xff", []byte("\xed\xa0\x80"))
	f.Add("\"\\\x00\x1b[2J\x7f\u009b", []byte("<é>\r\n\t\u2028\ufffd\ufeff"))
	f.Add(`{"key":"a","value":"\ud83d\ude00"}`, []byte(`\`))
	f.Fuzz(func(t *testing.T, key string, value []byte) {
		_, _ = readAll(strings.NewReader(key)) // must not panic
		line := Entry{Row: table.Row[[]byte]{Key: key, Value: value}}.Append(nil)
		if !json.Valid(line) || bytes.ContainsFunc(line[:len(line)-1], unicode.IsControl) {
			t.Fatalf("wrote %q", line)
		}
		if got, err := readAll(bytes.NewReader(line)); err != nil || got != fmt.Sprintf("%q=%q", key, value) {
			t.Fatalf("%s read as %s, %v", line, got, err)
		}
	})
}
