package broker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tabled/tabled/integration/internal/certs"
)

// SecureKafkaOptions shape a secured node.
type SecureKafkaOptions struct {
	// Dir is an existing folder for the certificates.
	Dir string
	// Users all have Password, under PLAIN and both kinds of SCRAM. It has no
	// quote, backslash or character outside ASCII.
	Users    []string
	Password string
	// SessionLife is how long an authentication by SASL lasts.
	SessionLife time.Duration
}

// SecureKafka is one node that allows nothing but what was granted. Its
// [Kafka.Brokers] are a plaintext listener where anyone may do anything.
type SecureKafka struct {
	*Kafka
	// Authority signed the node's certificate, for 127.0.0.1, and is trusted for clients'.
	Authority *certs.Authority
	// MutualTLS takes a client's common name for the user. SASLOverTLS takes
	// every mechanism, OAUTHBEARER with unsigned tokens. SASLPlaintext takes
	// SCRAM-SHA-512 and OAUTHBEARER.
	MutualTLS, SASLOverTLS, SASLPlaintext string
}

// StartSecureKafka is [StartKafka] for a secured node.
func StartSecureKafka(ctx context.Context, opts SecureKafkaOptions) (k *SecureKafka, err error) {
	k = new(SecureKafka)
	if k.Authority, err = certs.New(opts.Dir); err != nil {
		return nil, err
	}
	for _, address := range []*string{&k.MutualTLS, &k.SASLOverTLS, &k.SASLPlaintext} {
		if *address, err = FreeAddress(); err != nil {
			return nil, err
		}
	}
	properties, err := k.securityProperties(opts)
	if err != nil {
		return nil, err
	}
	listeners := []string{"SSL://" + k.MutualTLS, "SASL_SSL://" + k.SASLOverTLS, "SASL_PLAINTEXT://" + k.SASLPlaintext}
	if k.Kafka, err = StartKafka(ctx, KafkaOptions{Listeners: listeners, Properties: properties}); err != nil {
		return nil, err
	}
	if err := k.addUsers(ctx, opts); err != nil {
		k.Stop()
		return nil, err
	}
	return k, nil
}

func (k *SecureKafka) securityProperties(opts SecureKafkaOptions) (map[string]string, error) {
	pair, err := k.Authority.Issue("broker", "127.0.0.1")
	if err != nil {
		return nil, err
	}
	key, keyErr := os.ReadFile(pair.KeyFile)
	cert, certErr := os.ReadFile(pair.CertFile)
	store := filepath.Join(opts.Dir, "broker.pem")
	if err := errors.Join(keyErr, certErr, os.WriteFile(store, slices.Concat(key, cert), 0o600)); err != nil {
		return nil, err
	}
	properties := map[string]string{
		"listener.security.protocol.map":    "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL,SASL_PLAINTEXT:SASL_PLAINTEXT",
		"ssl.keystore.type":                 "PEM",
		"ssl.keystore.location":             filepath.ToSlash(store),
		"ssl.truststore.type":               "PEM",
		"ssl.truststore.location":           filepath.ToSlash(k.Authority.CAFile),
		"listener.name.ssl.ssl.client.auth": "required",
		"ssl.principal.mapping.rules":       "RULE:^CN=(.*)$/$1/,DEFAULT",
		"sasl.enabled.mechanisms":           "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
		"connections.max.reauth.ms":         strconv.FormatInt(opts.SessionLife.Milliseconds(), 10),
		"authorizer.class.name":             "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":                       "User:ANONYMOUS",

		"listener.name.sasl_plaintext.sasl.enabled.mechanisms": "SCRAM-SHA-512,OAUTHBEARER",
	}
	var users strings.Builder
	for _, user := range opts.Users {
		fmt.Fprintf(&users, " user_%s=%q", user, opts.Password)
	}
	for mechanism, module := range map[string]string{
		"plain":         "plain.PlainLoginModule required" + users.String(),
		"scram-sha-256": "scram.ScramLoginModule required",
		"scram-sha-512": "scram.ScramLoginModule required",
		// The skew admits a short-lived token that a busy node is late to read. Its session still ends on time.
		"oauthbearer": `oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker" unsecuredValidatorAllowableClockSkewMs="60000"`,
	} {
		for _, listener := range []string{"sasl_ssl", "sasl_plaintext"} {
			properties["listener.name."+listener+"."+mechanism+".sasl.jaas.config"] = "org.apache.kafka.common.security." + module + ";"
		}
	}
	return properties, nil
}

// addUsers stores the SCRAM credentials. They apply by the time that a later
// [SecureKafka.Grant] returns, since a node applies changes in order.
func (k *SecureKafka) addUsers(ctx context.Context, opts SecureKafkaOptions) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(k.brokers...))
	if err != nil {
		return err
	}
	defer client.Close()
	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		var users []kadm.UpsertSCRAM
		for _, user := range opts.Users {
			users = append(users, kadm.UpsertSCRAM{User: user, Mechanism: mechanism, Iterations: 4096, Password: opts.Password})
		}
		results, err := kadm.NewClient(client).AlterUserSCRAMs(ctx, nil, users)
		if err := errors.Join(err, results.Error()); err != nil {
			return err
		}
	}
	return nil
}

// Grant allows a user some operations on every topic, and returns once that applies.
func (k *SecureKafka) Grant(ctx context.Context, user string, operations ...kmsg.ACLOperation) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(k.brokers...))
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	acls := kadm.NewACLs().Allow("User:" + user).AllowHosts("*").Topics("*").ResourcePatternType(kadm.ACLPatternLiteral).Operations(operations...)
	if _, err := admin.CreateACLs(ctx, acls); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for ; ; time.Sleep(20 * time.Millisecond) {
		found, err := admin.DescribeACLs(ctx, acls)
		if err != nil || !slices.ContainsFunc(found, func(r kadm.DescribeACLsResult) bool { return len(r.Described) == 0 }) {
			return err
		}
	}
}
