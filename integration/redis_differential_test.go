package integration

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tabled/tabled/integration/internal/redisserver"
	"github.com/tabled/tabled/internal/testkit/resp"
)

// In these forms, a word in lower case stands for one of redisWords. Hashes have keys of their
// own, since tabled also reads them as strings, and so have decimals, which Redis rounds sooner.
var (
	redisKeyForms = strings.Split(`GET key,STRLEN key,GETRANGE key index index,TYPE any,SET key value,SET key value,SET key value option,`+
		`SET key value option option,SET key value EX seconds option,SET key value option PX millis,SET key value EXAT time,SET key value PXAT mstime GET,`+
		`SET key value EX bad,SETEX key seconds value,PSETEX key millis value,SETEX key bad value,SETNX key value,GETSET key value,GETDEL key,GETEX key,`+
		`GETEX key PERSIST,GETEX key EXAT time,GETEX key EX bad,APPEND key value,INCR key,DECR key,INCRBY key value,DECRBY key value,`+
		`INCRBYFLOAT t:float decimal,DEL any,TTL any,PTTL any,EXPIRETIME any,PEXPIRETIME any,EXPIRE any seconds,EXPIRE any seconds when,EXPIRE any bad,`+
		`PEXPIRE any millis when when,EXPIREAT any time when,PEXPIREAT any mstime,EXPIREAT any 5,PERSIST any,HGET key field,HGET hash field,`+
		`HMGET hash field field,HGETALL hash,HKEYS hash,HVALS hash,HLEN hash,HEXISTS hash field,HSTRLEN hash field,HSCAN hash 0 MATCH [ab],`+
		`HSET hash field value,HSET hash field value field value,HSET hash field value field,HMSET hash field value,HSETNX hash field value,`+
		`HDEL hash field field,HINCRBY hash field value,HINCRBYFLOAT hash price decimal,PING,ECHO value,GET,NOSUCH key`, ",")
	redisWideForms = strings.Split(`MGET key key key,EXISTS any any any,MSET key value key value,MSET key value key,MSETNX key value key value,`+
		`DEL any any,UNLINK any any,DBSIZE,KEYS pattern,SCAN 0 MATCH pattern COUNT 1000,SCAN 0 COUNT 1000 TYPE hash,EXEC,DISCARD,SELECT 0`, ",")
	redisWords = map[string][]string{
		"key":     {"t:a", "t:b", "t:c:d", "t:é*"},
		"hash":    {"t:h1", "t:h2"},
		"field":   {"a", "b", `q"\`, ""},
		"value":   {"", "0", "1", "-7", "007", "+1", " 1", "1.5", "null", "true", "é\r\n\x00", `"`, "9223372036854775807", "-9223372036854775808"},
		"decimal": {"0.5", "-1.25", "3e2", "x"},
		"index":   {"0", "1", "-1", "-3", "50", "-50", "x"},
		"option":  {"NX", "XX", "GET", "keepttl", "EX"},
		"when":    {"NX", "XX", "gt", "LT"},
		"bad":     {"0", "-1", "x", "9223372036854775807"},
		"time":    {"40000000000", "40000000001", "40000000002"},
		"mstime":  {"40000000000499", "40000000001500"},
		"pattern": {"*", "t:*", "t:?", "t:h[1-3]", "t:[^a]*", `*\*`, "t*:*d", "t:a"},
	}
)

type redisCommands struct {
	*rand.Rand
	lifetimes int
}

func (g *redisCommands) pick(from []string) string { return from[g.IntN(len(from))] }

// fill chooses the words of a form, with its keys from those given.
func (g *redisCommands) fill(form string, key, hash []string) []string {
	args := strings.Fields(form)
	for i, word := range args {
		switch word {
		case "key":
			args[i] = g.pick(key)
		case "hash":
			args[i] = g.pick(hash)
		case "any":
			args[i] = g.pick(slices.Concat(key, hash))
		case "seconds", "millis":
			// No two are close, so that the time between commands decides no comparison.
			g.lifetimes++
			args[i] = strconv.Itoa((1+g.lifetimes*7919%100_003)*1000) + map[string]string{"millis": "000"}[word]
		default:
			if choices := redisWords[word]; choices != nil {
				args[i] = g.pick(choices)
			}
		}
	}
	return args
}

// pipeline returns some commands, or a transaction on one key, whose rows cannot differ in their deadlines.
func (g *redisCommands) pipeline() (commands [][]string) {
	key, hash := redisWords["key"], redisWords["hash"]
	if g.IntN(5) > 0 {
		for range 1 + g.IntN(6) {
			commands = append(commands, g.fill(g.pick(slices.Concat(redisKeyForms, redisWideForms)), key, hash))
		}
		return commands
	}
	only := g.pick(slices.Concat(key, hash))
	if g.IntN(2) == 0 {
		commands = append(commands, []string{"WATCH", "t:watched"})
	}
	if g.IntN(3) == 0 {
		commands = append(commands, []string{"SET", "t:watched", "1"})
	}
	commands = append(commands, []string{"MULTI"})
	for left := g.IntN(5); left > 0; {
		if args := g.fill(g.pick(redisKeyForms), key, hash); len(args) == 1 || args[1] == only {
			commands, left = append(commands, args), left-1
		}
	}
	return append(commands, []string{g.pick([]string{"EXEC", "EXEC", "EXEC", "DISCARD"})})
}

// sameReply lets errors differ after their codes, and times by how long a run may take.
func sameReply(command string, ours, theirs resp.Reply) bool {
	switch {
	case ours.Kind != theirs.Kind:
		return false
	case ours.Kind == '-':
		return strings.Fields(ours.Text)[0] == strings.Fields(theirs.Text)[0]
	case ours.Kind == ':' && (strings.HasSuffix(command, "TTL") || strings.HasSuffix(command, "EXPIRETIME")):
		a, _ := strconv.ParseInt(ours.Text, 10, 64)
		b, _ := strconv.ParseInt(theirs.Text, 10, 64)
		second := int64(1)
		if command[0] == 'P' {
			second = 1000
		}
		exact := b < 0 || b >= 40_000_000_000*second
		return a == b || !exact && max(a-b, b-a) < 60*second
	case command == "SCAN":
		return ours.Items[0].Text == theirs.Items[0].Text && sameReply("KEYS", ours.Items[1], theirs.Items[1])
	case command == "KEYS":
		slices.SortFunc(theirs.Items, func(a, b resp.Reply) int { return strings.Compare(a.Text, b.Text) })
	}
	return ours.String() == theirs.String()
}

func TestRedisAnswersAsRedisDoes(t *testing.T) {
	t.Parallel()
	needPrograms(t, "redis-server")
	for _, protocol := range []uint64{2, 3} {
		t.Run(fmt.Sprint("RESP", protocol), func(t *testing.T) {
			t.Parallel()
			server, err := redisserver.Start(t.Context(), t.TempDir())
			scenarioStep(t, err)
			defer server.Stop()
			clients := []*resp.Client{dialRedis(t, startRedisFront(t, "serve", "t"), "t"), dialRedis(t, server.Address)}
			for _, c := range clients {
				_, err := c.Do("HELLO", fmt.Sprint(protocol))
				scenarioStep(t, err)
			}
			g, compared := redisCommands{Rand: rand.New(rand.NewPCG(19, protocol))}, 0
			for compared < 5000 {
				pipeline := g.pipeline()
				for _, c := range clients {
					scenarioStep(t, c.Send(pipeline...))
				}
				for i, args := range pipeline {
					ours, err := clients[0].Receive()
					scenarioStep(t, err)
					theirs, err := clients[1].Receive()
					scenarioStep(t, err)
					same := sameReply(args[0], ours, theirs)
					if n := len(theirs.Items); args[0] == "EXEC" && n > 0 && len(ours.Items) == n {
						same = true
						for j, queued := range pipeline[i-n : i] {
							same = same && sameReply(queued[0], ours.Items[j], theirs.Items[j])
						}
					}
					if compared++; !same {
						t.Fatalf("command %d, %q, of the pipeline %q:\ntabled: %s\nredis:  %s", compared, args, pipeline, ours, theirs)
					}
				}
			}
		})
	}
}
