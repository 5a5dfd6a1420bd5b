package backend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	awsconfig "github.com/aws/aws-sdk-go-v2/config"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka"
	"github.com/tabled/tabled/log/kafka/msk"
)

const (
	defaultKafkaPort = "9092"
	// mskIAM is the name that Java's clients give Amazon MSK's mechanism.
	mskIAM = "AWS_MSK_IAM"
)

var hostPattern = regexp.MustCompile(`^[\w.:%-]+$`)

// kafkaCluster holds a table in each topic.
type kafkaCluster struct {
	base   kafka.Config // all but the topic
	client *kafka.Client
}

// openKafka returns the cluster at what follows "kafka://". If that is empty,
// the brokers are those of the properties file.
func openKafka(address string, security Security) (kafkaCluster, error) {
	var file clientConfig
	var err error
	if security.KafkaConfig != "" {
		if file, err = readClientConfig(security.KafkaConfig); err != nil {
			return kafkaCluster{}, err
		}
		security = security.over(file.security)
	}
	base := kafka.Config{ClientID: file.clientID}
	address, query, _ := strings.Cut(address, "?")
	if err := kafkaParameters(&base).parse(query); err != nil {
		return kafkaCluster{}, fmt.Errorf("--log: %w", err)
	}
	if address == "" && security.KafkaConfig != "" {
		if base.Brokers, err = parseKafka(file.brokers); err != nil {
			return kafkaCluster{}, fmt.Errorf("%s: bootstrap.servers is missing, or is not host:port[,host:port]; mend it, or give --log kafka://host:port", security.KafkaConfig)
		}
	} else if base.Brokers, err = parseKafka(address); err != nil {
		return kafkaCluster{}, fmt.Errorf("--log: %w; write kafka://host:port[,host:port]", err)
	}
	if base.TLS, err = security.TLS(); err != nil {
		return kafkaCluster{}, err
	}
	if base.SASL, err = security.sasl(); err != nil {
		return kafkaCluster{}, err
	}
	client, err := kafka.NewClient(base)
	return kafkaCluster{base, client}, err
}

func kafkaParameters(cfg *kafka.Config) parameters {
	return parameters{
		"compacted":               onOrOff(&cfg.Compacted),
		"rack":                    func(value string) error { cfg.Rack = value; return nil },
		"skip-empty-tail":         onOrOff(&cfg.SkipEmptyTail),
		"transactions":            onOrOff(&cfg.Transactions),
		"transactional-id-prefix": func(value string) error { cfg.TransactionalIDPrefix = value; return nil },
		"tombstone-retention": func(value string) (err error) {
			if cfg.TombstoneRetention, err = time.ParseDuration(value); err != nil || cfg.TombstoneRetention < time.Millisecond {
				return errors.New("not a time of 1ms or more, such as 24h")
			}
			return nil
		},
	}
}

// sasl returns nil for a client that does not authenticate by SASL.
func (s Security) sasl() (*kafka.SASL, error) {
	token, tokenErr := s.TokenSource()
	password, passwordErr := s.Password.Secret()
	if err := cmp.Or(tokenErr, passwordErr); err != nil {
		return nil, err
	}
	mechanism := kafka.Mechanism(strings.ToUpper(s.Mechanism))
	switch {
	case mechanism == mskIAM:
		cfg, err := awsconfig.LoadDefaultConfig(context.Background())
		if err != nil {
			return nil, fmt.Errorf("read AWS's settings: %w", err)
		}
		return msk.SASL(cfg)
	case mechanism != "":
	case token != nil:
		mechanism = kafka.OAuthBearer
	case s.Username != "" || password != "" || len(s.Extensions) > 0:
		// No default: PLAIN would give the password away to a cluster that uses SCRAM.
		return nil, errors.New("--sasl-mechanism is missing; give PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER")
	default:
		return nil, nil
	}
	return &kafka.SASL{Mechanism: mechanism, Username: s.Username, Password: password, Token: token, Extensions: s.Extensions}, nil
}

// parseKafka reads what follows "kafka://". net/url takes no list of hosts.
func parseKafka(address string) ([]string, error) {
	address = strings.TrimSuffix(address, "/")
	switch {
	case strings.Contains(address, "@"):
		return nil, errors.New("the URL cannot carry credentials, which go in --username and --password-file")
	case strings.Contains(address, "/"):
		return nil, errors.New("the URL takes no path, since the table's name is the topic")
	}
	var brokers []string
	for broker := range strings.SplitSeq(address, ",") {
		broker = strings.TrimSpace(broker)
		if !strings.Contains(broker, ":") || strings.HasSuffix(broker, "]") {
			broker += ":" + defaultKafkaPort
		}
		host, port, splitErr := net.SplitHostPort(broker)
		number, portErr := strconv.ParseUint(port, 10, 16)
		if splitErr != nil || portErr != nil || number == 0 || !hostPattern.MatchString(host) {
			return nil, fmt.Errorf("broker %d of the URL is not a host and a port", len(brokers)+1)
		}
		brokers = append(brokers, broker)
	}
	return brokers, nil
}

func (c kafkaCluster) Names(ctx context.Context) ([]string, error) {
	return kafka.Topics(ctx, c.config(""))
}

func (c kafkaCluster) Create(ctx context.Context, name string, opts catalog.CreateOptions) error {
	cfg := c.config(name)
	cfg.TopicSettings = opts.Settings
	return kafka.Create(ctx, cfg, opts.CreateOptions)
}

func (c kafkaCluster) Open(ctx context.Context, name string, _ bool) (log.Log, error) {
	lg, err := kafka.Open(ctx, c.config(name))
	if err != nil {
		return nil, err
	}
	return lg, nil
}

func (c kafkaCluster) MakesOnWrite() bool { return false }

func (c kafkaCluster) CompactAdvice(name string) string {
	return fmt.Sprintf(`Kafka's cleaner runs by itself, as the topic's settings say:
  cleanup.policy             must be compact
  segment.ms, segment.bytes  when the newest segment, which is never cleaned, is closed
  min.cleanable.dirty.ratio  the share of new data that starts a cleaning
  max.compaction.lag.ms      the longest that a record waits for one
  delete.retention.ms        how long tombstones stay
To have it run sooner:
  kafka-configs.sh --bootstrap-server %s --alter --topic %s --add-config max.compaction.lag.ms=60000`, c.base.Brokers[0], name)
}

func (c kafkaCluster) Close() error { return c.client.Close() }

func (c kafkaCluster) config(topic string) kafka.Config {
	cfg := c.base
	cfg.Client, cfg.Topic = c.client, topic
	cfg.Brokers, cfg.TLS, cfg.SASL, cfg.ClientID, cfg.Rack = nil, nil, nil, "", "" // the client has them
	return cfg
}
