// Package backend turns the value of --log into a catalog. It is the one
// package of the command that knows the backends.
package backend

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/tabled/tabled/internal/catalog"
	"github.com/tabled/tabled/table"
)

var (
	urlPattern = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+._-]*)://`)
	// An address without its scheme, or with a slash too few, must not become a directory.
	addressPattern = regexp.MustCompile(`^((.*:.*@)?[\w.-]+:\d+(,|$)|(?i:kafka|pulsar(\+ssl)?|https?):)`)
)

// Default returns where the tables are when --log does not say.
func Default(directory string, security Security) (string, error) {
	switch {
	case security.KafkaConfig != "":
		return "kafka://", nil
	case security.isSet():
		// Whoever gives credentials does not mean to write to a local directory.
		return "", errors.New("security settings are given, but no broker; give --log too")
	}
	return directory, nil
}

// Open returns the catalog at where, a directory or a URL, without touching
// it. Views persist under views.Dir, or in the backend's usual place if that is
// empty. No error repeats a URL, which may hold a secret.
func Open(where string, views table.Options, security Security) (catalog.Catalog, error) {
	if err := security.check(); err != nil {
		return nil, err
	}
	if match := urlPattern.FindStringSubmatch(where); match != nil {
		switch scheme := strings.ToLower(match[1]); scheme {
		case "kafka":
			cluster, err := openKafka(where[len(match[0]):], security)
			if err != nil {
				return nil, err
			}
			cluster.base.Lazy = views.StartOffline
			return catalog.NewLocal(cluster, views), nil
		case "pulsar", "pulsar+ssl":
			namespace, err := openPulsar(scheme, where[len(match[0]):], security)
			if err != nil {
				return nil, err
			}
			namespace.base.Lazy = views.StartOffline
			return catalog.NewLocal(namespace, views), nil
		default:
			return nil, fmt.Errorf("--log: %s:// is not supported; give a directory, kafka://host:port or pulsar://host:port", scheme)
		}
	}
	if where == "" {
		return nil, errors.New("--log is empty; give a directory, kafka://host:port or pulsar://host:port")
	}
	if _, err := os.Stat(where); err != nil && addressPattern.MatchString(where) {
		return nil, errors.New("--log looks like an address; write kafka://host:port or pulsar://host:port for a broker, or start a directory's name with \"./\"")
	}
	views.Dir = cmp.Or(views.Dir, filepath.Join(where, viewsDir))
	return catalog.NewLocal(&directory{root: where}, views), nil
}
