package backend

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tabled/tabled/internal/app/credential"
)

// clientConfig is what matters of a Kafka client's properties file.
type clientConfig struct {
	brokers, clientID string
	security          Security
}

var (
	securityPattern = regexp.MustCompile(`^(ssl|sasl|security|enable\.ssl|enable\.sasl|https\.ca|config\.providers)(\.[\w.-]{1,80})?$`)
	// These tune a client or a broker's side, and have no say in whom we trust or who we are.
	harmlessPattern = regexp.MustCompile(`^(sasl\.(kerberos\.|login\.(refresh|retry|connect|read)\.|oauthbearer\.(jwks\.|expected\.|clock\.|(scope|sub)\.claim\.|header\.))` +
		`|ssl\.((key|trust)manager\.algorithm|secure\.random\.|client\.auth))`)
	listenerPattern = regexp.MustCompile(`\w+://`)
	modulePattern   = regexp.MustCompile(`^org\.apache\.kafka\.common\.security\.\w+\.(Plain|Scram|OAuthBearer)LoginModule$`)
)

// settings are properties that are taken as they are understood, so that what
// is left can be named.
type settings struct {
	values  map[string]string
	refused []string
}

// take returns the first value that is set under any of the names.
func (s *settings) take(names ...string) (value string) {
	for _, name := range names {
		value = cmp.Or(value, s.values[name])
		delete(s.values, name)
	}
	return value
}

// source takes a setting that has one name as a file, and others as a value.
func (s *settings) source(file string, inline ...string) credential.Source {
	from := credential.Source{Name: file, File: s.take(file)}
	for _, name := range inline {
		if value := s.take(name); value != "" {
			from = credential.Source{Name: name, Value: value}
		}
	}
	return from
}

// allow takes a setting, and refuses it unless its value is empty or one of those given.
func (s *settings) allow(name string, values ...string) string {
	value := strings.ToUpper(s.take(name))
	if value != "" && !slices.ContainsFunc(values, func(v string) bool { return strings.EqualFold(v, value) }) {
		why := "other than " + strings.Join(values, ", ")
		if strings.ContainsAny(value, `"'`) {
			why = "in quotes, which are part of a property's value"
		}
		s.refused = append(s.refused, fmt.Sprintf("%s (%s)", name, why))
	}
	return value
}

// drop takes the settings that the protocol has no use for, and reports whether there were any.
func (s *settings) drop(word string) bool {
	before := len(s.values)
	maps.DeleteFunc(s.values, func(name, _ string) bool { return strings.HasPrefix(strings.TrimPrefix(name, "enable."), word+".") })
	return len(s.values) < before
}

// readClientConfig reads a Java or librdkafka client's properties. It fails on
// a security setting that it would otherwise ignore.
func readClientConfig(path string) (clientConfig, error) {
	data, err := credential.Source{Name: "--kafka-config", File: path}.Bytes()
	if err != nil {
		return clientConfig{}, err
	}
	config, err := parseClientConfig(data)
	if err != nil {
		return clientConfig{}, fmt.Errorf("%s: %w", path, err)
	}
	return config, nil
}

