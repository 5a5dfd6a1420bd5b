package redis

import (
	"slices"
	"strings"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/log"
)

// lookup is TABLED.LOOKUP table index term [AFTER key] [LIMIT n].
func lookup(c *conn, args [][]byte) (err error) {
	var from string
	var limit int64
	for pair := range slices.Chunk(args[3:], 2) {
		switch {
		case len(pair) == 2 && is(pair[0], "AFTER"):
			key, ok := strings.CutPrefix(string(pair[1]), string(args[0])+":")
			if !ok {
				return replyError("ERR AFTER takes a key of that table, as TABLE:KEY")
			}
			from = key + "\x00"
		case len(pair) == 2 && is(pair[0], "LIMIT"):
			if limit, err = parseInteger(pair[1]); err != nil || limit < 1 {
				return errNotInteger
			}
		default:
			return errSyntax
		}
	}
	t, err := c.table(string(args[0]))
	if err != nil {
		return err
	}
	ctx, cancel := c.patiently()
	defer cancel()
	items, found := encoder{room: c.server.limits.reply}, 0
	for match, err := range t.reader.ScanIndex(ctx, string(args[1]), catalog.OneTerm(string(args[2])), from) {
		if err != nil {
			return err
		}
		items.text(t.prefix + ":" + match.Key)
		items.bulk(match.Value)
		if found++; found > c.server.limits.rows || items.overflowed {
			return replyError("ERR the lookup finds more than one reply holds; page with LIMIT and AFTER")
		} else if int64(found) == limit {
			break
		}
	}
	c.out.array(2 * found)
	c.out.buf = append(c.out.buf, items.buf...)
	return nil
}

// countRows is TABLED.COUNT table [index term].
func countRows(c *conn, args [][]byte) error {
	if len(args) == 2 {
		return errArity("tabled.count")
	}
	t, err := c.table(string(args[0]))
	if err != nil {
		return err
	}
	ctx, cancel := c.patiently()
	defer cancel()
	var rows int
	if len(args) == 1 {
		rows, err = t.reader.Len(ctx)
	} else {
		rows, err = t.reader.Count(ctx, string(args[1]), string(args[2]))
	}
	c.out.count(rows)
	return err
}

// position is TABLED.POSITION table.
func position(c *conn, args [][]byte) error {
	t, err := c.table(string(args[0]))
	if err != nil {
		return err
	}
	ctx, cancel := c.patiently()
	defer cancel()
	at, err := t.reader.Position(ctx)
	c.out.text(at.String())
	return err
}

// waitFor is TABLED.WAIT table [position].
func waitFor(c *conn, args [][]byte) error {
	t, err := c.table(string(args[0]))
	if err != nil {
		return err
	}
	ctx, cancel := c.patiently()
	defer cancel()
	if c.out.ok(); len(args) == 1 {
		return t.reader.Refresh(ctx)
	}
	at, err := log.ParsePosition(string(args[1]))
	if err != nil {
		return err
	}
	return t.reader.WaitFor(ctx, at)
}
