package broker

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/tabled/tabled/integration/internal/jvm"
)

const defaultPulsarVersion, proxyVersion = "4.2.4", "4.0.8"

const extendedMain = "ExtendedPulsar"

//go:embed ExtendedPulsar.java
var extendedPulsarSource string

// PulsarOptions shape a broker. The zero value gives a small, open one.
type PulsarOptions struct {
	// Properties add to the broker's settings, or replace them.
	Properties map[string]string
	// Version is Pulsar's. Empty means $TABLED_PULSAR_VERSION, or else 4.2.4.
	Version string
	// JVMFlags replace the flags that suit a test: a fast start and a small heap.
	JVMFlags []string
	// LogLevel is that of [Pulsar.LogFile], such as INFO. Empty means WARN.
	LogLevel string
	// Extended runs a second broker and Pulsar's own proxy in the same process. It does
	// not work with Security. Its topics take no policies, and keep their raw log.
	Extended bool
	// Security, unless nil, adds TLS ports and demands credentials on every port.
	Security *PulsarSecurity
}

// Pulsar is a running standalone broker with its bookie. Its methods are safe
// for concurrent use, but only one call at a time may kill or restart it.
type Pulsar struct {
	version   string
	classPath jvm.ClassPath
	flags     []string
	dir       string
	secret    []byte // signs tokens; nil on an open broker
	web       *http.Client
	main      string // the class that starts it

	// Each is a host:port.
	service, admin, serviceTLS, adminTLS, proxy, proxyTarget string
	second, secondAdmin, pulsarProxy                         string

	mu      sync.Mutex
	server  *jvm.Server // nil while down
	stopped bool
}

// StartPulsar returns a new, empty broker once it serves public/default. The
// context bounds the start alone; call [Pulsar.Stop].
func StartPulsar(ctx context.Context, opts PulsarOptions) (*Pulsar, error) {
	p := &Pulsar{
		version: cmp.Or(opts.Version, os.Getenv("TABLED_PULSAR_VERSION"), defaultPulsarVersion),
		flags:   opts.JVMFlags,
		web:     &http.Client{Transport: &http.Transport{DisableKeepAlives: true}},
	}
	if p.flags == nil {
		p.flags = append([]string{"-Xmx1g", "-XX:MaxDirectMemorySize=1g"}, jvm.Quick...)
	}
	p.flags = slices.Concat(p.flags, PulsarOpens(), []string{"-Dlog4j2.level=" + cmp.Or(opts.LogLevel, "WARN")})
	var err error
	p.classPath, err = jvm.Fetch(ctx, jvm.Artifacts{
		Name:    "pulsar-" + p.version,
		Imports: []string{"org.apache.pulsar:pulsar:" + p.version},
		Jars: []string{
			"org.apache.pulsar:pulsar-broker:" + p.version,
			"org.apache.logging.log4j:log4j-core:2.25.5",
			"org.apache.logging.log4j:log4j-slf4j2-impl:2.25.5",
		},
	})
	if p.main = "org.apache.pulsar.PulsarStandaloneStarter"; err == nil && opts.Extended {
		p.main = extendedMain
		var proxy jvm.ClassPath
		if proxy, err = jvm.Fetch(ctx, jvm.Artifacts{Name: "pulsar-proxy", Alone: []string{"org.apache.pulsar:pulsar-proxy:" + proxyVersion, "com.github.seancfoley:ipaddress:5.5.0"}}); err == nil {
			p.classPath, err = slices.Concat(p.classPath, proxy).Compile(ctx, p.main, extendedPulsarSource)
		}
	}
	if err != nil {
		return nil, err
	}
	if p.dir, err = os.MkdirTemp("", "tabled-pulsar-"); err != nil {
		return nil, err
	}
	if err = p.configure(opts); err == nil {
		err = p.Restart(ctx)
	}
	if err != nil {
		p.Stop()
		return nil, fmt.Errorf("start Pulsar %s: %w", p.version, err)
	}
	return p, nil
}