func parseClientConfig(data []byte) (config clientConfig, err error) {
	s := new(settings)
	if s.values, err = parseProperties(data); err != nil {
		return config, err
	}
	brokers := listenerPattern.ReplaceAllString(s.take("bootstrap.servers", "metadata.broker.list"), "")
	config.brokers = strings.Join(strings.Fields(strings.ReplaceAll(brokers, ",", " ")), ",")
	config.clientID = s.take("client.id")

	protocol := s.allow("security.protocol", "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
	unused := false
	if strings.HasSuffix(protocol, "SSL") {
		s.takeTLS(&config.security)
	} else {
		unused = s.drop("ssl")
	}
	if !strings.HasPrefix(protocol, "SASL") {
		unused = s.drop("sasl") || unused
	} else if err := s.takeSASL(&config.security); err != nil {
		return config, err
	}
	if protocol == "" && (unused || config.brokers == "") {
		return config, errors.New("security.protocol is missing; set it to PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL")
	}
	for name, value := range s.values {
		if value != "" && securityPattern.MatchString(name) && !harmlessPattern.MatchString(name) {
			s.refused = append(s.refused, name)
		}
	}
	if len(s.refused) > 0 {
		slices.Sort(s.refused)
		return config, fmt.Errorf("tabled cannot honour %s; change or remove that in a copy of the file", strings.Join(s.refused, ", "))
	}
	return config, nil
}

func (s *settings) takeTLS(to *Security) {
	to.UseTLS = true
	if strings.EqualFold(s.values["ssl.ca.location"], "probe") { // librdkafka's word for the system's
		s.take("ssl.ca.location")
	}
	to.CA = s.source("ssl.truststore.location", "ssl.truststore.certificates").Or(s.source("ssl.ca.location", "ssl.ca.pem"))
	to.CAPassword = s.source("", "ssl.truststore.password")
	to.Cert = s.source("ssl.keystore.location", "ssl.keystore.certificate.chain").Or(s.source("ssl.certificate.location", "ssl.certificate.pem"))
	to.Key = s.source("ssl.key.location", "ssl.key.pem", "ssl.keystore.key")
	to.StorePassword, to.KeyPassword = s.source("", "ssl.keystore.password"), s.source("", "ssl.key.password")
	s.allow("ssl.truststore.type", "PEM", "JKS", "PKCS12")
	s.allow("ssl.keystore.type", "PEM", "JKS", "PKCS12")
	s.allow("enable.ssl.certificate.verification", "true")

	const identification = "ssl.endpoint.identification.algorithm"
	if _, given := s.values[identification]; given {
		to.anyHost = s.allow(identification, "https", "none") != "HTTPS"
	}
	// Java's ssl.protocol is the highest version.
	if s.allow("ssl.protocol", "TLS", "TLSv1.2", "TLSv1.3") == "TLSV1.2" {
		to.maxTLS = tls.VersionTLS12
	}
	if enabled := strings.ToUpper(s.take("ssl.enabled.protocols")); enabled != "" {
		switch has12, has13 := strings.Contains(enabled, "TLSV1.2"), strings.Contains(enabled, "TLSV1.3"); {
		case !has12 && !has13:
			s.refused = append(s.refused, "ssl.enabled.protocols (without TLSv1.2 or TLSv1.3)")
		case !has12:
			to.minTLS, to.maxTLS = tls.VersionTLS13, 0
		case !has13:
			to.maxTLS = tls.VersionTLS12
		}
	}
}

func (s *settings) takeSASL(to *Security) error {
	mechanisms := []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", mskIAM}
	to.Mechanism = cmp.Or(s.allow("sasl.mechanism", mechanisms...), s.allow("sasl.mechanisms", mechanisms...))
	if to.Mechanism == "" {
		s.refused = append(s.refused, "sasl.mechanism (unset, which means GSSAPI)")
	}
	if to.Mechanism == mskIAM { // AWS's own settings name the credentials, so the module may have no options
		s.allow("sasl.client.callback.handler.class", "software.amazon.msk.auth.iam.IAMClientCallbackHandler")
		if text := s.take("sasl.jaas.config"); strings.Contains(text, "=") {
			s.refused = append(s.refused, "sasl.jaas.config (with options; name the profile or the role in AWS_PROFILE)")
		}
		return nil
	}
	jaas := settings{values: map[string]string{}}
	if text := s.take("sasl.jaas.config"); text != "" {
		module, options, err := parseJAAS(text)
		if err != nil {
			return err
		}
		if jaas.values = options; !modulePattern.MatchString(module) {
			s.refused, jaas.values = append(s.refused, fmt.Sprintf("sasl.jaas.config (the module %.100s)", module)), nil
		}
	}
	jaas.take("serviceName", "debug")
	if strings.EqualFold(jaas.values["tokenauth"], "false") {
		jaas.take("tokenauth")
	}
	if to.Mechanism == "OAUTHBEARER" {
		s.takeOAuth(to, &jaas)
	} else {
		to.Username = cmp.Or(jaas.take("username"), s.take("sasl.username"))
		to.Password = credential.Source{Name: "the password", Value: cmp.Or(jaas.take("password"), s.take("sasl.password"))}
		s.drop("sasl.oauthbearer")
	}
	for name := range jaas.values {
		s.refused = append(s.refused, fmt.Sprintf("sasl.jaas.config (the option %.60s)", name))
	}
	return nil
}

// takeOAuth knows the names of Kafka's client, of librdkafka and of Strimzi's plug-in.
func (s *settings) takeOAuth(to *Security, jaas *settings) {
	const prefix, kafka = "sasl.oauthbearer.", "org.apache.kafka.common.security.oauthbearer."
	s.allow("sasl.login.callback.handler.class", kafka+"OAuthBearerLoginCallbackHandler", kafka+"secured.OAuthBearerLoginCallbackHandler",
		"io.strimzi.kafka.oauth.client.JaasClientOauthLoginCallbackHandler")
	s.allow(prefix+"jwt.retriever.class", kafka+"DefaultJwtRetriever", kafka+"ClientCredentialsJwtRetriever", kafka+"FileJwtRetriever")
	s.allow(prefix+"method", "oidc")
	s.allow(prefix+"grant.type", "client_credentials")
	s.allow("enable.sasl.oauthbearer.unsecure.jwt", "false")
	s.take("sasl.username", "sasl.password")

	to.OAuth2 = credential.OAuth2{
		TokenURL: cmp.Or(s.take(prefix+"token.endpoint.url"), jaas.take("oauth.token.endpoint.uri")),
		ClientID: cmp.Or(s.take(prefix+"client.credentials.client.id", prefix+"client.id"), jaas.take("clientId", "oauth.client.id")),
		ClientSecret: credential.Source{
			Name:  "the client secret",
			Value: cmp.Or(s.take(prefix+"client.credentials.client.secret", prefix+"client.secret"), jaas.take("clientSecret", "oauth.client.secret")),
		},
		Audience: jaas.take("oauth.audience"),
		Scopes:   strings.Fields(cmp.Or(s.take(prefix+"scope"), jaas.take("scope", "oauth.scope"))),
	}
	to.Token = credential.Source{Name: "the token", Value: jaas.take("oauth.access.token")}
	if u, err := url.Parse(to.OAuth2.TokenURL); err == nil && u.Scheme == "file" {
		to.Token, to.OAuth2 = credential.Source{Name: prefix + "token.endpoint.url", File: cmp.Or(u.Opaque, u.Path)}, credential.OAuth2{}
	}

	to.Extensions = map[string]string{}
	for pair := range strings.SplitSeq(s.take(prefix+"extensions"), ",") {
		if name, value, _ := strings.Cut(strings.TrimSpace(pair), "="); name != "" {
			to.Extensions[name] = value
		}
	}
	for option := range jaas.values {
		if name, ok := strings.CutPrefix(option, "extension_"); ok {
			to.Extensions[name] = jaas.take(option)
		}
	}
}

// over returns s, with what it lacks taken from a file's settings.
func (s Security) over(file Security) Security {
	s.UseTLS = s.UseTLS || file.UseTLS
	s.anyHost, s.minTLS, s.maxTLS = file.anyHost && s.ServerName == "", file.minTLS, file.maxTLS
	if !s.CA.IsSet() {
		s.CA, s.CAPassword = file.CA, file.CAPassword
	}
	if !s.Cert.IsSet() {
		s.Cert, s.Key, s.StorePassword = file.Cert, s.Key.Or(file.Key), file.StorePassword
	}
	s.KeyPassword = s.KeyPassword.Or(file.KeyPassword)
	s.Mechanism, s.Username, s.Password = cmp.Or(s.Mechanism, file.Mechanism), cmp.Or(s.Username, file.Username), s.Password.Or(file.Password)
	if len(s.Extensions) == 0 {
		s.Extensions = file.Extensions
	}
	if !s.Token.IsSet() && !s.OAuth2.IsSet() {
		s.Token = file.Token
	}
	if o, f := &s.OAuth2, file.OAuth2; !s.Token.IsSet() {
		if o.IssuerURL == "" {
			o.TokenURL = cmp.Or(o.TokenURL, f.TokenURL)
		}
		o.ClientID, o.ClientSecret, o.Audience = cmp.Or(o.ClientID, f.ClientID), o.ClientSecret.Or(f.ClientSecret), cmp.Or(o.Audience, f.Audience)
		if len(o.Scopes) == 0 {
			o.Scopes = f.Scopes
		}
	}
	return s
}
