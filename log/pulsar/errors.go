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
	"github.com/tabled/tabled/log/pulsar/internal/wire"
	"github.com/tabled/tabled/log/pulsar/internal/wire/pb"
)

// translate turns an error of package wire into one of package log's, and leaves
// any other as it is.
func (c *credentials) translate(err error, action string) error {
	if refusal, ok := errors.AsType[*wire.Refusal](err); ok {
		return c.brokerError(refusal.Code, refusal.Reason, action)
	}
	if lost, ok := errors.AsType[*wire.ConnError](err); ok {
		return transportError("the Pulsar broker at "+lost.Address, lost.Err)
	}
	return err
}

// brokerError translates a broker's refusal of action.
func (c *credentials) brokerError(code pb.Code, message, action string) error {
	switch message = c.redact(message); code {
	case pb.Code_AuthenticationError:
		return c.errRejected("the Pulsar broker")
	case pb.Code_AuthorizationError:
		return fmt.Errorf("%w: this role lacks the permission to %s; grant it consume to read, and produce to write (%.200q)", log.ErrDenied, action, message)
	case pb.Code_TopicNotFound:
		return fmt.Errorf("%w: cannot %s; check the name, the tenant and the namespace, or create it", log.ErrNotFound, action)
	case pb.Code_ProducerBlockedQuotaExceededError, pb.Code_ProducerBlockedQuotaExceededException:
		return fmt.Errorf("%w: cannot %s while its backlog is over the quota; compact it, drop idle subscriptions, or raise the quota", log.ErrRefused, action)
	case pb.Code_TopicTerminatedError:
		return fmt.Errorf("%w: cannot %s, since it was terminated; write to another topic", log.ErrRefused, action)
	case pb.Code_IncompatibleSchema:
		return fmt.Errorf("%w: cannot %s under its schema policy (%.200q)", log.ErrRefused, action, message)
	case pb.Code_InvalidTopicName, pb.Code_NotAllowedError:
		return fmt.Errorf("%w: Pulsar does not allow this client to %s (%.200q)", log.ErrRefused, action, message)
	case pb.Code_UnknownError:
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
	switch {
	case err == nil:
		return nil
	case l.life.Err() != nil:
		return l.errClosed()
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return l.credentials.translate(err, fmt.Sprintf("read topic %q", l.topic))
}

// explainWrite is explain for an error of the client's, which has only a text.
func (l *Log) explainWrite(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil || isTranslated(err) {
		return l.explain(ctx, err)
	}
	text, action := err.Error(), fmt.Sprintf("write to topic %q", l.topic)
	for name, code := range pb.Code_value {
		if _, message, found := strings.Cut(text, name); found && (message == "" || message[0] == ':') && !strings.Contains(l.topic.String(), name+":") {
			return l.credentials.brokerError(pb.Code(code), text, action)
		}
	}
	// The client does not tell why a connection failed, so make one and see.
	if strings.Contains(text, "connection error") {
		conn, err := l.brokers.Dial(ctx, l.brokers.addresses[l.brokers.preferred.Load()], "")
		if err != nil {
			return l.explain(ctx, err)
		}
		conn.Close()
		text += "; is each broker reachable, and its certificate valid, at the address that it advertises?"
	}
	return l.credentials.brokerError(pb.Code_UnknownError, text, action)
}
