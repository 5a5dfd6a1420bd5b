package backend

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/magiconair/properties"

	"github.com/tabled/tabled/internal/app/credential"
)

var (
	lineEndPattern = regexp.MustCompile(`[ \t]*(\r\n|\r|\n)`)
	linePattern    = regexp.MustCompile(`Line \d+`)

	// librdkafka's files have no escapes, so a backslash in one of its settings
	// is itself. Java shares the names of a few.
	librdkafkaPattern = regexp.MustCompile(`(?m)^[ \t]*(sasl\.(username|password|mechanisms|oauthbearer\.client\.(id|secret))|ssl\.(ca|certificate|key)\.location)[ \t]*=.*`)
	sharedPattern     = regexp.MustCompile(`(?m)^[ \t]*ssl\.(key\.password|keystore\.(location|password))[ \t]*=.*`)
	javaPattern       = regexp.MustCompile(`(?m)^[ \t]*(sasl\.jaas\.config|ssl\.truststore\.)`)
)

// parseProperties reads a client's properties, under names in lower case and
// with values trimmed, as Kafka trims them.
func parseProperties(data []byte) (map[string]string, error) {
	text := lineEndPattern.ReplaceAllString(credential.Text(data)+"\n\n", "\n")
	if strings.Contains(text, "\x00") {
		return nil, credential.ErrZeroByte
	}
	literal := func(line string) string { return strings.ReplaceAll(line, `\`, `\\`) }
	if librdkafkaPattern.MatchString(text) && !javaPattern.MatchString(text) {
		text = sharedPattern.ReplaceAllStringFunc(text, literal)
	}
	text = librdkafkaPattern.ReplaceAllStringFunc(text, literal)
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	parsed, err := loader.LoadBytes([]byte(text))
	if err != nil {
		// The parser's own words may quote a secret.
		where := strings.ToLower(linePattern.FindString(err.Error()))
		return nil, fmt.Errorf(`bad syntax at %s; write name=value, with \\ for a backslash`, where)
	}
	values := map[string]string{}
	for _, name := range parsed.Keys() {
		value, _ := parsed.Get(name)
		values[strings.ToLower(name)] = strings.TrimSpace(value)
	}
	return values, nil
}

const jaasGap = `(?:\s|/\*(?s:.*?)\*/|//[^\n]*(?:\n|$))*`

var (
	jaasHeadPattern   = regexp.MustCompile(`^` + jaasGap + `([\w.$]+)\s+(?i:required|requisite|sufficient|optional)\b`)
	jaasOptionPattern = regexp.MustCompile(`^` + jaasGap + `([\w.$-]+)\s*=\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s;"']+)`)
	jaasEndPattern    = regexp.MustCompile(`^` + jaasGap + `;?` + jaasGap + `$`)
	jaasEscapePattern = regexp.MustCompile(`\\([0-3][0-7]{2}|[0-7]{1,2}|.)`)
)

// parseJAAS reads one login module's class and options.
func parseJAAS(text string) (module string, options map[string]string, err error) {
	malformed := errors.New(`sasl.jaas.config is not one login module; write CLASS required name="value" ...; and end each line but the last with a backslash`)
	head := jaasHeadPattern.FindStringSubmatch(text)
	if head == nil {
		return "", nil, malformed
	}
	options = map[string]string{}
	for text = text[len(head[0]):]; !jaasEndPattern.MatchString(text); {
		option := jaasOptionPattern.FindStringSubmatch(text)
		if option == nil {
			return "", nil, malformed
		}
		value := option[2]
		if value[0] == '"' || value[0] == '\'' {
			value = jaasEscapePattern.ReplaceAllStringFunc(value[1:len(value)-1], unescapeJAAS)
		}
		options[option[1]], text = value, text[len(option[0]):]
	}
	return head[1], options, nil
}

// unescapeJAAS follows Java's StreamTokenizer.
func unescapeJAAS(escape string) string {
	if code, err := strconv.ParseUint(escape[1:], 8, 8); err == nil {
		return string(rune(code))
	}
	if i := strings.Index("abfnrtv", escape[1:]); i >= 0 {
		return "\a\b\f\n\r\t\v"[i : i+1]
	}
	return escape[1:]
}
