package redis

import (
	"bytes"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

func get(c *conn, args [][]byte) error {
	r, err := c.getValue(args[0])
	c.out.value(r)
	return err
}

func mget(c *conn, keys [][]byte) error {
	rows, err := c.getMany(keys)
	c.out.array(len(rows))
	for _, r := range rows {
		c.out.value(r)
	}
	return err
}

func strlen(c *conn, args [][]byte) error {
	r, err := c.get(args[0])
	c.out.count(len(r.value))
	return err
}

func getRange(c *conn, args [][]byte) error {
	first, err := parseInteger(args[1])
	if err != nil {
		return err
	}
	last, err := parseInteger(args[2])
	if err != nil {
		return err
	}
	r, err := c.get(args[0])
	size := int64(len(r.value))
	place := func(i int64) int64 {
		if i < 0 {
			return max(i+size, 0)
		}
		return i
	}
	if from, to := place(first), min(place(last), size-1); from > to || first < 0 && last < first {
		c.out.text("")
	} else {
		c.out.bulk(r.value[from : to+1])
	}
	return err
}

type setOptions struct {
	condition    string // NX, XX or IFEQ
	equalTo      []byte
	expiry       string // KEEPTTL, or one of timeForms
	time         []byte
	returnsValue bool
}

func parseSetOptions(args [][]byte) (o setOptions, err error) {
	for ; len(args) > 0; args = args[1:] {
		word := strings.ToUpper(string(args[0]))
		kind, operand := &o.expiry, &o.time
		switch _, timed := timeForms[word]; {
		case word == "GET":
			o.returnsValue = true
			continue
		case word == "NX" || word == "XX":
			kind, operand = &o.condition, nil
		case word == "IFEQ":
			kind, operand = &o.condition, &o.equalTo
		case word == "KEEPTTL":
			operand = nil
		case !timed:
			return o, errSyntax
		}
		if *kind != "" && *kind != word || operand != nil && len(args) == 1 {
			return o, errSyntax
		}
		if *kind = word; operand != nil {
			*operand, args = args[1], args[1:]
		}
	}
	return o, nil
}

func set(c *conn, args [][]byte) error {
	o, err := parseSetOptions(args[2:])
	if err != nil {
		return err
	}
	return c.set(args[0], args[1], o)
}

func (c *conn) set(key, value []byte, o setOptions) (err error) {
	old, next := row{}, row{exists: true, value: value}
	if form, timed := timeForms[o.expiry]; timed {
		if next.deadline, err = form.positiveDeadline(o.time, c.now()); err != nil {
			return err
		}
	}
	if o.condition != "" || o.returnsValue || o.expiry == "KEEPTTL" {
		if old, err = c.get(key); err != nil {
			return err
		}
	}
	if o.expiry == "KEEPTTL" {
		next.deadline = old.deadline
	}
	holds := o.condition == "" || o.condition == "NX" && !old.exists ||
		old.exists && (o.condition == "XX" || o.condition == "IFEQ" && bytes.Equal(old.value, o.equalTo))
	if holds {
		c.draft.put(key, next)
	}
	switch {
	case o.returnsValue:
		c.out.value(old)
	case holds:
		c.out.ok()
	default:
		c.out.null()
	}
	return nil
}

func setExpiring(form string) handler {
	return func(c *conn, args [][]byte) error {
		return c.set(args[0], args[2], setOptions{expiry: form, time: args[1]})
	}
}

func getSet(c *conn, args [][]byte) error {
	return c.set(args[0], args[1], setOptions{returnsValue: true})
}

func (c *conn) putPairs(pairs [][]byte) {
	c.draft.atomic = c.draft.atomic || len(pairs) > 2
	for pair := range slices.Chunk(pairs, 2) {
		c.draft.put(pair[0], row{exists: true, value: pair[1]})
	}
}

func mset(c *conn, pairs [][]byte) error {
	if len(pairs)%2 != 0 {
		return errArity("mset")
	}
	c.putPairs(pairs)
	c.out.ok()
	return nil
}

func setIfAbsent(c *conn, pairs [][]byte) error {
	if len(pairs)%2 != 0 {
		return errArity("msetnx")
	}
	for pair := range slices.Chunk(pairs, 2) {
		if r, err := c.get(pair[0]); err != nil || r.exists {
			c.out.integer(0)
			return err
		}
	}
	c.putPairs(pairs)
	c.out.integer(1)
	return nil
}

func getDel(c *conn, args [][]byte) error {
	r, err := c.get(args[0])
	if c.out.value(r); r.exists {
		c.draft.put(args[0], row{})
	}
	return err
}

func getEx(c *conn, args [][]byte) error {
	var form timeForm
	if len(args) == 3 {
		form = timeForms[strings.ToUpper(string(args[1]))]
	}
	if len(args) == 2 && !is(args[1], "PERSIST") || len(args) == 3 && form.unit == 0 {
		return errSyntax
	}
	r, err := c.get(args[0])
	if c.out.value(r); !r.exists || len(args) == 1 {
		return err
	}
	var deadline int64
	if len(args) == 3 {
		if deadline, err = form.positiveDeadline(args[2], c.now()); err != nil {
			return err
		}
	}
	if deadline != r.deadline {
		r.deadline = deadline
		c.draft.put(args[0], r)
	}
	return nil
}

func appendValue(c *conn, args [][]byte) error {
	r, err := c.get(args[0])
	r = r.with(append(append([]byte{}, r.value...), args[1]...))
	c.draft.put(args[0], r)
	c.out.count(len(r.value))
	return err
}

// increment adds its argument, or else 1, with a sign.
func increment(sign int64) handler {
	return func(c *conn, args [][]byte) (err error) {
		by := int64(1)
		if len(args) > 1 {
			if by, err = parseInteger(args[1]); err != nil {
				return err
			} else if sign < 0 && by == math.MinInt64 {
				return errOverflow
			}
		}
		r, err := c.get(args[0])
		if err != nil {
			return err
		}
		sum, err := addInteger(r.value, r.exists, sign*by)
		if err != nil {
			return err
		}
		c.draft.put(args[0], r.with(strconv.AppendInt(nil, sum, 10)))
		c.out.integer(sum)
		return nil
	}
}

func addInteger(text []byte, exists bool, by int64) (int64, error) {
	if !exists {
		return by, nil
	}
	n, err := parseInteger(text)
	if err == nil && (n+by > n) != (by > 0) {
		return 0, errOverflow
	}
	return n + by, err
}

func incrementFloat(c *conn, args [][]byte) error {
	r, err := c.get(args[0])
	if err != nil {
		return err
	}
	sum, err := addDecimal(r.value, r.exists, args[1])
	if err != nil {
		return err
	}
	c.draft.put(args[0], r.with([]byte(sum)))
	c.out.text(sum)
	return nil
}

var decimalPattern = regexp.MustCompile(`^[+-]?(\d{1,400}\.?\d{0,400}|\.\d{1,400})([eE][+-]?\d{1,3})?$`)

// addDecimal adds exactly, and rounds to the 17 places that Redis prints.
func addDecimal(text []byte, exists bool, by []byte) (string, error) {
	if !exists {
		text = []byte("0")
	}
	var sum big.Rat
	for _, term := range [][]byte{text, by} {
		var n big.Rat
		if !decimalPattern.Match(term) {
			return "", replyError("ERR value is not a valid float")
		}
		n.SetString(string(term))
		sum.Add(&sum, &n)
	}
	if f, _ := sum.Float64(); math.IsInf(f, 0) {
		return "", errOverflow
	}
	if result := strings.TrimSuffix(strings.TrimRight(sum.FloatString(17), "0"), "."); result != "-0" {
		return result, nil
	}
	return "0", nil
}
