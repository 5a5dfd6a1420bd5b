package wire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/tabled/tabled/log"
)

// SASL says whom to be on a broker. Its fields are those of package kafka's.
type SASL struct {
	Mechanism          string
	Username, Password string
	Token              func(ctx context.Context) (string, error)
	Extensions         map[string]string
}

// tokenPattern is what RFC 7628 allows.
var tokenPattern = regexp.MustCompile(`^[!-~]+$`)

// authenticate proves who this is, and notes when the proof runs out.
func (c *Conn) authenticate(ctx context.Context, s *SASL) error {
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
	mechanism, secret, err := s.mechanism(ctx, c.timeout)
	if err != nil {
		return err
	}
	session, message, err := mechanism.Authenticate(ctx, c.address)
	for done := false; err == nil && !done; {
		res, sent := kmsg.NewPtrSASLAuthenticateResponse(), time.Now()
		if err := c.roundTrip(ctx, &Exchange{Request: &kmsg.SASLAuthenticateRequest{SASLAuthBytes: message}, Response: res}); err != nil {
			return err
		}
		if res.ErrorCode != 0 {
			return c.refused(s, secret, *cmp.Or(res.ErrorMessage, new(kafkago.Error(res.ErrorCode).Title())))
		}
		if life := Milliseconds(res.SessionLifetimeMillis); life > 0 {
			// The last quarter is for a request to reach the broker in.
			c.retireAt = sent.Add(life - life/4)
		}
		done, message, err = session.Challenge(res.SASLAuthBytes)
	}
	if err != nil {
		return c.refused(s, secret, err.Error())
	}
	return nil
}

// mechanism returns one of franz-go's, and the secret that it uses. kafka-go lacks
// OAUTHBEARER, and its SCRAM applies SASLprep to a password, which Kafka does not.
func (s *SASL) mechanism(ctx context.Context, timeout time.Duration) (_ sasl.Mechanism, secret string, _ error) {
	switch s.Mechanism {
	case "PLAIN":
		return plain.Auth{User: s.Username, Pass: s.Password}.AsMechanism(), s.Password, nil
	case "SCRAM-SHA-256":
		return scram.Auth{User: s.Username, Pass: s.Password}.AsSha256Mechanism(), s.Password, nil
	case "SCRAM-SHA-512":
		return scram.Auth{User: s.Username, Pass: s.Password}.AsSha512Mechanism(), s.Password, nil
	}
	token, err := s.token(ctx, timeout)
	return oauth.Auth{Token: token, Extensions: s.Extensions}.AsMechanism(), token, err
}

func (s *SASL) token(ctx context.Context, timeout time.Duration) (string, error) {
	limit, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	token, err := s.Token(limit)
	switch {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case errors.Is(err, log.ErrDenied):
		return "", err
	case err != nil:
		return "", &TransientError{Cause: errors.New("cannot get a token: " + err.Error()), Cure: "check the source of the tokens"}
	case !tokenPattern.MatchString(token):
		return "", fmt.Errorf("%w: the token is empty, or has a space or a character that no token has; give the token alone", log.ErrDenied)
	}
	return token, nil
}

func (c *Conn) propose(ctx context.Context, mechanism string) (*kmsg.SASLHandshakeResponse, error) {
	res := kmsg.NewPtrSASLHandshakeResponse()
	return res, c.roundTrip(ctx, &Exchange{Request: &kmsg.SASLHandshakeRequest{Mechanism: mechanism}, Response: res})
}

// refused passes on the broker's reason, unless that quotes the secret.
func (c *Conn) refused(s *SASL, secret, reason string) error {
	if strings.Contains(reason, secret) {
		reason = "authentication failed"
	}
	if s.Mechanism == "OAUTHBEARER" {
		return fmt.Errorf("%w: broker %s refused the token (%.300q); check that it has not expired, and is meant for this cluster", log.ErrDenied, c.address, reason)
	}
	return fmt.Errorf("%w: broker %s refused user %.100q under %s (%.300q); check the user name and password", log.ErrDenied, c.address, s.Username, s.Mechanism, reason)
}

// demandsSASL returns an error if the broker at address serves no one who has
// not authenticated. Such a broker hangs up without a reason.
func (p *Pool) demandsSASL(ctx context.Context, address string) error {
	c := &Conn{pool: p, address: address, timeout: p.cfg.Timeout}
	if c.connect(ctx) == nil {
		defer c.close()
		if offer, err := c.propose(ctx, ""); err == nil && kafkago.Error(offer.ErrorCode) == kafkago.UnsupportedSASLMechanism {
			return fmt.Errorf("%w: broker %s requires SASL; give credentials for one of %.200q", log.ErrDenied, address, offer.SupportedMechanisms)
		}
	}
	return nil
}
