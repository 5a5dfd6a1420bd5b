package http

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/table"
)

// Fleet answers the other hosts of a fleet.
type Fleet interface {
	// ServePeer returns an error only if it has written nothing.
	ServePeer(ctx context.Context, body []byte, w http.ResponseWriter) error
}

// fleetTurns multiplies the turns of a table, since a forwarded read spends its turn waiting.
const fleetTurns = 16

// routePeers adds routes that are no part of the API, and so not in its document.
func (s *Server) routePeers() {
	for path, rt := range map[string]route{api.PeerCallPath: {access: peers, long: true}, api.PeerWatchPath: {access: peers, watch: true}} {
		serve := func(ctx context.Context, c *call) error {
			if rt.watch {
				var cancel context.CancelCauseFunc
				ctx, cancel = context.WithCancelCause(ctx)
				defer cancel(nil)
				defer context.AfterFunc(s.life, func() { c.w.hurry(); cancel(errShutdown) })()
			}
			return s.cfg.Fleet.ServePeer(ctx, c.body, c.w)
		}
		s.routes.HandleFunc(http.MethodPost+" "+path, func(w http.ResponseWriter, r *http.Request) {
			if err := s.admit(rt, w.(*pacedWriter), r, serve); err != nil {
				writeProblem(w, api.ProblemOf(err))
			}
		})
	}
}

// authorizePeer takes no token but a peer's, which in turn opens no other route.
func (s *Server) authorizePeer(r *http.Request) error {
	token, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	if !s.hasTokens() && len(s.cfg.PeerTokens) == 0 || isAmong(token, s.cfg.PeerTokens) {
		return nil
	}
	return fmt.Errorf("%w: this route is for the hosts of the fleet, and needs their token", api.ErrUnauthorized)
}

var (
	shardUpDesc  = tableDesc("shard_up", "Whether a host's view of a shard is ready, as this host last heard.", "shard", "host")
	shardLagDesc = tableDesc("shard_lag_records", "About how many records a host's view of a shard has still to read.", "shard", "host")
)

func collectShards(out chan<- prometheus.Metric, name string, shards []table.ShardStatus) {
	for _, shard := range shards {
		for _, replica := range shard.Replicas {
			up, labels := 0.0, []string{name, strconv.Itoa(shard.Shard), replica.Host}
			if replica.State == string(table.StateReady) {
				up = 1
			}
			out <- prometheus.MustNewConstMetric(shardUpDesc, prometheus.GaugeValue, up, labels...)
			out <- prometheus.MustNewConstMetric(shardLagDesc, prometheus.GaugeValue, float64(replica.Lag), labels...)
		}
	}
}
