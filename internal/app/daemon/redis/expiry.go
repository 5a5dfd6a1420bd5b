package redis

import (
	"math"
	"strings"
)

// timeForm is how a command writes a deadline.
type timeForm struct {
	unit     int64 // in milliseconds
	absolute bool
}

var timeForms = map[string]timeForm{"EX": {seconds, false}, "PX": {milliseconds, false}, "EXAT": {seconds, true}, "PXAT": {milliseconds, true}}

// lastDeadline is the end of the year 9999, which is the latest that a row reports.
const lastDeadline = 253402300799999

const errExpireTime replyError = "ERR invalid expire time"

// deadline is never zero, which would mean none.
func (f timeForm) deadline(text []byte, now int64) (int64, error) {
	n, err := parseInteger(text)
	if err != nil {
		return 0, err
	}
	if f.absolute {
		now = 0
	}
	if n > (lastDeadline-now)/f.unit || n < math.MinInt64/f.unit {
		return 0, errExpireTime
	}
	return max(now+n*f.unit, 1), nil
}

func (f timeForm) positiveDeadline(text []byte, now int64) (int64, error) {
	if n, err := parseInteger(text); err == nil && n <= 0 {
		return 0, errExpireTime
	}
	return f.deadline(text, now)
}

func timeToLive(f timeForm) handler {
	return func(c *conn, args [][]byte) error {
		r, err := c.get(args[0])
		switch left := r.deadline; {
		case !r.exists:
			c.out.integer(-2)
		case r.deadline == 0:
			c.out.integer(-1)
		default:
			if !f.absolute {
				left = max(left-c.now(), 0)
			}
			c.out.integer((left + f.unit/2) / f.unit)
		}
		return err
	}
}

func expire(f timeForm) handler {
	return func(c *conn, args [][]byte) error {
		var nx, xx, gt, lt bool
		flags := map[string]*bool{"NX": &nx, "XX": &xx, "GT": &gt, "LT": &lt}
		for _, arg := range args[2:] {
			flag := flags[strings.ToUpper(string(arg))]
			if flag == nil {
				return errSyntax
			}
			*flag = true
		}
		if nx && (xx || gt || lt) || gt && lt {
			return replyError("ERR NX goes with no other option, and GT does not go with LT")
		}
		deadline, err := f.deadline(args[1], c.now())
		if err != nil {
			return err
		}
		r, err := c.get(args[0])
		has := r.deadline != 0
		barred := !r.exists || nx && has || xx && !has || gt && (!has || deadline <= r.deadline) || lt && has && deadline >= r.deadline
		if c.out.boolean(!barred); !barred {
			r.deadline = deadline
			c.draft.put(args[0], r)
		}
		return err
	}
}

func persist(c *conn, args [][]byte) error {
	r, err := c.get(args[0])
	if c.out.boolean(r.deadline != 0); r.deadline != 0 {
		r.deadline = 0
		c.draft.put(args[0], r)
	}
	return err
}
