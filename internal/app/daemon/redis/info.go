package redis

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tabled/tabled/table"
)

// settings are those that clients ask for, each with what is nearest to the truth.
var settings = [][2]string{
	{"appendfsync", "always"}, {"appendonly", "yes"}, {"databases", "1"}, {"maxmemory", "0"},
	{"maxmemory-policy", "noeviction"}, {"notify-keyspace-events", "AKE"}, {"save", ""}, {"timeout", "0"},
}

func config(c *conn, args [][]byte) error {
	switch {
	case is(args[0], "SET") && len(args) == 3 && is(args[1], "notify-keyspace-events"):
		c.out.ok() // they are always on
	case is(args[0], "GET") && len(args) > 1:
		for _, pattern := range args[1:] {
			if err := checkPatternSize(pattern); err != nil {
				return err
			}
		}
		var found []string
		for _, s := range settings {
			if slices.ContainsFunc(args[1:], func(pattern []byte) bool { return matches(strings.ToLower(string(pattern)), s[0]) }) {
				found = append(found, s[:]...)
			}
		}
		c.out.pairs(len(found) / 2)
		c.out.text(found...)
	default:
		return replyError("ERR unknown subcommand or setting; tabled has CONFIG GET and CONFIG SET notify-keyspace-events, and takes its settings from `tabled serve`")
	}
	return nil
}

// info says loading:1 while a named table loads, which some clients wait out.
func info(c *conn, args [][]byte) error {
	s := c.server
	ctx, cancel := c.patiently()
	defer cancel()
	statuses, err := s.cfg.Catalog.Statuses(ctx)
	if err != nil {
		return err
	}
	loading := 0
	if slices.ContainsFunc(s.cfg.Tables, func(name string) bool { return statuses[name].State == table.StateLoading }) {
		loading = 1
	}
	s.mu.Lock()
	clients := len(s.conns)
	s.mu.Unlock()
	var shown []string
	for _, section := range [][2]string{
		{"Server", fmt.Sprintf("redis_version:%s\r\ntabled_version:%s\r\nredis_mode:standalone\r\nuptime_in_seconds:%.0f", redisVersion, s.cfg.Version, time.Since(s.started).Seconds())},
		{"Clients", fmt.Sprintf("connected_clients:%d\r\nmaxclients:%d", clients, s.limits.connections)},
		{"Persistence", fmt.Sprintf("loading:%d", loading)},
		{"Replication", "role:master\r\nconnected_slaves:0"},
		{"Cluster", "cluster_enabled:0"},
	} {
		if len(args) == 0 || slices.ContainsFunc(args, func(arg []byte) bool {
			return is(arg, section[0]) || is(arg, "all") || is(arg, "default") || is(arg, "everything")
		}) {
			shown = append(shown, "# "+section[0]+"\r\n"+section[1]+"\r\n")
		}
	}
	c.out.text(strings.Join(shown, "\r\n"))
	return nil
}

func clock(c *conn, _ [][]byte) error {
	now := time.Now()
	c.out.list(strconv.FormatInt(now.Unix(), 10), strconv.Itoa(now.Nanosecond()/1000))
	return nil
}
