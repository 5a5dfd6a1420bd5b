package kafka

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// SASL says whom to be on a broker. It prints and logs without its secrets.
//
// Where a broker limits a session's life, each connection is replaced before
// the limit, and calls in progress go on.
type SASL struct {
	// Mechanism is required.
	Mechanism Mechanism
	// Username and Password are for [Plain] and SCRAM.
	Username, Password string
	// Token is for [OAuthBearer]. It is called for each new connection, perhaps
	// concurrently, so it should keep a token while that is fresh. An error that
	// wraps [log.ErrDenied] is final, and any other counts as an outage. The
	// error's text is passed on, so it must hold no secret.
	Token func(ctx context.Context) (string, error)
	// Extensions go with each token, such as Confluent Cloud's logicalCluster.
	Extensions map[string]string
}

// Mechanism is a SASL mechanism, under Kafka's name for it.
type Mechanism string

// The mechanisms. Plain and OAuthBearer send the secret itself, so use them
// with [Config.TLS].
const (
	Plain       Mechanism = "PLAIN"
	ScramSHA256 Mechanism = "SCRAM-SHA-256"
	ScramSHA512 Mechanism = "SCRAM-SHA-512"
	OAuthBearer Mechanism = "OAUTHBEARER"
)

// extensionPattern is what RFC 7628 allows.
var extensionPattern = regexp.MustCompile(`^[A-Za-z]+=[ -~\t\r\n]+$`)

func (s *SASL) check() error {
	switch s.Mechanism {
	case Plain, ScramSHA256, ScramSHA512:
		if s.Username == "" || s.Password == "" || s.Token != nil || len(s.Extensions) > 0 {
			return fmt.Errorf("SASL %s needs a user name and a password, and takes no token or extensions", s.Mechanism)
		}
		if strings.ContainsRune(s.Username+s.Password, 0) {
			return errors.New("the SASL user name or password has a zero byte; check how it was read")
		}
	case OAuthBearer:
		if s.Token == nil || s.Username != "" || s.Password != "" {
			return errors.New("SASL OAUTHBEARER needs a token, and takes no user name or password")
		}
		for name, value := range s.Extensions {
			if name == "auth" || !extensionPattern.MatchString(name+"="+value) {
				return fmt.Errorf("the SASL extension %.40q is not allowed; use a name of letters, other than auth, and an ASCII value", name)
			}
		}
	default:
		return errors.New("the SASL mechanism is missing or unknown; use PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER")
	}
	return nil
}
