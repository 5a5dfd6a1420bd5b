package backend

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/tabled/tabled/internal/cure"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar"
)

const pulsarForm = "pulsar://host:port[/tenant/namespace][?admin=http://host:port]"

var namespacePattern = regexp.MustCompile(`^[-=:.\w]+/[-=:.\w]+$`)

// pulsarNamespace holds a table in each topic.
type pulsarNamespace struct {
	base     pulsar.Config // all but the topic
	warnings io.Writer
}

// openPulsar takes a URL's scheme, in lower case, and what follows "://".
func openPulsar(scheme, address string, security Security) (*pulsarNamespace, error) {
	cfg, err := parsePulsar(scheme, address)
	if err != nil {
		return nil, fmt.Errorf("--log: %w; write %s", err, pulsarForm)
	}
	if err := security.KafkaOnly(); err != nil {
		return nil, err
	}
	if cfg.TLS, err = security.TLS(); err != nil {
		return nil, err
	}
	if cfg.TLS != nil && scheme != "pulsar+ssl" {
		return nil, errors.New("TLS is asked for, and pulsar:// is not encrypted; write pulsar+ssl:// with the broker's TLS port")
	}
	if cfg.Token, err = security.TokenSource(); err != nil {
		return nil, err
	}
	return &pulsarNamespace{base: cfg, warnings: os.Stderr}, nil
}

// parsePulsar does without url.Parse, which takes no list of hosts, and whose
// errors repeat the URL. The hosts are for package pulsar to check.
func parsePulsar(scheme, address string) (pulsar.Config, error) {
	var cfg pulsar.Config
	if strings.Contains(address, "@") {
		return cfg, errors.New("the URL cannot carry credentials")
	}
	address, query, _ := strings.Cut(address, "?")
	hosts, namespace, _ := strings.Cut(strings.TrimSuffix(address, "/"), "/")
	if namespace != "" && !namespacePattern.MatchString(namespace) {
		return cfg, errors.New("the URL's path is not a tenant and a namespace")
	}
	cfg.URL, cfg.Namespace = scheme+"://"+strings.ReplaceAll(hosts, " ", ""), namespace
	err := parameters{
		"admin": func(value string) error {
			admin, err := url.Parse(value)
			if err != nil || admin.Scheme != "http" && admin.Scheme != "https" || admin.Hostname() == "" || admin.User != nil || strings.ContainsAny(value, "?#") {
				return errors.New("not an http:// or https:// URL without credentials or parameters")
			}
			cfg.AdminURL = value
			return nil
		},
		"trust-encoding": onOrOff(&cfg.TrustEncoding),
	}.parse(query)
	return cfg, err
}

func (n *pulsarNamespace) Names(ctx context.Context) ([]string, error) {
	return pulsar.Topics(ctx, n.base)
}

func (n *pulsarNamespace) Create(ctx context.Context, name string, opts log.CreateOptions) error {
	return pulsar.Create(ctx, n.config(name), opts)
}

func (n *pulsarNamespace) Open(ctx context.Context, name string, _ bool) (log.Log, error) {
	lg, err := pulsar.Open(ctx, n.config(name))
	if err != nil {
		return nil, err
	}
	if err := n.warnOfCreation(ctx, lg); err != nil {
		return nil, errors.Join(err, lg.Close())
	}
	return pulsarLog{lg}, nil
}

// pulsarLog spells a refusal's cure as the command line does.
type pulsarLog struct{ *pulsar.Log }

func (l pulsarLog) Append(ctx context.Context, partition int, records []log.Record, check log.Check) (log.EventID, error) {
	id, err := l.Log.Append(ctx, partition, records, check)
	return id, cure.AsFlag(err)
}

// warnOfCreation speaks up where a mistyped name would pass for an empty table:
// on a broker that is too old to look a topic up without making it.
func (n *pulsarNamespace) warnOfCreation(ctx context.Context, lg log.Log) error {
	if n.base.AdminURL != "" {
		return nil
	}
	info, err := lg.Info(ctx)
	if n.base.Lazy && errors.Is(err, log.ErrUnavailable) {
		return nil // a broker that is down makes no topic
	}
	for _, warning := range info.Warnings {
		if strings.HasPrefix(warning.Message, cure.MayCreateTopic) {
			_, _ = fmt.Fprintln(n.warnings, "tabled: warning:", warning.Message)
		}
	}
	return err
}

func (n *pulsarNamespace) MakesOnWrite() bool { return false }

// CompactAdvice is never asked for, since a Pulsar log is a [log.Compactor].
func (n *pulsarNamespace) CompactAdvice(string) string { return "" }

func (n *pulsarNamespace) Close() error { return nil }

func (n *pulsarNamespace) config(topic string) pulsar.Config {
	cfg := n.base
	cfg.Topic = topic
	return cfg
}
