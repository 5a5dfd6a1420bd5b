package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/xdg-go/scram"

	"github.com/tabled/tabled/log"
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

// What RFC 7628 allows.
var (
	tokenPattern     = regexp.MustCompile(`^[!-~]+$`)
	extensionPattern = regexp.MustCompile(`^[A-Za-z]+=[ -~\t\r\n]+$`)
)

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

// authenticate proves who this is, and notes when the proof runs out.
func (c *conn) authenticate(ctx context.Context, s *SASL) error {
	offer, err := c.propose(ctx, s.Mechanism)
	if err != nil {
		return err
	}
	switch kafkago.Error(offer.ErrorCode) {
	case 0:
	case kafkago.IllegalSASLState:
		return fmt.Errorf("%w: broker %s takes no SASL on this port; use its SASL port, or give no credentials", log.ErrDenied, c.address)
	default:
		return fmt.Errorf("%w: broker %s does not take SASL %s; use one of %.200q", log.ErrDenied, c.address, s.Mechanism, offer.SupportedMechanisms)
	}
	switch s.Mechanism {
	case Plain:
		_, err = c.prove(ctx, s, s.Password, "\x00"+s.Username+"\x00"+s.Password)
		return err
	case OAuthBearer:
		return c.bearToken(ctx, s)
	default:
		return c.scram(ctx, s)
	}
}

func (c *conn) propose(ctx context.Context, mechanism Mechanism) (*kmsg.SASLHandshakeResponse, error) {
	res := kmsg.NewPtrSASLHandshakeResponse()
	return res, c.roundTrip(ctx, &exchange{request: &kmsg.SASLHandshakeRequest{Mechanism: string(mechanism)}, response: res})
}

// prove sends one message of the mechanism's, and returns the broker's.
func (c *conn) prove(ctx context.Context, s *SASL, secret, message string) (string, error) {
	res, sent := kmsg.NewPtrSASLAuthenticateResponse(), time.Now()
	if err := c.roundTrip(ctx, &exchange{request: &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte(message)}, response: res}); err != nil {
		return "", err
	}
	if res.ErrorCode != 0 {
		reason := kafkago.Error(res.ErrorCode).Title()
		if res.ErrorMessage != nil {
			reason = *res.ErrorMessage
		}
		return "", c.refused(s, secret, reason)
	}
	if life := milliseconds(res.SessionLifetimeMillis); life > 0 {
		// The last quarter is for a request to reach the broker in.
		c.retireAt = sent.Add(life - life/4)
	}
	return string(res.SASLAuthBytes), nil
}

// refused passes on the broker's reason, unless that quotes the secret.
func (c *conn) refused(s *SASL, secret, reason string) error {
	if strings.Contains(reason, secret) {
		reason = "authentication failed"
	}
	if s.Mechanism == OAuthBearer {
		return fmt.Errorf("%w: broker %s refused the token (%.300q); check that it has not expired, and is meant for this cluster", log.ErrDenied, c.address, reason)
	}
	return fmt.Errorf("%w: broker %s refused user %.100q under %s (%.300q); check the user name and password", log.ErrDenied, c.address, s.Username, s.Mechanism, reason)
}

func (c *conn) scram(ctx context.Context, s *SASL) error {
	hash := scram.SHA256
	if s.Mechanism == ScramSHA512 {
		hash = scram.SHA512
	}
	// Kafka stores a password's bytes without SASLprep.
	client, err := hash.NewClientUnprepped(s.Username, s.Password, "")
	if err != nil {
		return errors.New("SCRAM cannot use this user name or password")
	}
	conversation := client.NewConversation()
	for challenge := ""; ; {
		message, err := conversation.Step(challenge)
		if err != nil {
			return c.refused(s, s.Password, "the broker's SCRAM answer is wrong: "+err.Error())
		}
		if conversation.Done() {
			return nil
		}
		if challenge, err = c.prove(ctx, s, s.Password, message); err != nil {
			return err
		}
	}
}

func (c *conn) bearToken(ctx context.Context, s *SASL) error {
	tokenCtx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	token, err := s.Token(tokenCtx)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, log.ErrDenied):
		return err
	case err != nil:
		return &transientError{cause: errors.New("cannot get a token: " + err.Error()), cure: "check the source of the tokens"}
	case !tokenPattern.MatchString(token):
		return fmt.Errorf("%w: the token is empty, or has a space or a character that no token has; give the token alone", log.ErrDenied)
	}
	fields := []string{"n,,", "auth=Bearer " + token}
	for _, name := range slices.Sorted(maps.Keys(s.Extensions)) {
		fields = append(fields, name+"="+s.Extensions[name])
	}
	// A refusal comes as a challenge.
	challenge, err := c.prove(ctx, s, token, strings.Join(fields, "\x01")+"\x01\x01")
	if err == nil && challenge != "" {
		return c.refused(s, token, challenge)
	}
	return err
}

// demandsSASL returns an error if the broker at address serves no one who has
// not authenticated. Such a broker hangs up without a reason.
func (p *pool) demandsSASL(ctx context.Context, address string) error {
	c := &conn{pool: p, address: address, timeout: p.cfg.Timeout}
	if c.connect(ctx) == nil {
		defer c.close()
		if offer, err := c.propose(ctx, ""); err == nil && kafkago.Error(offer.ErrorCode) == kafkago.UnsupportedSASLMechanism {
			return fmt.Errorf("%w: broker %s requires SASL; give credentials for one of %.200q", log.ErrDenied, address, offer.SupportedMechanisms)
		}
	}
	return nil
}
