//go:build unix

package integration

import (
	"crypto/tls"
	"maps"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tabled/tabled/integration/internal/certs"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

func TestFleetOverHTTPSWritesSnapshotsOfItsShards(t *testing.T) {
	t.Parallel()
	authority, err := certs.New(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	pair, err := authority.Issue("fleet", "127.0.0.1")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	f := startFleetWithTLS(t, kafkaFleetTopic(t, 4), &tls.Config{RootCAs: authority.Pool()}, "--shards", "3", "--replicas", "1",
		"--https-cert", pair.CertFile, "--https-key", pair.KeyFile, "--snapshot-to", dir, "--snapshot-every", "1s", "--snapshot-keep", "2")
	hosts, want := f.members(), map[string]string{}
	for i := range fleetKeys {
		want[fleetKey(i)] = cityValue(i)
		hosts[i%len(hosts)].want(http.StatusOK, http.MethodPut, f.path+"/keys/"+fleetKey(i), cityValue(i))
	}
	// Each shard has one holder, so at least two of the hosts must ask a peer.
	for _, h := range hosts {
		h.await(f.path+"/count?fresh=true", "40")
	}

	var used []table.SnapshotInfo
	eventually(t, "the shards' snapshots hold the table between them", func() bool {
		got := map[string]string{}
		used, err = table.RestoreSnapshot(t.Context(), table.SnapshotDir(dir), table.RestoreOptions{Table: f.name}, func(r log.Record) error {
			got[string(r.Key)] = string(r.Value)
			return nil
		})
		return err == nil && maps.Equal(got, want) // one may be missing, older, or pruned meanwhile
	})
	if len(used) != 3 {
		t.Errorf("want a snapshot of each shard, got %+v", used)
	}

	// A host that is alone in its list takes every shard, and has no peer to ask.
	alone := f.newHost()
	f.flags = slices.Concat(f.flags, []string{"--seed", dir})
	for _, h := range hosts {
		if !h.end(syscall.SIGTERM) {
			t.Errorf("%s did not stop cleanly", h.advertised())
		}
	}
	f.restart(alone, []*fleetHost{alone})
	alone.await(f.path+"/count?fresh=true", "40")
	if text := alone.log(); strings.Count(text, "seeded the view") != 3 {
		t.Errorf("the new host did not seed its three shards:\n%s", text)
	}
}
