package pulsar

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/tabled/tabled/log"
)

const codeTopicNotFound = 11

// serverErrors are those of PulsarApi.proto that a retry does not cure. The
// client passes them on only by name, inside a text.
var serverErrors = map[uint64]string{
	3:                 "AuthenticationError",
	4:                 "AuthorizationError",
	7:                 "ProducerBlockedQuotaExceededError",
	8:                 "ProducerBlockedQuotaExceededException",
	codeTopicNotFound: "TopicNotFound",
	15:                "TopicTerminatedError",
	17:                "InvalidTopicName",
	18:                "IncompatibleSchema",
	22:                "NotAllowedError",
}

// brokerError translates a broker's refusal of action. name is from
// serverErrors, or empty.
func (c *credentials) brokerError(name, message, action string) error {
	message = c.redact(message)
	switch name {
	case "AuthenticationError":
		return c.errRejected("the Pulsar broker")
	case "AuthorizationError":
		return fmt.Errorf("%w: this role lacks the permission to %s; grant it consume to read, and produce to write (%.200q)", log.ErrDenied, action, message)
	case "TopicNotFound":
		return fmt.Errorf("%w: cannot %s; check the name, the tenant and the namespace, or create it", log.ErrNotFound, action)
	case "ProducerBlockedQuotaExceededError", "ProducerBlockedQuotaExceededException":
		return fmt.Errorf("%w: cannot %s while its backlog is over the quota; compact it, drop idle subscriptions, or raise the quota", log.ErrRefused, action)
	case "TopicTerminatedError":
		return fmt.Errorf("%w: cannot %s, since it was terminated; write to another topic", log.ErrRefused, action)
	case "IncompatibleSchema":
		return fmt.Errorf("%w: cannot %s under its schema policy (%.200q)", log.ErrRefused, action, message)
	case "InvalidTopicName", "NotAllowedError":
		return fmt.Errorf("%w: Pulsar does not allow this client to %s (%.200q)", log.ErrRefused, action, message)
	}
	return fmt.Errorf("%w: cannot %s at present (%.400q)", log.ErrUnavailable, action, message)
}

// transportError translates a failure to talk to peer.
func transportError(peer string, err error) error {
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	if isTranslated(err) {
		return err
	}
	if _, ok := errors.AsType[x509.HostnameError](err); ok {
		return fmt.Errorf("%w: the certificate of %s is for another host name; connect by a name that it holds: %w", log.ErrDenied, peer, err)
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%w: the certificate of %s is not trusted; give the certificate of its authority as a root: %w", log.ErrDenied, peer, err)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		return fmt.Errorf("%w: %s refused the TLS handshake; it may need a client certificate from an authority that it trusts: %w", log.ErrDenied, peer, err)
	}
	// The cause is not wrapped where it could pass for the end of the caller's context.
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return fmt.Errorf("%w: %s %w; check the address, and that it is running", log.ErrUnavailable, peer, errSilent)
	}
	return fmt.Errorf("%w: cannot talk to %s; check the address, whether it uses TLS, and that it is running: %w", log.ErrUnavailable, peer, err)
}

var errSilent = errors.New("did not answer in time")

func isTranslated(err error) bool {
	return slices.ContainsFunc([]error{
		log.ErrClosed, log.ErrNotFound, log.ErrExists, log.ErrUnavailable, log.ErrDenied, log.ErrStale,
		log.ErrRefused, log.ErrUnknownOutcome, log.ErrCorrupt, log.ErrFormat,
	}, func(kind error) bool { return errors.Is(err, kind) })
}

// explain returns why a call was cut short, if it was, or else err as one of
// package log's errors.
func (l *Log) explain(ctx context.Context, err error) error {
	return l.explainAction(ctx, err, "read")
}

func (l *Log) explainAction(ctx context.Context, err error, verb string) error {
	if err == nil {
		return nil
	}
	if ctx.Err() == nil && !isTranslated(err) {
		err = l.diagnose(ctx, err.Error(), fmt.Sprintf("%s topic %q", verb, l.topic))
	}
	switch {
	case l.life.Err() != nil:
		return l.errClosed()
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return err
}

// diagnose translates the text of an error of the client's.
func (l *Log) diagnose(ctx context.Context, text, action string) error {
	for _, name := range serverErrors {
		if _, message, found := strings.Cut(text, name); found && (message == "" || message[0] == ':') && !strings.Contains(l.topic.String(), name+":") {
			return l.credentials.brokerError(name, text, action)
		}
	}
	// The client does not tell why a connection failed, so make one and see.
	if strings.Contains(text, "connection error") {
		conn, err := l.control.connect(ctx)
		if err != nil {
			return err
		}
		conn.close()
		text += "; is each broker reachable, and its certificate valid, at the address that it advertises?"
	}
	return l.credentials.brokerError("", text, action)
}
