package backend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar"
)

const pulsarForm = "pulsar://host:port[/tenant/namespace][?admin=http://host:port]"

var namespacePattern = regexp.MustCompile(`^[-=:.\w]+/[-=:.\w]+$`)

// pulsarNamespace holds a table in each topic.
type pulsarNamespace struct {
	base     pulsar.Config // all but the topic
	client   *pulsar.Client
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
	client, err := pulsar.NewClient(cfg)
	if err != nil {
		return nil, err
	}
	return &pulsarNamespace{base: cfg, client: client, warnings: os.Stderr}, nil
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

func (n *pulsarNamespace) Create(ctx context.Context, name string, opts catalog.CreateOptions) error {
	cfg := n.config(name)
	sizes := map[string]*int64{"retention": &cfg.RetentionBytes, "compaction-threshold": &cfg.CompactionThreshold}
	for setting, value := range opts.Settings {
		size, err := humanize.ParseBytes(value)
		if sizes[setting] == nil || err != nil || int64(size) <= 0 {
			return fmt.Errorf("%w: a Pulsar table takes --set retention=SIZE and --set compaction-threshold=SIZE, with a size such as 64MiB", log.ErrRefused)
		}
		*sizes[setting] = int64(size)
	}
	return pulsar.Create(ctx, cfg, opts.CreateOptions)
}

func (n *pulsarNamespace) Open(ctx context.Context, name string, _ bool) (log.Log, error) {
	lg, err := pulsar.Open(ctx, n.config(name))
	if err != nil {
		return nil, err
	}
	if err := n.warnOfCreation(ctx, lg); err != nil {
		return nil, errors.Join(err, lg.Close())
	}
	return lg, nil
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
		if warning.Code == log.WarnMayCreate {
			_, _ = fmt.Fprintln(n.warnings, "tabled: warning:", warning.Message)
		}
	}
	return err
}

func (n *pulsarNamespace) MakesOnWrite() bool { return false }

// CompactAdvice is never asked for, since a Pulsar log is a [log.Compactor].
func (n *pulsarNamespace) CompactAdvice(string) string { return "" }

func (n *pulsarNamespace) Close() error { return n.client.Close() }

func (n *pulsarNamespace) config(topic string) pulsar.Config {
	cfg := n.base
	cfg.Client, cfg.Topic = n.client, topic
	cfg.URL, cfg.AdminURL, cfg.TLS, cfg.Token = "", "", nil, nil // the client has them
	return cfg
}

// TableName returns the one name that a table has at where, however it is written. A
// Pulsar topic has its short name in the URL's namespace, and TENANT/NAMESPACE/NAME in any other
// or if the short one has characters that only Pulsar takes.
func TableName(where, name string) string {
	if rest, full := strings.CutPrefix(name, "persistent://"); full && strings.Count(rest, "/") == 2 {
		name = rest
	}
	scheme, address, _ := strings.Cut(where, "://")
	if !strings.HasPrefix(strings.ToLower(scheme), "pulsar") {
		return name
	}
	cfg, _ := parsePulsar(scheme, address) // opening it reports a fault
	namespace := cmp.Or(cfg.Namespace, "public/default") + "/"
	short := name
	if strings.Count(name, "/") == 2 {
		short = strings.TrimPrefix(name, namespace)
	}
	if !strings.Contains(short, "/") && catalog.CheckName(short) != nil {
		return namespace + short
	}
	return short
}
