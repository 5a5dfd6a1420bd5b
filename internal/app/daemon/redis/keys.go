package redis

import "bytes"

func exists(c *conn, keys [][]byte) error {
	rows, err := c.getMany(keys)
	found := 0
	for _, r := range rows {
		if r.exists {
			found++
		}
	}
	c.out.count(found)
	return err
}

func typeOf(c *conn, args [][]byte) error {
	r, err := c.get(args[0])
	if r.exists {
		c.out.status(typeName(r.value))
	} else {
		c.out.status("none")
	}
	return err
}

func typeName(value []byte) string {
	if isObject(value) {
		return "hash"
	}
	return "string"
}

// del writes a tombstone even for a key that the view lacks, since the log may have it.
func del(c *conn, keys [][]byte) error {
	d, found := c.draft, 0
	for _, key := range keys {
		r, err := d.look(d.rest(key), !d.countsFromView)
		if err != nil {
			return err
		}
		if d.put(key, row{}); r.exists {
			found++
		}
	}
	c.out.count(found)
	return nil
}

func delIfEqual(c *conn, args [][]byte) error {
	r, err := c.get(args[0])
	equal := r.exists && bytes.Equal(r.value, args[1])
	if c.out.boolean(equal); equal {
		c.draft.put(args[0], row{})
	}
	return err
}

func refuseFlush(*conn, [][]byte) error {
	return replyError("ERR tabled never empties a table, since others read its log; delete keys with DEL, or the topic with the broker's tools")
}
