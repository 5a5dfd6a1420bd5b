package shape

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tabled/tabled/format/debezium"
	"github.com/tabled/tabled/format/registry"
	"github.com/tabled/tabled/internal/catalog"
	"github.com/tabled/tabled/internal/sniff"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// FormatNames are the values of --format.
var FormatNames = []string{sniff.Debezium, sniff.Registry, noFormat}

// Format says how records become rows. With no Name, the rest is ignored.
type Format struct {
	Name        string
	Registry    string
	Credentials Credentials
	RawKeys     bool

	// These are for Debezium alone.
	KeyColumns  []string
	Unwrapped   bool
	Placeholder string
}

// Register adds the flags that fill f, except for [Credentials].
func (f *Format) Register(flags *pflag.FlagSet) {
	flags.StringVar(&f.Name, "format", "", "decode records as `FORMAT`: debezium, registry or none")
	flags.StringVar(&f.Registry, "registry", "", "the schema registry's `URL` (default on Pulsar: the topic's own schemas)")
	flags.BoolVar(&f.RawKeys, "raw-keys", false, "with a format, take keys as they are")
	flags.StringSliceVar(&f.KeyColumns, "key-columns", nil, "for Debezium's records with no key, make one of the columns `A,B`")
	flags.BoolVar(&f.Unwrapped, "unwrapped", false, "take each of Debezium's values as a row, never as an envelope")
	flags.StringVar(&f.Placeholder, "toast-placeholder", "", "Debezium's unavailable.value.placeholder, if it is other `TEXT` than the default")
}

// NeedsFormat reports whether a flag is an option of a format.
func NeedsFormat(flag string) bool {
	return slices.Contains([]string{"registry", "raw-keys", "key-columns", "unwrapped", "toast-placeholder"}, flag)
}

// IsSet reports whether there is a format.
func (f Format) IsSet() bool { return f.Name != "" && !strings.EqualFold(f.Name, noFormat) }

func (f Format) apply(view *catalog.View) error {
	if !f.IsSet() {
		return nil
	}
	f.Name = strings.ToLower(f.Name)
	switch {
	case !slices.Contains(FormatNames, f.Name):
		return fmt.Errorf("%.40q is not a format; give debezium, registry or none", f.Name)
	case f.Name != sniff.Debezium && (len(f.KeyColumns) > 0 || f.Unwrapped || f.Placeholder != ""):
		return errors.New("--key-columns, --unwrapped and --toast-placeholder are for --format debezium alone")
	}
	config, err := f.registryConfig()
	if err != nil {
		return err
	}
	for name, value := range map[string]string{
		catalog.ShapeFormat: f.Name, "registry": config.URL, "raw-keys": textIf(f.RawKeys),
		"key-columns": strings.Join(f.KeyColumns, ","), "unwrapped": textIf(f.Unwrapped), "toast-placeholder": f.Placeholder,
	} {
		if value != "" {
			view.Shape[name] = value
		}
	}
	view.Format = func(lg log.Log, dir string) (table.Mapping, io.Closer, error) { return f.open(config, lg, dir) }
	return nil
}

func textIf(set bool) string {
	if set {
		return "true"
	}
	return ""
}

func (f Format) registryConfig() (config registry.Config, err error) {
	if config.RawKeys = f.RawKeys; f.Registry == "" {
		return config, nil
	}
	// The URL shows in a table's shape, and the errors of url.Parse repeat it.
	switch address, err := url.Parse(f.Registry); {
	case strings.Contains(f.Registry, "@"):
		return config, errors.New("--registry cannot carry credentials; give --registry-username and --registry-password-file")
	case err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "" || strings.ContainsAny(f.Registry, "?#,"):
		return config, errors.New("--registry is one URL, http://host:port or https://host:port, with no parameters")
	}
	config.URL = strings.TrimRight(f.Registry, "/")
	if err := f.Credentials.fill(&config); err != nil {
		return config, err
	}
	if config.TLS != nil && !strings.HasPrefix(strings.ToLower(config.URL), "https:") {
		return config, errors.New("TLS is asked for the schema registry, and http:// is not encrypted; write https://")
	}
	return config, nil
}

func (f Format) open(config registry.Config, lg log.Log, dir string) (table.Mapping, io.Closer, error) {
	opts := debezium.Options{RawKeys: f.RawKeys, KeyColumns: f.KeyColumns, Unwrapped: f.Unwrapped, Placeholder: f.Placeholder}
	switch schemas, hasSchemas := lg.(log.SchemaSource); {
	case config.URL != "":
		config.Dir = dir
	case f.Name == sniff.Debezium:
		return withFlagNames(debezium.Mapping(opts)), nil, nil
	case hasSchemas:
		config.Schemas = schemas
	default:
		return table.Mapping{}, nil, errors.New("--format registry needs --registry URL, since only a Pulsar topic has schemas of its own")
	}
	decoder, err := registry.Open(config)
	if err != nil {
		return table.Mapping{}, nil, err
	}
	if f.Name == sniff.Debezium {
		opts.Registry = decoder
		return withFlagNames(debezium.Mapping(opts)), decoder, nil
	}
	return withFlagNames(decoder.Mapping()), decoder, nil
}
