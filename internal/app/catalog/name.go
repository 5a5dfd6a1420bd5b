package catalog

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

const maxNameBytes = 249

func barredFromNames(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '.' && r != '_' && r != '-'
}

var namespacePattern = regexp.MustCompile(`^\.*[\w=:-][\w=:.-]*/\.*[\w=:-][\w=:.-]*/`)

// CheckName returns why name cannot be a table's, or nil. The rules are Kafka's on
// every backend, but Pulsar's for a name that starts with TENANT/NAMESPACE/.
func CheckName(name string) error {
	if namespace := namespacePattern.FindString(name); namespace != "" {
		return checkFullName(name, name[len(namespace):])
	}
	if name == "" || name == "." || name == ".." || strings.ContainsFunc(name, barredFromNames) || len(name) > maxNameBytes {
		return fmt.Errorf("%.80q is not a table name; use 1 to %d of a-z, A-Z, 0-9, '.', '_' and '-', other than \".\" and \"..\", or on Pulsar TENANT/NAMESPACE/NAME", name, maxNameBytes)
	}
	return nil
}

func checkFullName(name, local string) error {
	if strings.Trim(local, ".") == "" || !utf8.ValidString(local) || strings.TrimSpace(local) != local ||
		strings.ContainsFunc(local, unicode.IsControl) || strings.ContainsAny(local, `/%\`) {
		return fmt.Errorf(`%.80q is not a table name; after the namespace use text that is more than dots, with no /, %%, \, control character or space at either end`, name)
	}
	if len(dirName(name)) > maxNameBytes {
		return fmt.Errorf("%.80q is not a table name; use at most %d bytes, where each but a-z, A-Z, 0-9, '.', '_' and '-' counts as three", name, maxNameBytes)
	}
	return nil
}

// dirName returns a table's name as a directory's. It changes only a Pulsar topic's full name.
func dirName(name string) string { return url.QueryEscape(name) }
