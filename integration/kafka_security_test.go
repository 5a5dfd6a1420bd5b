package integration

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/integration/internal/certs"
	"github.com/tabled/tabled/integration/internal/jvm"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka"
	"github.com/tabled/tabled/table"
)

const (
	kafkaPassword    = "hunter2 ${x},=;#"
	kafkaSessionLife = 2 * time.Second
)

// securedKafka has four users: owner may do all that tabled needs, reader may
// only read, writer may only write, and nobody may do nothing.
type securedKafka struct {
	*broker.SecureKafka
	owner    certs.Pair
	stranger *certs.Authority
}

func TestKafkaSecurity(t *testing.T) {
	need(t, jvm.Installed())
	t.Parallel()
	ctx, dir := t.Context(), t.TempDir()
	node, err := broker.StartSecureKafka(ctx, broker.SecureKafkaOptions{
		Dir: dir, Users: []string{"owner", "reader", "writer", "nobody"}, Password: kafkaPassword, SessionLife: kafkaSessionLife,
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(node.Stop)
	k := securedKafka{SecureKafka: node}
	var ownerErr, strangerErr error
	k.owner, ownerErr = k.Authority.Issue("owner")
	k.stranger, strangerErr = certs.New(dir)
	if err := errors.Join(ownerErr, strangerErr,
		k.Grant(ctx, "owner", kmsg.ACLOperationCreate, kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationDescribeConfigs),
		k.Grant(ctx, "reader", kmsg.ACLOperationRead, kmsg.ACLOperationDescribe),
		k.Grant(ctx, "writer", kmsg.ACLOperationWrite),
	); err != nil {
		t.Fatal(err)
	}
	t.Run("mechanisms", k.testMechanisms)
	t.Run("failures", k.testFailures)
	t.Run("read-only", k.testReadOnly)
	t.Run("write-only", k.testWriteOnly)
	t.Run("transactions", k.testTransactions)
	t.Run("expiry", k.testExpiry)
	t.Run("flags", k.testFlags)
	t.Run("properties", k.testProperties)
	t.Run("outage", k.testOutage)
}

func (k securedKafka) as(user, topic string) kafka.Config {
	return kafka.Config{
		Brokers: []string{k.SASLOverTLS}, Topic: topic, Timeout: 20 * time.Second,
		TLS:  &tls.Config{RootCAs: k.Authority.Pool()},
		SASL: &kafka.SASL{Mechanism: kafka.ScramSHA512, Username: user, Password: kafkaPassword},
	}
}

func unsignedKafkaToken(user string, life time.Duration) string {
	encode := base64.RawURLEncoding.EncodeToString
	expires := float64(time.Now().Add(life).UnixMilli()) / 1000
	return encode([]byte(`{"alg":"none"}`)) + "." + encode(fmt.Appendf(nil, `{"sub":%q,"exp":%.3f}`, user, expires)) + "."
}

func kafkaBearer(life time.Duration) *kafka.SASL {
	return &kafka.SASL{
		Mechanism: kafka.OAuthBearer, Extensions: map[string]string{"pool": "p"},
		Token: func(context.Context) (string, error) { return unsignedKafkaToken("owner", life), nil },
	}
}

func (securedKafka) open(t *testing.T, cfg kafka.Config) *kafka.Log {
	t.Helper()
	lg, err := kafka.Open(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = lg.Close() })
	return lg
}

func (securedKafka) view(t *testing.T, lg log.Log, opts table.Options) *table.View[string] {
	t.Helper()
	view, err := table.Open(t.Context(), lg, table.String(), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = view.Close() })
	return view
}

// roundTrip writes a value, and waits for the view to have it.
func (securedKafka) roundTrip(t *testing.T, lg log.Log, view *table.View[string], value string) log.Position {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	position, err := table.NewWriter(lg, table.String(), table.WriterOptions{}).Put(ctx, "k", value)
	if err == nil {
		err = view.WaitFor(ctx, position)
	}
	if got, _, _ := view.Get("k"); err != nil || got != value {
		t.Fatalf("wrote %q and read %q: %v", value, got, err)
	}
	return position
}

func (k securedKafka) testMechanisms(t *testing.T) {
	for name, change := range map[string]func(*kafka.Config){
		"PLAIN":          func(c *kafka.Config) { c.SASL.Mechanism = kafka.Plain },
		"SCRAM-SHA-256":  func(c *kafka.Config) { c.SASL.Mechanism = kafka.ScramSHA256 },
		"SCRAM-SHA-512":  func(*kafka.Config) {},
		"SCRAM, not TLS": func(c *kafka.Config) { c.Brokers, c.TLS = []string{k.SASLPlaintext}, nil },
		"OAUTHBEARER":    func(c *kafka.Config) { c.SASL = kafkaBearer(time.Hour) },
		"mutual TLS": func(c *kafka.Config) {
			c.Brokers, c.SASL, c.TLS.Certificates = []string{k.MutualTLS}, nil, []tls.Certificate{k.owner.TLS}
		},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := k.as("owner", topicName(t))
			change(&cfg)
			if err := kafka.Create(t.Context(), cfg, log.CreateOptions{}); err != nil {
				t.Fatal(err)
			}
			lg := k.open(t, cfg)
			k.roundTrip(t, lg, k.view(t, lg, table.Options{}), name)
		})
	}
}

