package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"github.com/tabled/tabled/integration/internal/product"
)

const (
	serveMapChild = "serve-map"
	cpuMetric     = "process_cpu_seconds_total "
	announcement  = "serving on http://"
	hotRows       = 1000
)

// daemonSuite sets GET on "tabled serve" against a handler over a map. Both hold
// the unique workload, and stay up through all runs.
func daemonSuite(ctx context.Context, b *bench) error {
	c, err := b.kafka(ctx)
	if err != nil {
		return err
	}
	t, err := b.topic(ctx, c, "unique")
	if err != nil {
		return err
	}
	binary, err := b.tabled(ctx)
	if err != nil {
		return err
	}
	state := filepath.Join(b.dir, "daemon")
	defer os.RemoveAll(state)
	daemon, err := startWebServer(product.Command(ctx, binary, "--log", c.where, "--state", state, "serve", t.name, "--listen", "127.0.0.1:0", "--log-level", "warn"))
	if err != nil {
		return err
	}
	defer daemon.stop()
	rows := t.workload.records
	bare, err := startWebServer(b.child(ctx, serveMapChild, strconv.Itoa(rows)))
	if err != nil {
		return err
	}
	defer bare.stop()
	if _, err := fetchText(ctx, "http://"+daemon.address+"/v1/tables/"+t.name+"/count?wait=1m"); err != nil {
		return err
	}

	for _, keys := range []int{min(hotRows, rows), rows} {
		get := func(name string, server *webServer) trial {
			return trial{name, func(ctx context.Context, _ string) (figures, error) {
				return childFigures(b.child(ctx, getChild, server.address, "/v1/tables/"+t.name+"/keys/", strconv.Itoa(rows), strconv.Itoa(keys)))
			}}
		}
		what := fmt.Sprintf("daemon GET, at random among %d of %d keys", keys, rows)
		medians, err := b.alternate(ctx, what, get(ours, daemon), get("net/http", bare))
		if err != nil {
			return err
		}
		our, their := medians[ours]["requests/s"], medians["net/http"]["requests/s"]
		b.judge(verdict{
			what: what, peer: "net/http over a map", unit: "requests/s", ours: our, theirs: their,
			result: fmt.Sprintf("%.0f%% of the rate", 100*our/their), target: "75%", met: our >= 0.75*their,
		})
	}
	return nil
}

// webServer is a child that answers HTTP on loopback.
type webServer struct {
	cmd     *exec.Cmd
	address string
}

func startWebServer(cmd *exec.Cmd) (*webServer, error) {
	cmd.Stderr = os.Stderr
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	line, _ := bufio.NewReader(output).ReadString('\n') // judged by its text
	address, announced := strings.CutPrefix(strings.TrimSpace(line), announcement)
	s := &webServer{cmd, address}
	if !announced {
		s.stop()
		return nil, fmt.Errorf("%s printed %q, and no address", cmd.Path, line)
	}
	return s, nil
}

func (s *webServer) stop() {
	_ = s.cmd.Process.Kill()
	_ = s.cmd.Wait()
}

// serveMap is the peer: no router, timeout, guard or lock. It names the type, as
// net/http would otherwise sniff it. Its argument is the number of rows.
func serveMap(ctx context.Context, args []string) error {
	count, err := strconv.Atoi(strings.Join(args, " "))
	if err != nil {
		return err
	}
	// Rows that share two blocks of memory keep the peer's collections short.
	records := packRecords(workloads["unique"].resized(count).all(), count)
	rows, text := make(map[string][]byte, count), string(records.data)
	for i := range records.len() {
		_, rows[text[records.ends[2*i]:records.ends[2*i+1]]] = records.at(i)
	}
	runtime.GC()
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if value, ok := rows[path.Base(r.URL.Path)]; ok {
			w.Header().Set("Content-Type", "application/octet-stream")
			_, _ = w.Write(value)
		} else if r.URL.Path == "/metrics" {
			_, _ = fmt.Fprintf(w, "%s%f\n", cpuMetric, ownCPU().Seconds())
		} else {
			http.NotFound(w, r)
		}
	})}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	fmt.Println(announcement + listener.Addr().String())
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
