package redis

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/engine"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

const keyForm = "a key is written TABLE:KEY, as in users:42"

// tables turns the first part of a key into a table.
type tables struct {
	cfg Config
	// short has the names of the tables on a broker by their last parts, such as "customers"
	// for "shop.public.customers", where no other table could be meant.
	short map[string]string

	mu   sync.RWMutex
	open map[string]*servedTable // by prefix
}

// servedTable is a table under one prefix.
type servedTable struct {
	prefix, name string // as keys have it, and as the catalog does
	reader       catalog.Reader
	opened       time.Time
	turns        *engine.KeyQueue
}

func newTables(cfg Config) *tables {
	t := &tables{cfg: cfg, short: map[string]string{}, open: map[string]*servedTable{}}
	lastPart := func(name string) string { return name[strings.LastIndexAny(name, "./")+1:] }
	uses := map[string]int{}
	for _, name := range cfg.Tables {
		uses[lastPart(name)]++
	}
	for _, name := range cfg.Tables {
		if last := lastPart(name); cfg.OnlyNamed && uses[last] == 1 && last != "" {
			t.short[last] = name
		}
	}
	return t
}

// prefixes returns, in order, one prefix for each table.
func (t *tables) prefixes(ctx context.Context) ([]string, error) {
	if !t.cfg.OnlyNamed {
		return t.cfg.Catalog.Tables(ctx)
	}
	prefixes := slices.Clone(t.cfg.Tables)
	for short, name := range t.short {
		prefixes[slices.Index(t.cfg.Tables, name)] = short
	}
	slices.Sort(prefixes)
	return prefixes, nil
}

// isListed reports whether prefixes has a prefix, as opposed to another for its table.
func (t *tables) isListed(s *servedTable) bool {
	for short, name := range t.short {
		if name == s.name {
			return short == s.prefix
		}
	}
	return s.prefix == s.name
}

func errNoTable(prefix string) error {
	return fmt.Errorf("no table %.80q is served; %s", prefix, keyForm)
}

func (t *tables) nameOf(prefix string) (string, error) {
	name := prefix
	if full, ok := t.short[prefix]; ok {
		name = full
	} else if t.cfg.TableName != nil && strings.Contains(prefix, "/") {
		name = t.cfg.TableName(prefix)
	}
	if catalog.CheckName(name) != nil || t.cfg.OnlyNamed && !slices.Contains(t.cfg.Tables, name) {
		return "", errNoTable(prefix)
	}
	return name, nil
}

func (t *tables) known(prefix []byte) *servedTable {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.open[string(prefix)]
}

// find returns a table that answers reads. It asks the catalog each time, which thus
// gets to open a table again that has failed.
func (t *tables) find(ctx context.Context, prefix string) (*servedTable, error) {
	name, err := t.nameOf(prefix)
	if err != nil {
		return nil, err
	}
	reader, err := t.cfg.Catalog.Reader(ctx, name)
	if errors.Is(err, log.ErrNotFound) {
		return nil, errNoTable(prefix)
	} else if err != nil {
		return nil, err
	}
	s := &servedTable{prefix: prefix, name: name, reader: reader}
	_, forwards := reader.(catalog.Forwarding)
	t.mu.Lock()
	if before := t.open[prefix]; before != nil {
		if s.opened, s.turns = before.opened, before.turns; forwards {
			s.reader = before.reader // its waits bind only its own reads
		}
	} else {
		s.opened, s.turns = time.Now(), new(engine.KeyQueue)
	}
	t.open[prefix] = s
	t.mu.Unlock()

	if forwards { // where a count would ask every shard
		ended, cancel := context.WithCancel(ctx)
		cancel()
		err = reader.Ready(ended)
	} else {
		_, err = reader.Len(ctx)
	}
	if errors.Is(err, table.ErrNotReady) {
		loading, cancel := context.WithDeadline(ctx, s.opened.Add(loadPatience))
		defer cancel()
		if err = reader.Ready(loading); err != nil && loading.Err() != nil {
			return nil, fmt.Errorf("%w: %q is loading; try again", table.ErrNotReady, name)
		}
	}
	if err != nil && !errors.Is(err, table.ErrNoKeys) { // a write cures that, and a read tells of it
		return nil, err
	}
	return s, nil
}

func splitKey(key []byte) (prefix, rest []byte, err error) {
	colon := bytes.IndexByte(key, ':')
	if colon < 0 {
		return nil, nil, fmt.Errorf("the key %.80q names no table; %s", key, keyForm)
	}
	return key[:colon], key[colon+1:], nil
}