func (k securedKafka) testFailures(t *testing.T) {
	topic := createHeldTopic(t, k.Kafka, log.CreateOptions{}).Topic
	impostor, err := k.stranger.Issue("owner")
	if err != nil {
		t.Fatal(err)
	}
	wrongPassword := func(m kafka.Mechanism) func(*kafka.Config) {
		return func(c *kafka.Config) { c.SASL.Mechanism, c.SASL.Password = m, "hunter2" }
	}
	mutual := func(c *kafka.Config) { c.Brokers, c.SASL = []string{k.MutualTLS}, nil }
	for _, test := range []struct {
		name   string
		change func(*kafka.Config)
		kind   error
		says   string
	}{
		{"PLAIN password", wrongPassword(kafka.Plain), log.ErrDenied, "check the user name and password"},
		{"SCRAM password", wrongPassword(kafka.ScramSHA256), log.ErrDenied, "check the user name and password"},
		{"expired token", func(c *kafka.Config) { c.SASL = kafkaBearer(-time.Hour) }, log.ErrDenied, "refused the token"},
		{"other mechanism", func(c *kafka.Config) {
			c.Brokers, c.TLS, c.SASL.Mechanism = []string{k.SASLPlaintext}, nil, kafka.ScramSHA256
		}, log.ErrDenied, `"SCRAM-SHA-512"`},
		{"no credentials", func(c *kafka.Config) { c.SASL = nil }, log.ErrDenied, "requires SASL"},
		{"needless credentials", func(c *kafka.Config) { c.Brokers, c.TLS = k.Brokers(), nil }, log.ErrDenied, "takes no SASL"},
		{"untrusted broker", func(c *kafka.Config) { c.TLS.RootCAs = k.stranger.Pool() }, log.ErrDenied, "is not trusted"},
		{"host name", func(c *kafka.Config) { c.TLS.ServerName = "other.test" }, log.ErrDenied, "another host name"},
		{"expired broker", func(c *kafka.Config) {
			c.TLS.Time = func() time.Time { return time.Now().AddDate(1, 0, 0) }
		}, log.ErrDenied, "expired"},
		{"no client certificate", mutual, log.ErrDenied, "client certificate"},
		{"no client certificate in TLS 1.2", func(c *kafka.Config) { mutual(c); c.TLS.MaxVersion = tls.VersionTLS12 }, log.ErrDenied, "client certificate"},
		{"untrusted client", func(c *kafka.Config) {
			mutual(c)
			c.TLS.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &impostor.TLS, nil }
		}, log.ErrDenied, "client certificate"},
		{"TLS to a plain port", func(c *kafka.Config) { c.Brokers = []string{k.SASLPlaintext} }, log.ErrUnavailable, "turn TLS off"},
		{"plain to a TLS port", func(c *kafka.Config) { c.TLS = nil }, log.ErrUnavailable, "turn TLS on"},
		{"no permission", func(c *kafka.Config) { c.SASL.Username = "nobody" }, log.ErrDenied, "the Describe permission"},
	} {
		t.Run(test.name, func(t *testing.T) {
			// No failure may wait for the timeout.
			cfg := k.as("owner", topic)
			cfg.Timeout = time.Hour
			test.change(&cfg)
			ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
			defer cancel()
			_, err := kafka.Open(ctx, cfg)
			t.Log(err)
			if text := fmt.Sprint(err); !errors.Is(err, test.kind) || !strings.Contains(text, test.says) || strings.Contains(text, "hunter2") || strings.Contains(text, "eyJ") {
				t.Errorf("want %v and %q, and no secret", test.kind, test.says)
			}
		})
	}
}

func (k securedKafka) testReadOnly(t *testing.T) {
	ctx, cfg := t.Context(), createHeldTopic(t, k.Kafka, log.CreateOptions{})
	admin, lg := k.open(t, cfg), k.open(t, k.as("reader", cfg.Topic))
	k.roundTrip(t, admin, k.view(t, lg, table.Options{}), "1")
	if info, err := lg.Info(ctx); err != nil || len(info.Warnings) != 1 || info.Warnings[0].Code != log.WarnSettingsUnknown {
		t.Errorf("Info = %+v, %v", info, err)
	}
	_, writeErr := lg.Append(ctx, 0, []log.Record{{Key: []byte("k")}}, nil)
	for permission, err := range map[string]error{"Write": writeErr, "Create": kafka.Create(ctx, k.as("reader", topicName(t)), log.CreateOptions{})} {
		if !errors.Is(err, log.ErrDenied) || errors.Is(err, log.ErrUnknownOutcome) || !strings.Contains(err.Error(), "the "+permission+" permission") {
			t.Errorf("without %s, got %v", permission, err)
		}
	}

	// The assumed retention carries this Log over a gap, and no other.
	from := k.readToEnd(t, lg, log.Position{})
	if err := runKafkaCleaner(ctx, k.Kafka, admin); err != nil {
		t.Fatal(err)
	}
	k.readToEnd(t, lg, from)
	err := k.open(t, k.as("reader", cfg.Topic)).Read(ctx, from, nil, func(b *log.Batch) error {
		if len(b.Records) > 0 {
			return errors.New("it passed the gap")
		}
		return nil
	})
	if !errors.Is(err, log.ErrStale) {
		t.Errorf("another Log's read gave %v", err)
	}
}

