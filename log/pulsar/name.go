package pulsar

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	topicScheme    = "persistent://"
	partitionInfix = "-partition-"
	maxNameBytes   = 255
)

// topicName is a persistent topic.
type topicName struct {
	namespace string // tenant/namespace
	local     string
}

// String returns the full name.
func (t topicName) String() string { return topicScheme + t.namespace + "/" + t.local }

// parseTopic reads a topic in any of its forms. A short one is in namespace.
func parseTopic(text, namespace string) (topicName, error) {
	if strings.HasPrefix(text, "non-"+topicScheme) {
		return topicName{}, fmt.Errorf("%.80q stores nothing, so it cannot hold a table; use a persistent topic", text)
	}
	rest, full := strings.CutPrefix(text, topicScheme)
	t := topicName{namespace, rest}
	switch parts := strings.Split(rest, "/"); {
	case len(parts) == 3 && !strings.Contains(rest, "//"):
		t = topicName{parts[0] + "/" + parts[1], parts[2]}
	case len(parts) != 1 || full:
		return t, fmt.Errorf("%.80q is not a Pulsar topic name; use NAME, TENANT/NAMESPACE/NAME or persistent://TENANT/NAMESPACE/NAME", text)
	}
	if strings.Trim(t.local, ".") == "" || len(t.local) > maxNameBytes || !utf8.ValidString(t.local) ||
		strings.ContainsFunc(t.local, unicode.IsControl) || strings.ContainsAny(t.local, `%\`) || strings.TrimSpace(t.local) != t.local {
		return t, fmt.Errorf(`%.80q is not a Pulsar topic name; use 1 to %d bytes of text, with no %%, \, control character or space at either end`, text, maxNameBytes)
	}
	if strings.Contains(t.local, partitionInfix) {
		return t, fmt.Errorf("%.80q would be taken for one partition of a topic; use a name without %q", text, partitionInfix)
	}
	return t, checkNamespace(t.namespace)
}

var namespacePattern = regexp.MustCompile(`^\.*[\w=:-][\w=:.-]*/\.*[\w=:-][\w=:.-]*$`)

func checkNamespace(namespace string) error {
	if len(namespace) > 2*maxNameBytes || !namespacePattern.MatchString(namespace) {
		return fmt.Errorf("%.80q is not a Pulsar namespace; use TENANT/NAMESPACE, such as public/default", namespace)
	}
	return nil
}

// adminPath returns where the admin API has a topic or a partition, given its
// full name.
func adminPath(fullTopic string) string {
	name := strings.TrimPrefix(fullTopic, topicScheme)
	cut := strings.LastIndexByte(name, '/') + 1
	// The broker decodes the name as it would a form, where + is a space.
	return "/admin/v2/persistent/" + name[:cut] + strings.ReplaceAll(url.QueryEscape(name[cut:]), "+", "%20")
}
