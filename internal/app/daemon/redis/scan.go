package redis

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/tabled/tabled/table"
)

type scanOptions struct {
	pattern, typeName string
	rows              int // to look through
}

func parseScanOptions(args [][]byte) (scanOptions, error) {
	o := scanOptions{pattern: "*", rows: 10}
	for pair := range slices.Chunk(args, 2) {
		switch {
		case len(pair) < 2:
			return o, errSyntax
		case is(pair[0], "MATCH"):
			if err := checkPatternSize(pair[1]); err != nil {
				return o, err
			}
			o.pattern = string(pair[1])
		case is(pair[0], "TYPE"):
			o.typeName = strings.ToLower(string(pair[1]))
		case is(pair[0], "COUNT"):
			n, err := parseInteger(pair[1])
			if err != nil {
				return o, err
			} else if n < 1 {
				return o, errSyntax
			}
			o.rows = int(min(n, many))
		default:
			return o, errSyntax
		}
	}
	return o, nil
}

func scan(c *conn, args [][]byte) error {
	id, err := strconv.ParseUint(string(args[0]), 10, 64)
	from, known := c.server.cursors.find(id)
	if err != nil || !known {
		return errCursor
	}
	o, err := parseScanOptions(args[1:])
	if err != nil {
		return err
	}
	found, next, err := c.scanKeys(from, o)
	if err != nil {
		return err
	}
	if id = 0; next != nil {
		id = c.server.cursors.add(*next)
	}
	c.out.array(2)
	c.out.text(strconv.FormatUint(id, 10))
	c.out.list(found...)
	return nil
}

func keys(c *conn, args [][]byte) error {
	if err := checkPatternSize(args[0]); err != nil {
		return err
	}
	found, next, err := c.scanKeys(place{}, scanOptions{pattern: string(args[0]), rows: many})
	if next != nil {
		return errorf("ERR KEYS looks through at most %d rows; use SCAN, or start the pattern with more of the key", c.server.limits.rows)
	}
	c.out.list(found...)
	return err
}

// scanKeys goes through the tables in order, and reads only the keys that start as the pattern does.
func (c *conn) scanKeys(from place, o scanOptions) (found []string, next *place, err error) {
	ctx, cancel := c.patiently()
	defer cancel()
	start, keyStart, oneTable := strings.Cut(literalPrefix(o.pattern), ":")
	prefixes := []string{start}
	if !oneTable {
		if prefixes, err = c.server.tables.prefixes(ctx); err != nil {
			return nil, nil, err
		}
	}
	rows, room := min(o.rows, c.server.limits.rows), c.server.limits.reply/2
	for _, prefix := range prefixes {
		if prefix < from.prefix || !strings.HasPrefix(prefix, start) {
			continue
		}
		t, err := c.server.tables.find(ctx, prefix)
		if err != nil {
			return nil, nil, err
		}
		within := table.Range{Prefix: keyStart}
		if prefix == from.prefix {
			within.From = from.key
		}
		for r, err := range t.reader.Scan(ctx, within) {
			if unreadable, ok := errors.AsType[*table.KeyError](err); ok && o.typeName == "" {
				r.Key = unreadable.Key
			} else if err != nil {
				return nil, nil, err
			}
			if rows--; rows < 0 || room < 0 {
				return found, &place{prefix, r.Key}, nil
			}
			if key := prefix + ":" + r.Key; matches(o.pattern, key) && (o.typeName == "" || o.typeName == typeName(r.Value)) {
				found, room = append(found, key), room-len(key)
			}
		}
	}
	return found, nil, nil
}

func dbSize(c *conn, _ [][]byte) error {
	ctx, cancel := c.patiently()
	defer cancel()
	prefixes, err := c.server.tables.prefixes(ctx)
	total := 0
	for _, prefix := range prefixes {
		t, err := c.server.tables.find(ctx, prefix)
		if err != nil {
			return err
		}
		rows, err := t.reader.Len(ctx)
		if err != nil {
			return err
		}
		total += rows
	}
	c.out.count(total)
	return err
}
