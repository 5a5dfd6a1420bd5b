package wire

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/tabled/tabled/log"
)

// errSpeaksTLS is a TLS alert in answer to a plaintext request.
var errSpeaksTLS = errors.New("the port speaks TLS, and this client does not")

func isTLSAlert(head []byte) bool { return head[0] == 21 && head[1] == 3 }

// encrypt shakes hands over c's socket. limit is ctx with the timeout.
func (c *Conn) encrypt(ctx, limit context.Context) (net.Conn, error) {
	config := c.pool.cfg.TLS.Clone()
	if config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(c.address)
	}
	secured := tls.Client(c.socket, config)
	err := secured.HandshakeContext(limit)
	if err == nil {
		return secured, nil
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if denied := tlsDenial(c.address, err); denied != nil {
		return nil, denied
	}
	// Kafka's plaintext listener hangs up, but so does one that is stopping.
	return nil, &TransientError{
		Cause: fmt.Errorf("broker %s did not answer in TLS: %s", c.address, err.Error()),
		Cure:  "if the port is a plaintext one, use the broker's TLS port or turn TLS off",
	}
}

// tlsDenial returns ErrDenied if err is one side's refusal of the other, or nil.
func tlsDenial(address string, err error) error {
	if failure, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		problem, cure := "is not valid", "renew it, or check this machine's clock"
		if errors.As(err, new(x509.HostnameError)) {
			problem, cure = "is for another host name", "connect by a name that it bears, or set the TLS server name"
		} else if !errors.As(err, new(x509.CertificateInvalidError)) {
			problem, cure = "is not trusted", "give the certificate of the authority that signed it"
		}
		return fmt.Errorf("%w: the certificate of broker %s %s (%w); %s", log.ErrDenied, address, problem, failure.Err, cure)
	}
	// crypto/tls has no type for a peer's alert.
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		switch text := alert.Err.Error(); {
		case strings.Contains(text, "certificate"):
			return fmt.Errorf("%w: broker %s wants a client certificate that it trusts (%s); give one that its authority signed, and that has not expired",
				log.ErrDenied, address, text)
		case strings.Contains(text, "handshake failure"), strings.Contains(text, "protocol version"):
			return fmt.Errorf("%w: broker %s refused the TLS handshake (%s); check its TLS versions and ciphers, and the client certificate",
				log.ErrDenied, address, text)
		}
	}
	return nil
}