func (p *Pulsar) configure(opts PulsarOptions) error {
	for _, address := range []*string{&p.service, &p.admin, &p.serviceTLS, &p.adminTLS, &p.proxy, &p.proxyTarget, &p.second, &p.secondAdmin, &p.pulsarProxy} {
		var err error
		if *address, err = FreeAddress(); err != nil {
			return err
		}
	}
	properties := map[string]string{
		"clusterName":          "standalone",
		"bindAddress":          "127.0.0.1",
		"advertisedAddress":    "127.0.0.1",
		"brokerServicePort":    portOf(p.service),
		"webServicePort":       portOf(p.admin),
		"internalListenerName": "direct",
		"advertisedListeners":  "direct:" + p.URL() + ",proxied:" + p.ProxyURL(),
		"bindAddresses":        "proxied:pulsar://" + p.proxyTarget,

		"managedLedgerDefaultEnsembleSize":  "1",
		"managedLedgerDefaultWriteQuorum":   "1",
		"managedLedgerDefaultAckQuorum":     "1",
		"loadBalancerEnabled":               "false",
		"brokerDeleteInactiveTopicsEnabled": "false",
		"systemTopicEnabled":                "true",
		"topicLevelPoliciesEnabled":         "true",

		// Ledgers roll over, and are trimmed or compacted, within a second.
		"managedLedgerMinLedgerRolloverTimeMinutes":       "0",
		"retentionCheckIntervalInSeconds":                 "1",
		"brokerServiceCompactionMonitorIntervalInSeconds": "1",

		// The bookie reads the same file. Without a flush for each entry, what
		// is acknowledged still survives a kill.
		"allowLoopback":          "true",
		"listeningInterface":     "lo",
		"journalSyncData":        "false",
		"diskUsageThreshold":     "0.999",
		"diskUsageWarnThreshold": "0.99",
	}
	if opts.Extended {
		// Without system topics, nothing is assigned to a broker before the second has withdrawn.
		maps.Copy(properties, map[string]string{
			"systemTopicEnabled": "false", "topicLevelPoliciesEnabled": "false",
			"defaultRetentionTimeInMinutes": "-1", "defaultRetentionSizeInMB": "-1",
		})
	}
	if opts.Security != nil {
		if err := p.secure(opts.Security, properties); err != nil {
			return err
		}
	}
	maps.Copy(properties, opts.Properties)
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		fmt.Fprintf(&text, "%s=%s\n", name, properties[name])
	}
	return os.WriteFile(filepath.Join(p.dir, "standalone.conf"), []byte(text.String()), 0o600)
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address) // FreeAddress made it
	return port
}

// Restart kills the broker if it runs, starts it on its old data and
// addresses, and returns once it serves.
func (p *Pulsar) Restart(ctx context.Context) error {
	p.Kill()
	server, err := p.launch(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return server.Await(ctx, func(ctx context.Context) error {
		namespaces, err := p.Admin(ctx, http.MethodGet, "namespaces/public", nil)
		if err == nil && !bytes.Contains(namespaces, []byte("public/default")) {
			return fmt.Errorf("the namespaces are only %s", namespaces)
		}
		if err == nil && p.main == extendedMain { // its proxy starts last
			var conn net.Conn
			if conn, err = new(net.Dialer).DialContext(ctx, "tcp", p.pulsarProxy); err == nil {
				err = conn.Close()
			}
		}
		return err
	})
}

func (p *Pulsar) launch(ctx context.Context) (*jvm.Server, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped {
		return nil, errors.New("the broker is stopped")
	}
	var err error
	p.server, err = p.classPath.Serve(ctx, p.LogFile(), append(slices.Clip(p.flags), "-Dports="+portOf(p.second)+","+portOf(p.secondAdmin)+","+portOf(p.pulsarProxy)),
		p.main, "--config", filepath.Join(p.dir, "standalone.conf"),
		"--no-functions-worker", "--no-stream-storage", "--advertised-address", "127.0.0.1",
		"--metadata-dir", filepath.Join(p.dir, "metadata"), "--bookkeeper-dir", filepath.Join(p.dir, "bookies"))
	return p.server, err
}

// PulsarOpens returns the JVM flags that Pulsar's broker and client need.
func PulsarOpens() []string {
	var flags []string
	for _, name := range []string{
		"java.base/java.io", "java.base/java.nio", "java.base/java.util.zip", "java.base/sun.net",
		"java.base/jdk.internal.misc", "java.base/jdk.internal.platform",
		"java.management/sun.management", "jdk.management/com.sun.management.internal",
	} {
		flags = append(flags, "--add-opens="+name+"=ALL-UNNAMED")
	}
	return flags
}

// Kill ends the broker without warning, and keeps its data.
func (p *Pulsar) Kill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.server != nil {
		p.server.Kill()
		p.server = nil
	}
}

