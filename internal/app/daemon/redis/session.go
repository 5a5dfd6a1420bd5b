package redis

import (
	"bytes"
	"crypto/sha256"
	"crypto/subtle"
	"strings"
)

// redisVersion is the release whose commands these follow. Some clients cache only from 7.4 on.
const redisVersion = "7.4.0"

func (s *Server) hasTokens() bool { return len(s.cfg.ReadTokens)+len(s.cfg.WriteTokens) > 0 }

func (c *conn) logIn(token []byte) error {
	switch cfg := c.server.cfg; {
	case !c.server.hasTokens() || isAmong(token, cfg.WriteTokens):
		c.permission = mayWrite
	case isAmong(token, cfg.ReadTokens):
		c.permission = mayRead
	default:
		return errWrongToken
	}
	return nil
}

// isAmong compares digests, so that its time tells nothing of a token.
func isAmong(token []byte, tokens []string) bool {
	given, found := sha256.Sum256(token), 0
	for _, known := range tokens {
		digest := sha256.Sum256([]byte(known))
		found |= subtle.ConstantTimeCompare(given[:], digest[:])
	}
	return found == 1
}

// auth ignores the user's name.
func auth(c *conn, args [][]byte) error {
	c.out.ok()
	return c.logIn(args[len(args)-1])
}

func hello(c *conn, args [][]byte) error {
	resp3 := c.out.resp3
	if len(args) > 0 {
		if resp3 = is(args[0], "3"); !resp3 && !is(args[0], "2") {
			return replyError("NOPROTO unsupported protocol version")
		}
		args = args[1:]
	}
	name := []byte(c.name)
	for len(args) > 0 {
		switch {
		case is(args[0], "AUTH") && len(args) >= 3:
			if err := c.logIn(args[2]); err != nil {
				return err
			}
			args = args[3:]
		case is(args[0], "SETNAME") && len(args) >= 2:
			name, args = args[1], args[2:]
		default:
			return errSyntax
		}
	}
	if c.permission == mayNothing {
		return errNoAuth
	}
	if !resp3 && c.tracker != nil && c.tracker.target == c {
		return errNeedsRedirect
	}
	if err := c.setName(name); err != nil {
		return err
	}
	c.setProtocol(resp3)
	c.out.pairs(7)
	c.out.text("server", "redis", "version", redisVersion, "proto")
	if resp3 {
		c.out.integer(3)
	} else {
		c.out.integer(2)
	}
	c.out.text("id")
	c.out.integer(c.id)
	c.out.text("mode", "standalone", "role", "master", "modules")
	c.out.array(0)
	return nil
}

func (c *conn) setName(name []byte) error {
	if bytes.ContainsFunc(name, func(r rune) bool { return r < '!' || r > '~' }) {
		return replyError("ERR a client's name is ASCII with no spaces")
	}
	err := checkPatternSize(name)
	if err == nil {
		c.name = string(name)
	}
	return err
}

func quit(c *conn, _ [][]byte) error {
	c.quitting = true
	c.out.ok()
	return nil
}

// reset keeps the token.
func reset(c *conn, _ [][]byte) error {
	c.server.hub.stopTracking(c)
	for i := range c.subscriptions {
		c.server.hub.remove(c, i)
	}
	c.multi, c.subscriptions, c.name = transaction{}, nil, ""
	c.setProtocol(false)
	c.out.status("RESET")
	return nil
}

func ping(c *conn, args [][]byte) error {
	switch {
	case c.onlyListens():
		c.out.list("pong", string(bytes.Join(args, nil)))
	case len(args) == 0:
		c.out.status("PONG")
	default:
		c.out.bulk(args[0])
	}
	return nil
}

func selectDatabase(c *conn, args [][]byte) error {
	if !is(args[0], "0") {
		return replyError("ERR DB index is out of range; tabled has only database 0, where " + keyForm)
	}
	c.out.ok()
	return nil
}

func client(c *conn, args [][]byte) error {
	switch name, args := strings.ToUpper(string(args[0])), args[1:]; {
	case name == "ID" && len(args) == 0:
		c.out.integer(c.id)
	case name == "GETNAME" && len(args) == 0:
		c.out.value(row{exists: c.name != "", value: []byte(c.name)})
	case name == "SETNAME" && len(args) == 1:
		c.out.ok()
		return c.setName(args[0])
	case name == "SETINFO" && len(args) == 2:
		c.out.ok()
	case name == "TRACKING" && len(args) > 0:
		return clientTracking(c, args)
	case name == "CACHING" && len(args) == 1:
		return clientCaching(c, args[0])
	default:
		return errorf("ERR unknown subcommand '%.64s', or wrong arguments; tabled has CLIENT ID, GETNAME, SETNAME, SETINFO, TRACKING and CACHING", name)
	}
	return nil
}
