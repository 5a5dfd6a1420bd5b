package redis

import (
	"math/rand/v2"
	"slices"
	"strconv"
)

// hash is a row that is open as one.
type hash struct {
	*object
	key []byte
	row row
}

// onHash gives a handler the hash of the first argument, and the other arguments.
func onHash(run func(c *conn, h hash, args [][]byte) error) handler {
	return func(c *conn, args [][]byte) error {
		r, err := c.get(args[0])
		if err != nil {
			return err
		}
		o, err := parseObject(r)
		if err != nil {
			return err
		}
		return run(c, hash{o, args[0], r}, args[1:])
	}
}

func (h hash) save(c *conn) { c.draft.put(h.key, h.row.with(h.encode())) }

func hget(c *conn, h hash, names [][]byte) error {
	for _, name := range names {
		if m, ok := h.field(name); ok {
			c.out.text(m.text())
		} else {
			c.out.null()
		}
	}
	return nil
}

func hmget(c *conn, h hash, names [][]byte) error {
	c.out.array(len(names))
	return hget(c, h, names)
}

func hgetall(c *conn, h hash, _ [][]byte) error {
	fields := h.fields()
	c.out.pairs(len(fields))
	for _, m := range fields {
		c.out.text(m.name, m.text())
	}
	return nil
}

func hkeys(c *conn, h hash, _ [][]byte) error {
	fields := h.fields()
	c.out.array(len(fields))
	for _, m := range fields {
		c.out.text(m.name)
	}
	return nil
}

func hvals(c *conn, h hash, _ [][]byte) error {
	fields := h.fields()
	c.out.array(len(fields))
	for _, m := range fields {
		c.out.text(m.text())
	}
	return nil
}

func hlen(c *conn, h hash, _ [][]byte) error {
	c.out.count(len(h.fields()))
	return nil
}

func hexists(c *conn, h hash, args [][]byte) error {
	_, ok := h.field(args[0])
	c.out.boolean(ok)
	return nil
}

func hstrlen(c *conn, h hash, args [][]byte) error {
	m, _ := h.field(args[0])
	c.out.count(len(m.text()))
	return nil
}

// hrandfield gives distinct fields for a positive count, and may repeat them for a negative one.
func hrandfield(c *conn, h hash, args [][]byte) error {
	fields := h.fields()
	rand.Shuffle(len(fields), func(i, j int) { fields[i], fields[j] = fields[j], fields[i] })
	if len(args) == 0 && len(fields) == 0 {
		c.out.null()
		return nil
	} else if len(args) == 0 {
		c.out.text(fields[0].name)
		return nil
	}
	count, err := parseInteger(args[0])
	withValues := len(args) == 2
	switch {
	case err != nil:
		return err
	case withValues && !is(args[1], "WITHVALUES"):
		return errSyntax
	case count < -int64(c.server.limits.rows):
		return errLongReply
	}
	chosen := slices.Clone(fields[:min(max(count, 0), int64(len(fields)))])
	for ; count < 0 && len(fields) > 0; count++ {
		chosen = append(chosen, fields[rand.N(len(fields))])
	}
	if withValues && !c.out.resp3 {
		c.out.array(2 * len(chosen))
	} else {
		c.out.array(len(chosen))
	}
	for _, m := range chosen {
		if withValues && c.out.resp3 {
			c.out.array(2)
		}
		if c.out.text(m.name); withValues {
			c.out.text(m.text())
		}
	}
	return nil
}

// hscan gives all in one page, as Redis does for a small hash.
func hscan(c *conn, h hash, args [][]byte) error {
	if string(args[0]) != "0" {
		return errCursor
	}
	options := slices.Clone(args[1:])
	namesOnly := len(options)%2 == 1 && is(options[len(options)-1], "NOVALUES")
	if namesOnly {
		options = options[:len(options)-1]
	}
	o, err := parseScanOptions(options)
	if err != nil {
		return err
	} else if o.typeName != "" {
		return errSyntax
	}
	var items []string
	for _, m := range h.fields() {
		if !matches(o.pattern, m.name) {
			continue
		}
		if items = append(items, m.name); !namesOnly {
			items = append(items, m.text())
		}
	}
	c.out.array(2)
	c.out.text("0")
	c.out.list(items...)
	return nil
}

func (h hash) setPairs(c *conn, command string, pairs [][]byte) (added int, _ error) {
	if len(pairs)%2 != 0 {
		return 0, errArity(command)
	}
	for pair := range slices.Chunk(pairs, 2) {
		if isNew, err := h.set(pair[0], string(pair[1]), false); err != nil {
			return 0, err
		} else if isNew {
			added++
		}
	}
	h.save(c)
	return added, nil
}

func hset(c *conn, h hash, pairs [][]byte) error {
	added, err := h.setPairs(c, "hset", pairs)
	c.out.count(added)
	return err
}

func hmset(c *conn, h hash, pairs [][]byte) error {
	_, err := h.setPairs(c, "hmset", pairs)
	c.out.ok()
	return err
}

func hsetnx(c *conn, h hash, pair [][]byte) error {
	if _, ok := h.field(pair[0]); ok {
		c.out.integer(0)
		return nil
	}
	return hset(c, h, pair)
}

func hdel(c *conn, h hash, names [][]byte) error {
	removed := 0
	for _, name := range names {
		if h.remove(name) {
			removed++
		}
	}
	if removed > 0 && len(h.fields()) == 0 {
		c.draft.put(h.key, row{})
	} else if removed > 0 {
		h.save(c)
	}
	c.out.count(removed)
	return nil
}

func hincrby(c *conn, h hash, args [][]byte) error {
	by, err := parseInteger(args[1])
	if err != nil {
		return err
	}
	m, ok := h.field(args[0])
	sum, err := addInteger([]byte(m.text()), ok, by)
	if err != nil {
		return err
	}
	c.out.integer(sum)
	return h.saveNumber(c, args[0], strconv.FormatInt(sum, 10))
}

func hincrbyfloat(c *conn, h hash, args [][]byte) error {
	m, ok := h.field(args[0])
	sum, err := addDecimal([]byte(m.text()), ok, args[1])
	if err != nil {
		return err
	}
	c.out.text(sum)
	return h.saveNumber(c, args[0], sum)
}

func (h hash) saveNumber(c *conn, name []byte, number string) error {
	_, err := h.set(name, number, true)
	if err == nil {
		h.save(c)
	}
	return err
}