// Backup kills the broker and copies its data. restore kills it again and puts
// the copy back, so that all later writes are lost. Neither starts it.
func (p *Pulsar) Backup() (restore func() error, err error) {
	p.Kill()
	backup, err := os.MkdirTemp(p.dir, "backup-")
	if err != nil {
		return nil, err
	}
	return func() error { p.Kill(); return copyPulsarData(p.dir, backup) }, copyPulsarData(backup, p.dir)
}

func copyPulsarData(to, from string) error {
	for _, name := range []string{"metadata", "bookies"} {
		if err := os.RemoveAll(filepath.Join(to, name)); err != nil {
			return err
		}
		if err := os.CopyFS(filepath.Join(to, name), os.DirFS(filepath.Join(from, name))); err != nil {
			return err
		}
	}
	return nil
}

// Stop kills the broker and removes its data. It may be called more than once.
func (p *Pulsar) Stop() {
	p.mu.Lock()
	p.stopped = true
	p.mu.Unlock()
	p.Kill()
	_ = os.RemoveAll(p.dir) // temporary in any case
}

// URL returns the broker's pulsar:// URL.
func (p *Pulsar) URL() string { return "pulsar://" + p.service }

// AdminURL returns the broker's http:// URL.
func (p *Pulsar) AdminURL() string { return "http://" + p.admin }

// Proxy returns the two ends of a TCP proxy that the caller may run, each a
// host:port. The broker sends clients that reach it at target back to listen,
// so one that starts at [Pulsar.ProxyURL] never gets round the proxy. Other
// clients are not affected.
func (p *Pulsar) Proxy() (listen, target string) { return p.proxy, p.proxyTarget }

// ProxyURL returns the pulsar:// URL of the proxy that [Pulsar.Proxy] describes.
func (p *Pulsar) ProxyURL() string { return "pulsar://" + p.proxy }

// SecondURLs returns the pulsar:// and http:// URLs of an extended cluster's second broker.
func (p *Pulsar) SecondURLs() (service, admin string) {
	return "pulsar://" + p.second, "http://" + p.secondAdmin
}

// PulsarProxyURL returns that of Pulsar's own proxy in an extended cluster.
func (p *Pulsar) PulsarProxyURL() string { return "pulsar://" + p.pulsarProxy }

// Version returns Pulsar's version.
func (p *Pulsar) Version() string { return p.version }

// LogFile returns the path of the broker's own log.
func (p *Pulsar) LogFile() string { return filepath.Join(p.dir, "broker.log") }

// ClassPath returns the jars of Pulsar's broker and Java client.
func (p *Pulsar) ClassPath() jvm.ClassPath { return slices.Clone(p.classPath) }

// Java returns a command that runs one of Pulsar's classes.
func (p *Pulsar) Java(ctx context.Context, class string, args ...string) *exec.Cmd {
	return p.classPath.Command(ctx, slices.Concat(jvm.Quick, PulsarOpens()), class, args...)
}
