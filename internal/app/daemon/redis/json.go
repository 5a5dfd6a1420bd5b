package redis

import (
	"encoding/json"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

var pathStep = regexp.MustCompile(`^(?:\.([^.\[\]*]+)|\["([^"\\]*)"\]|\['([^'\\]*)'\]|\[(-?\d{1,9})\])`)

// jsonGet answers as RedisJSON does: a path that starts with $ gives a list of its matches.
func jsonGet(c *conn, args [][]byte) error {
	const maxPaths = 16
	r, err := c.get(args[0])
	if err != nil || !r.exists {
		c.out.null()
		return err
	} else if !json.Valid(r.value) {
		return replyError("WRONGTYPE the row's value is not JSON; read it with GET")
	}
	paths := args[1:]
	if len(paths) == 0 {
		c.out.bulk(r.value)
		return nil
	} else if len(paths) > maxPaths {
		return errorf("ERR JSON.GET takes up to %d paths", maxPaths)
	}
	lists := false
	for _, path := range paths {
		lists = lists || strings.HasPrefix(string(path), "$")
	}
	document, results := gjson.ParseBytes(r.value), make([]string, len(paths))
	for i, path := range paths {
		found, err := follow(document, string(path))
		if err != nil {
			return err
		} else if results[i] = found.Raw; lists {
			results[i] = "[" + found.Raw + "]"
		} else if !found.Exists() {
			return errorf("ERR Path '%.80s' does not exist", path)
		}
		if len(paths) > 1 {
			results[i] = quote(string(path)) + ":" + results[i]
		}
	}
	if len(paths) > 1 {
		c.out.text("{" + strings.Join(results, ",") + "}")
	} else {
		c.out.text(results[0])
	}
	return nil
}

func follow(at gjson.Result, path string) (gjson.Result, error) {
	rest, rooted := strings.CutPrefix(path, "$")
	if path == "." {
		rest = ""
	} else if !rooted && !strings.HasPrefix(path, ".") && !strings.HasPrefix(path, "[") {
		rest = "." + path
	}
	for rest != "" {
		step := pathStep.FindStringSubmatch(rest)
		if step == nil || is([]byte(path), "INDENT") || is([]byte(path), "NEWLINE") || is([]byte(path), "SPACE") {
			return at, errorf("ERR tabled lacks the path or option '%.80s'; it takes names and indexes, as in $.lines[0].price", path)
		}
		var next gjson.Result
		if index, err := strconv.Atoi(step[4]); err == nil && at.IsArray() {
			items := at.Array()
			if index < 0 {
				index += len(items)
			}
			if 0 <= index && index < len(items) {
				next = items[index]
			}
		} else if err != nil && at.IsObject() {
			for name, value := range at.ForEach {
				if name.Str == step[1]+step[2]+step[3] {
					next = value
				}
			}
		}
		at, rest = next, rest[len(step[0]):]
	}
	return at, nil
}
