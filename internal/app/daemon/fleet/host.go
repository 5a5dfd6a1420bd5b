package fleet

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
)

// host is one daemon of the fleet.
type host struct {
	url    string
	number int // in this daemon's list, if it is there
	self   bool
	// down means that the last request got no answer. Such a host is asked last.
	down atomic.Bool
}

// ParseHost returns a daemon's URL in the one spelling that every host hashes.
func ParseHost(text string) (string, error) {
	text = strings.TrimSpace(text)
	if strings.Contains(text, "@") {
		return "", errors.New("a host's URL cannot carry credentials; use --peer-token-file")
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.ContainsAny(text, "?#") {
		return "", errors.New("a host's URL is http://host:port or https://host:port, with no parameters")
	}
	u.Host = strings.ToLower(u.Host)
	return strings.TrimRight(u.String(), "/"), nil
}

// ranked returns the hosts in rendezvous order for a shard. The order of two hosts depends
// on no other, so a host that joins or leaves moves only its own shards. Releases must
// agree on it.
func ranked(hosts []*host, table string, shard int) []*host {
	weights := map[*host]uint64{}
	for _, h := range hosts {
		sum := sha256.Sum256(fmt.Appendf(nil, "%s\x00%d\x00%s", table, shard, h.url))
		weights[h] = binary.BigEndian.Uint64(sum[:])
	}
	return slices.SortedFunc(slices.Values(hosts), func(a, b *host) int {
		return cmp.Or(cmp.Compare(weights[b], weights[a]), cmp.Compare(a.url, b.url))
	})
}

func (f *Fleet) urls() (urls []string) {
	for _, h := range f.hosts {
		urls = append(urls, h.url)
	}
	return urls
}

// unlisted returns the hosts that only the lists of some peers have. While the list is
// being changed, one of them may be a shard's only holder that is up.
func (f *Fleet) unlisted(ctx context.Context) (hosts []*host) {
	known := f.urls()
	for _, peer := range f.hosts {
		if peer.self || peer.down.Load() {
			continue
		}
		scheme, _, _ := strings.Cut(peer.url, ":") // so that the token never leaves TLS
		for fr, err := range f.call(ctx, peer, request{Op: opHosts}) {
			if err != nil {
				break
			}
			for _, text := range fr.Hosts {
				if u, err := ParseHost(text); err == nil && strings.HasPrefix(u, scheme) && !slices.Contains(known, u) {
					known, hosts = append(known, u), append(hosts, &host{url: u})
				}
			}
		}
	}
	return hosts
}
