package kafka

import (
	"fmt"
	"io"
	"log/slog"
)

// LogValue returns what names the topic and the principal, and no secret.
func (c Config) LogValue() slog.Value {
	brokers := make([]string, len(c.Brokers))
	for i, address := range c.Brokers {
		if brokers[i] = address; !isHostPort(address) {
			brokers[i] = "(not host:port)" // perhaps a URL with a password
		}
	}
	attrs := []slog.Attr{slog.Any("brokers", brokers), slog.String("topic", c.Topic), slog.Bool("tls", c.TLS != nil)}
	if c.SASL != nil {
		attrs = append(attrs, slog.Attr{Key: "sasl", Value: c.SASL.LogValue()})
	}
	return slog.GroupValue(attrs...)
}

// Format prints [Config.LogValue], whatever the verb.
func (c Config) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, c.LogValue().String()) }

// LogValue returns the mechanism and the user name.
func (s SASL) LogValue() slog.Value {
	return slog.GroupValue(slog.String("mechanism", string(s.Mechanism)), slog.String("username", s.Username))
}

// Format prints [SASL.LogValue], whatever the verb.
func (s SASL) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, s.LogValue().String()) }
