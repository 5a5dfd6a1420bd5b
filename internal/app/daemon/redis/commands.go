package redis

import (
	"iter"
	"slices"
	"strconv"
	"strings"
)

type trait int

const (
	writes     trait = 1 << iota
	makesTable       // in a directory, if it is missing
	beforeAuth
	whileSubscribed // on RESP2
	unqueued        // it runs at once inside MULTI
	queueable       // although it has no keys
)

// keyLayout says which of a command's arguments are keys.
type keyLayout int

const (
	noKeys keyLayout = iota
	firstIsKey
	allAreKeys
	keysAndValues
)

// handler answers a command, whose name is not among args. One that returns a [replyError]
// has changed nothing.
type handler func(c *conn, args [][]byte) error

type command struct {
	name        string
	least, most int // arguments
	keys        keyLayout
	traits      trait
	run         handler
}

func (c *command) has(t trait) bool { return c.traits&t != 0 }

// call is a command with its arguments.
type call struct {
	*command
	args [][]byte
}

func (c call) eachKey() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for i, arg := range c.args {
			if c.keys == noKeys || c.keys == firstIsKey && i > 0 {
				return
			}
			if (c.keys != keysAndValues || i%2 == 0) && !yield(arg) {
				return
			}
		}
	}
}

const (
	many = 1 << 30
	sets = writes | makesTable

	seconds, milliseconds = 1000, 1
)

// commands are by their names, in lower case.
var commands = index([]command{
	{"get", 1, 1, firstIsKey, 0, get},
	{"mget", 1, many, allAreKeys, 0, mget},
	{"strlen", 1, 1, firstIsKey, 0, strlen},
	{"getrange", 3, 3, firstIsKey, 0, getRange},
	{"set", 2, many, firstIsKey, sets, set},
	{"setex", 3, 3, firstIsKey, sets, setExpiring("EX")},
	{"psetex", 3, 3, firstIsKey, sets, setExpiring("PX")},
	{"setnx", 2, 2, keysAndValues, sets, setIfAbsent},
	{"msetnx", 2, many, keysAndValues, sets, setIfAbsent},
	{"mset", 2, many, keysAndValues, sets, mset},
	{"getset", 2, 2, firstIsKey, sets, getSet},
	{"getdel", 1, 1, firstIsKey, writes, getDel},
	{"getex", 1, 3, firstIsKey, writes, getEx},
	{"append", 2, 2, firstIsKey, sets, appendValue},
	{"incr", 1, 1, firstIsKey, sets, increment(1)},
	{"decr", 1, 1, firstIsKey, sets, increment(-1)},
	{"incrby", 2, 2, firstIsKey, sets, increment(1)},
	{"decrby", 2, 2, firstIsKey, sets, increment(-1)},
	{"incrbyfloat", 2, 2, firstIsKey, sets, incrementFloat},

	{"exists", 1, many, allAreKeys, 0, exists},
	{"type", 1, 1, firstIsKey, 0, typeOf},
	{"del", 1, many, allAreKeys, writes, del},
	{"unlink", 1, many, allAreKeys, writes, del},
	{"delifeq", 2, 2, firstIsKey, writes, delIfEqual},
	{"ttl", 1, 1, firstIsKey, 0, timeToLive(timeForm{seconds, false})},
	{"pttl", 1, 1, firstIsKey, 0, timeToLive(timeForm{milliseconds, false})},
	{"expiretime", 1, 1, firstIsKey, 0, timeToLive(timeForm{seconds, true})},
	{"pexpiretime", 1, 1, firstIsKey, 0, timeToLive(timeForm{milliseconds, true})},
	{"expire", 2, many, firstIsKey, writes, expire(timeForm{seconds, false})},
	{"pexpire", 2, many, firstIsKey, writes, expire(timeForm{milliseconds, false})},
	{"expireat", 2, many, firstIsKey, writes, expire(timeForm{seconds, true})},
	{"pexpireat", 2, many, firstIsKey, writes, expire(timeForm{milliseconds, true})},
	{"persist", 1, 1, firstIsKey, writes, persist},

	{"hget", 2, 2, firstIsKey, 0, onHash(hget)},
	{"hmget", 2, many, firstIsKey, 0, onHash(hmget)},
	{"hgetall", 1, 1, firstIsKey, 0, onHash(hgetall)},
	{"hkeys", 1, 1, firstIsKey, 0, onHash(hkeys)},
	{"hvals", 1, 1, firstIsKey, 0, onHash(hvals)},
	{"hlen", 1, 1, firstIsKey, 0, onHash(hlen)},
	{"hexists", 2, 2, firstIsKey, 0, onHash(hexists)},
	{"hstrlen", 2, 2, firstIsKey, 0, onHash(hstrlen)},
	{"hrandfield", 1, 3, firstIsKey, 0, onHash(hrandfield)},
	{"hscan", 2, many, firstIsKey, 0, onHash(hscan)},
	{"hset", 3, many, firstIsKey, sets, onHash(hset)},
	{"hmset", 3, many, firstIsKey, sets, onHash(hmset)},
	{"hsetnx", 3, 3, firstIsKey, sets, onHash(hsetnx)},
	{"hdel", 2, many, firstIsKey, writes, onHash(hdel)},
	{"hincrby", 3, 3, firstIsKey, sets, onHash(hincrby)},
	{"hincrbyfloat", 3, 3, firstIsKey, sets, onHash(hincrbyfloat)},
	{"json.get", 1, many, firstIsKey, 0, jsonGet},

	{"scan", 1, many, noKeys, 0, scan},
	{"keys", 1, 1, noKeys, 0, keys},
	{"dbsize", 0, 0, noKeys, 0, dbSize},
	{"flushall", 0, many, noKeys, 0, refuseFlush},
	{"flushdb", 0, many, noKeys, 0, refuseFlush},
	{"tabled.lookup", 3, 7, noKeys, 0, lookup},
	{"tabled.count", 1, 3, noKeys, 0, countRows},
	{"tabled.position", 1, 1, noKeys, 0, position},
	{"tabled.wait", 1, 2, noKeys, 0, waitFor},

	{"multi", 0, 0, noKeys, unqueued, multi},
	{"exec", 0, 0, noKeys, unqueued, exec},
	{"discard", 0, 0, noKeys, unqueued, discard},
	{"watch", 1, many, noKeys, unqueued, watch},
	{"unwatch", 0, 0, noKeys, queueable, unwatch},

	{"subscribe", 1, many, noKeys, whileSubscribed, subscribe(toChannel, "subscribe")},
	{"psubscribe", 1, many, noKeys, whileSubscribed, subscribe(toPattern, "psubscribe")},
	{"unsubscribe", 0, many, noKeys, whileSubscribed, unsubscribe(toChannel, "unsubscribe")},
	{"punsubscribe", 0, many, noKeys, whileSubscribed, unsubscribe(toPattern, "punsubscribe")},

	{"hello", 0, 6, noKeys, beforeAuth, hello},
	{"auth", 1, 2, noKeys, beforeAuth, auth},
	{"quit", 0, many, noKeys, beforeAuth | whileSubscribed | unqueued, quit},
	{"reset", 0, 0, noKeys, beforeAuth | whileSubscribed | unqueued, reset},
	{"ping", 0, 1, noKeys, whileSubscribed | queueable, ping},
	{"echo", 1, 1, noKeys, queueable, ping},
	{"select", 1, 1, noKeys, queueable, selectDatabase},
	{"client", 1, many, noKeys, 0, client},
	{"config", 1, many, noKeys, 0, config},
	{"info", 0, many, noKeys, 0, info},
	{"time", 0, 0, noKeys, queueable, clock},
})

