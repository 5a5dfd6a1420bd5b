// Package cdc runs PostgreSQL, and Debezium in Kafka Connect, on loopback
// ports. Neither outlives the process that started it.
package cdc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tabled/tabled/integration/internal/broker"
)

const startTimeout = 3 * time.Minute

// tether runs its arguments until standard input ends. The parent holds the
// other end of that pipe, and the system closes it however the parent dies.
// SIGQUIT is PostgreSQL's immediate shutdown, which takes its children along.
const tether = `exec 3<&0
"$@" &
server=$!
{ cat <&3; kill -QUIT $server; } >/dev/null 2>&1 &
wait $server`

// PostgresInstalled returns an error if PostgreSQL's programs are missing.
func PostgresInstalled() error {
	_, err := postgresPrograms()
	return err
}

// postgresPrograms returns the folder of initdb, which Debian keeps off the path.
func postgresPrograms() (string, error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // the pattern is valid
	if len(found) > 0 {
		return filepath.Dir(found[len(found)-1]), nil
	}
	initdb, err := exec.LookPath("initdb")
	if err != nil {
		return "", fmt.Errorf("%w; install PostgreSQL", err)
	}
	initdb, err = filepath.EvalSymlinks(initdb)
	return filepath.Dir(initdb), err
}

// Postgres is a running server with logical decoding. It trusts every client.
type Postgres struct {
	// Host and Port are where it listens.
	Host, Port string

	programs string
	dir      string
	owner    *syscall.SysProcAttr
	tether   io.Closer
	exited   chan struct{}
}

// StartPostgres returns a new server that has one empty database. The context
// bounds the start alone; call [Postgres.Stop].
func StartPostgres(ctx context.Context, database string) (*Postgres, error) {
	programs, err := postgresPrograms()
	if err != nil {
		return nil, err
	}
	p := &Postgres{programs: programs}
	if p.dir, err = os.MkdirTemp("", "tabled-postgres-"); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err = p.start(ctx); err == nil {
		_, err = p.SQL(ctx, "postgres", "CREATE DATABASE "+database)
	}
	if err != nil {
		p.Stop()
		return nil, fmt.Errorf("start PostgreSQL: %w", err)
	}
	return p, nil
}

func (p *Postgres) start(ctx context.Context) error {
	address, err := broker.FreeAddress()
	if err != nil {
		return err
	}
	if p.Host, p.Port, err = net.SplitHostPort(address); err != nil {
		return err
	}
	if p.owner, err = giveToNonRoot(p.dir); err != nil {
		return err
	}
	initdb := p.command(ctx, filepath.Join(p.programs, "initdb"),
		"--pgdata=data", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
	if output, err := initdb.CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, output)
	}
	logFile := filepath.Join(p.dir, "postgres.log")
	if err := p.launch(context.WithoutCancel(ctx), logFile); err != nil {
		return err
	}
	for {
		_, err := p.SQL(ctx, "postgres", "SELECT 1")
		if err == nil {
			return nil
		}
		select {
		case <-time.After(100 * time.Millisecond):
			continue
		case <-p.exited:
		case <-ctx.Done():
		}
		output, readErr := os.ReadFile(logFile)
		return fmt.Errorf("%w\n%s", errors.Join(err, readErr), output)
	}
}

func (p *Postgres) launch(ctx context.Context, logFile string) error {
	output, err := os.Create(logFile)
	if err != nil {
		return err
	}
	defer output.Close()
	cmd := p.command(ctx, "sh", "-c", tether, "tether", filepath.Join(p.programs, "postgres"), "-D", "data",
		"--listen_addresses="+p.Host, "--port="+p.Port, "--unix_socket_directories=", "--wal_level=logical",
		"--timezone=UTC", "--fsync=off", "--shared_buffers=16MB", "--dynamic_shared_memory_type=mmap")
	cmd.Stdout, cmd.Stderr = output, output
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	p.tether, p.exited = stdin, make(chan struct{})
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // a server has no good exit, and its log tells more
	}()
	return nil
}

// command runs a program as the server's owner, without the PG settings of the
// environment, which could point it at another server.
func (p *Postgres) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.SysProcAttr = p.dir, p.owner
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "PG") })
	cmd.Env = append(cmd.Env, "HOME="+p.dir, "LC_ALL=C", "PGCLIENTENCODING=UTF8")
	return cmd
}

// SQL runs a script as the superuser, up to its first error, and returns the
// rows of its queries, one a line.
func (p *Postgres) SQL(ctx context.Context, database, script string) (string, error) {
	cmd := p.command(ctx, filepath.Join(p.programs, "psql"), "--host="+p.Host, "--port="+p.Port, "--username=postgres",
		"--dbname="+database, "--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--set=ON_ERROR_STOP=1")
	var complaint bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(script), &complaint
	rows, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("psql: %w: %s", err, &complaint)
	}
	return string(rows), nil
}

// Stop ends the server and removes its data. It may be called more than once.
func (p *Postgres) Stop() {
	if p.tether != nil {
		_ = p.tether.Close() // closed already if the server has exited
		<-p.exited
	}
	_ = os.RemoveAll(p.dir) // temporary in any case
}
