// Package backend turns the value of --log into a catalog. It is the one
// package of the command that knows the backends.
package backend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/tabled/tabled/internal/app/catalog"
)

var (
	urlPattern = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+._-]*)://`)
	// An address without its scheme, or with a slash too few, must not become a directory.
	addressPattern = regexp.MustCompile(`^((.*:.*@)?[\w.-]+:\d+(,|$)|(?i:kafka|pulsar(\+ssl)?|https?):)`)
)

// DefaultDirectory holds the tables when nothing says otherwise.
const DefaultDirectory = "./tabled-data"

// Default returns where the tables are when --log does not say.
func Default(security Security) (string, error) {
	switch {
	case security.KafkaConfig != "":
		return "kafka://", nil
	case security.isSet():
		// Whoever gives credentials does not mean to write to a local directory.
		return "", errors.New("security settings are given, but no broker; give --log too")
	}
	return DefaultDirectory, nil
}

// open returns the catalog at where, a directory or a broker's URL, for a command
// or else for a daemon. Its views run in this process, and persist in the backend's
// usual place unless opts names another.
// Local component state is in localState, or else in the directory of the
// tables, which for a broker is the default one. No error repeats a URL, which
// may hold a secret.
func open(ctx context.Context, where, localState string, opts catalog.Options, security Security, c *command) (*catalog.Local, error) {
	opts.Brief = c != nil
	stateRoot := cmp.Or(localState, filepath.Join(DefaultDirectory, localStateDir))
	state := &directory{root: stateRoot, home: stateRoot, logger: opts.Views.Logger, command: c}
	opts.LocalState = state
	if match := urlPattern.FindStringSubmatch(where); match != nil {
		switch scheme := strings.ToLower(match[1]); scheme {
		case "kafka":
			cluster, err := openKafka(where[len(match[0]):], security)
			if err != nil {
				return nil, err
			}
			cluster.base.Lazy = opts.Views.StartOffline
			return catalog.NewLocal(cluster, opts), nil
		case "pulsar", "pulsar+ssl":
			namespace, err := openPulsar(scheme, where[len(match[0]):], security)
			if err != nil {
				return nil, err
			}
			namespace.base.Lazy = opts.Views.StartOffline
			return catalog.NewLocal(namespace, opts), nil
		case "http", "https":
			return nil, errors.New("--log: a daemon cannot serve another daemon's tables; give it their directory, kafka://host:port or pulsar://host:port")
		default:
			return nil, fmt.Errorf("--log: %s:// is not supported; give a directory, kafka://host:port, pulsar://host:port or http://host:port", scheme)
		}
	}
	if where == "" {
		return nil, errors.New("--log is empty; give a directory, kafka://host:port or pulsar://host:port")
	}
	if _, err := os.Stat(where); err != nil && addressPattern.MatchString(where) {
		return nil, errors.New("--log looks like an address; write kafka://host:port or pulsar://host:port for a broker, http://host:port for a daemon, or start a directory's name with \"./\"")
	}
	d := &directory{root: where, home: where, logger: opts.Views.Logger, command: c}
	if localState == "" {
		state.root, state.home = filepath.Join(where, localStateDir), where
	}
	if c == nil {
		turn, err := rootQueue(where).Wait(ctx)
		if err != nil {
			return nil, err
		}
		defer turn.End()
		if d.lock, err = lockRoot(where); err != nil {
			return nil, err
		}
	}
	opts.Views.Dir = cmp.Or(opts.Views.Dir, filepath.Join(where, viewsDir))
	return catalog.NewLocal(d, opts), nil
}

// Own returns the tables at where for a daemon. It locks a directory at once, and
// keeps each log from its first use.
func Own(ctx context.Context, where, localState string, opts catalog.Options, security Security) (catalog.Catalog, error) {
	if err := security.check(); err != nil {
		return nil, err
	}
	tables, err := open(ctx, where, localState, opts, security, nil)
	if err != nil {
		return nil, err
	}
	return tables, nil
}
