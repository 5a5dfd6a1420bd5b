package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/tabled/tabled/internal/app/daemon/redis"

	server "github.com/tabled/tabled/internal/app/daemon/http"
)

// redisFront is the listener of --redis. The zero value is none.
type redisFront struct {
	listener net.Listener
	access   access // the HTTP front's, at another address
}

// redisAddress returns nil if there is none. It does not listen.
func (f accessFlags) redisAddress(a access) (address *net.TCPAddr, err error) {
	if f.redis == "" {
		return nil, nil
	}
	if _, _, err := net.SplitHostPort(f.redis); err != nil {
		return nil, fmt.Errorf("--redis is %.80q; write host:port, such as 127.0.0.1:6379", f.redis)
	}
	if address, err = net.ResolveTCPAddr("tcp", f.redis); err != nil {
		return nil, fmt.Errorf("--redis: %w", err)
	}
	if !address.IP.IsLoopback() && !a.hasTokens() && !f.allowAnybody {
		return nil, fmt.Errorf("--redis %s would let other machines read and write; give --write-token-file or --read-token-file, or else --allow-anonymous", f.redis)
	}
	return address, nil
}

func (f accessFlags) listenForRedis(a access) (_ redisFront, err error) {
	if a.address, err = f.redisAddress(a); a.address == nil {
		return redisFront{}, err
	}
	listener, err := net.ListenTCP("tcp", a.address)
	if err != nil {
		return redisFront{}, fmt.Errorf("%w; give another --redis, such as 127.0.0.1:0 for any free port", err)
	}
	return redisFront{listener, a}, nil
}

func (r redisFront) close() {
	if r.listener != nil {
		_ = r.listener.Close() // a server that ran has closed it
	}
}

// start serves what the HTTP front does, until ctx ends or stop is called.
func (r redisFront) start(ctx context.Context, web server.Config, announce func(url string) error) (stop func() error, _ error) {
	if r.listener == nil {
		return func() error { return nil }, nil
	}
	s := redis.New(redis.Config{
		Catalog: web.Catalog, Tables: web.Tables, OnlyNamed: web.OnlyNamed, TableName: web.TableName,
		ReadTokens: web.ReadTokens, WriteTokens: web.WriteTokens, ReadOnly: web.ReadOnly,
		Version: web.Version, Logger: web.Logger,
	})
	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan error, 1)
	go func() { stopped <- s.Serve(ctx, r.access.sparing(r.listener, redisRefusal, web.Logger), r.access.tls) }()
	stop = func() error { cancel(); return <-stopped }

	r.access.warn(web.Logger)
	url := strings.Replace(r.access.url(r.listener.Addr().(*net.TCPAddr)), "http", "redis", 1) // and https is rediss
	if err := announce(url); err != nil {
		return nil, errors.Join(err, stop())
	}
	return stop, nil
}