// readToEnd returns where a read of the one partition catches up.
func (k securedKafka) testWriteOnly(t *testing.T) {
	put := func(lg log.Log, partitioner string) error {
		_, err := table.NewWriter(lg, table.String(), table.WriterOptions{Partitioner: log.Partitioner{Name: partitioner}}).Put(t.Context(), "k", "1")
		return err
	}
	for _, partitions := range []int{1, 2} {
		topic := createHeldTopic(t, k.Kafka, log.CreateOptions{Partitions: partitions}).Topic
		if err := put(k.open(t, k.as("writer", topic)), "crc32"); err != nil {
			t.Fatal(err)
		}
		err := put(k.open(t, k.as("writer", topic)), "")
		if refused := errors.Is(err, log.ErrDenied) && strings.Contains(err.Error(), "--partitioner"); refused != (partitions > 1) || !refused && err != nil {
			t.Errorf("with %d partitions and no partitioner, a put gave %v", partitions, err)
		}
	}
}

func (securedKafka) readToEnd(t *testing.T, lg log.Log, from log.Position) (to log.Position) {
	t.Helper()
	err := lg.Read(t.Context(), from, nil, func(b *log.Batch) error {
		if to = from.With(0, b.Next, b.Checkpoint); b.Next == b.End {
			return io.EOF
		}
		return nil
	})
	if !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	return to
}

// hangUpCounter counts the times that a broker closes a connection.
type hangUpCounter struct {
	net.Conn
	count *atomic.Int64
}

func (c hangUpCounter) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		c.count.Add(1)
	}
	return n, err
}

func (k securedKafka) testExpiry(t *testing.T) {
	for name, sasl := range map[string]*kafka.SASL{
		"session": {Mechanism: kafka.ScramSHA512, Username: "owner", Password: kafkaPassword},
		"token":   kafkaBearer(kafkaSessionLife - 200*time.Millisecond),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var dials, hangUps atomic.Int64
			cfg := k.as("owner", createHeldTopic(t, k.Kafka, log.CreateOptions{}).Topic)
			// Without TLS, a hang-up shows on the socket.
			cfg.SASL, cfg.TLS, cfg.Brokers = sasl, nil, []string{k.SASLPlaintext}
			cfg.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
				dials.Add(1)
				c, err := new(net.Dialer).DialContext(ctx, network, address)
				return hangUpCounter{c, &hangUps}, err
			}
			lg := k.open(t, cfg)
			view := k.view(t, lg, table.Options{})
			k.roundTrip(t, lg, view, "first")
			before, writes, start := dials.Load(), int64(1), time.Now()
			// A busy machine may let a session run out now and then. A client that
			// waits for that has a hang-up for each new connection, however long it runs.
			eventually(t, "most connections are replaced before the broker hangs up", func() bool {
				writes++
				if at := k.roundTrip(t, lg, view, strconv.FormatInt(writes, 10)).Offset(0); at != log.OffsetAt(writes) {
					t.Fatalf("after %d writes the log ends at %v", writes, at)
				}
				renewals := dials.Load() - before
				return time.Since(start) >= 5*kafkaSessionLife/2 && renewals >= 2 && 2*hangUps.Load() <= renewals
			})
			t.Logf("%d writes, %d new connections, %d hang-ups", writes, dials.Load()-before, hangUps.Load())
		})
	}
}

func (k securedKafka) testOutage(t *testing.T) {
	cfg := k.as("owner", createHeldTopic(t, k.Kafka, log.CreateOptions{}).Topic)
	opts := table.Options{Dir: t.TempDir(), StartOffline: true}
	lg := k.open(t, cfg)
	view := k.view(t, lg, opts)
	k.roundTrip(t, lg, view, "before")
	early := k.readToEnd(t, lg, log.Position{})
	if err := view.Close(); err != nil {
		t.Fatal(err)
	}

	k.KillNode(1)
	cfg.Lazy = true
	lg = k.open(t, cfg)
	view = k.view(t, lg, opts)
	if got, _, err := view.Get("k"); got != "before" {
		t.Errorf("offline, got %q and %v", got, err)
	}
	if err := k.StartNode(t.Context(), 1); err != nil {
		t.Fatal(err)
	}
	late := k.roundTrip(t, lg, view, "after")

	// The restart began a new leader epoch, which the early checkpoint has not seen.
	k.readToEnd(t, lg, early.With(0, late.Offset(0), early.Checkpoint(0)))
}
