package fleet

import (
	"fmt"
	"slices"
	"testing"
)

func TestAChangedListMovesOnlyWhatItMust(t *testing.T) {
	const shards, replicas = 1000, 2
	var hosts []*host
	for i := range 5 {
		hosts = append(hosts, &host{url: fmt.Sprintf("http://h%d:7070", i)})
	}
	joining, reversed, moved := hosts[4], slices.Clone(hosts), 0
	slices.Reverse(reversed)
	for shard := range shards {
		before, after := ranked(hosts[:4], "users", shard)[:replicas], ranked(reversed, "users", shard)[:replicas]
		for _, h := range after {
			if h == joining {
				moved++
			} else if !slices.Contains(before, h) {
				t.Fatalf("shard %d moved to %s, which was there before", shard, h.url)
			}
		}
	}
	if fair := shards * replicas / len(hosts); moved < fair*9/10 || moved > fair*11/10 {
		t.Errorf("the new host holds %d shards, and its share is %d", moved, fair)
	}
}

func TestParseHost(t *testing.T) {
	for _, c := range [][2]string{
		{" HTTP://A:7070/", "http://a:7070"}, {"https://a/tabled", "https://a/tabled"},
		{"a:7070", ""}, {"", ""}, {"http://u:secret@a", ""}, {"http://a?x=1", ""},
	} {
		text, want := c[0], c[1]
		if got, err := ParseHost(text); got != want || (err == nil) != (want != "") {
			t.Errorf("%q gives %q and %v, want %q", text, got, err, want)
		}
	}
}