func index(list []command) map[string]*command {
	byName := map[string]*command{}
	for i := range list {
		byName[list[i].name] = &list[i]
	}
	return byName
}

func findCommand(name []byte) *command {
	var lower [16]byte
	if len(name) > len(lower) {
		return nil
	}
	for i, b := range name {
		if 'A' <= b && b <= 'Z' {
			b += 'a' - 'A'
		}
		lower[i] = b
	}
	return commands[string(lower[:len(name)])]
}

// dispatch answers a command, queues it in a transaction, or adds it to the batch.
func (c *conn) dispatch(args [][]byte) {
	k := call{findCommand(args[0]), args[1:]}
	err := c.check(k, args[0])
	if err == nil && k.has(writes) && !c.multi.open {
		c.caching = false
		c.addToBatch(call{k.command, slices.Clone(k.args)})
		return
	}
	c.finishBatch()
	if err == nil && c.multi.open && !k.has(unqueued) {
		if err = c.queue(k); err == nil {
			return
		}
	}
	if err != nil {
		c.multi.spoiled, c.caching = c.multi.open, c.caching && c.multi.open
		c.out.failure(err)
		return
	}
	c.tracksReads = c.tracker != nil && c.tracker.wants(c.caching)
	c.caching = c.caching && k.name == "multi"
	start := c.beginReply()
	if c.tracksReads {
		err = c.track(k)
	}
	if err == nil {
		err = k.run(c, k.args)
	}
	if err == nil && c.out.overflowed {
		err = errLongReply
	}
	if c.tracksReads = false; err != nil {
		c.out.buf = c.out.buf[:start]
		c.out.failure(err)
	}
}

// beginReply starts the count towards the limit on a reply, and returns where the reply starts.
func (c *conn) beginReply() int {
	c.out.room, c.out.overflowed = len(c.out.buf)+c.server.limits.reply, false
	return len(c.out.buf)
}

func (c *conn) check(k call, name []byte) error {
	switch {
	case k.command == nil:
		hint := "docs/redis.md lists those that tabled has"
		if lower := strings.ToLower(string(name)); strings.HasPrefix(lower, "eval") || lower == "script" {
			hint = "tabled runs no scripts, so release a lock with DELIFEQ, and use WATCH for the rest"
		}
		return errorf("ERR unknown command '%.64s'; %s", name, hint)
	case c.permission == mayNothing && !k.has(beforeAuth):
		return errNoAuth
	case len(k.args) < k.least || len(k.args) > k.most:
		return errArity(k.name)
	case k.has(writes) && c.server.cfg.ReadOnly:
		return replyError("NOPERM the daemon is read-only")
	case k.has(writes) && c.permission != mayWrite:
		return replyError("NOPERM this token may only read; give a write token as the password")
	case c.onlyListens() && !k.has(whileSubscribed):
		return errorf("ERR Can't execute '%s': a subscriber on RESP2 may only subscribe, unsubscribe, PING, QUIT and RESET", k.name)
	}
	return nil
}

// parseInteger takes only the form that Redis writes.
func parseInteger(text []byte) (int64, error) {
	n, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil || strconv.FormatInt(n, 10) != string(text) {
		return 0, errNotInteger
	}
	return n, nil
}
