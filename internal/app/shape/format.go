package shape

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"

	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/spf13/pflag"

	"github.com/tabled/tabled/format/debezium"
	"github.com/tabled/tabled/format/registry"
	"github.com/tabled/tabled/format/registry/glue"
	"github.com/tabled/tabled/format/typedkey"
	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/engine/sniff"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// FormatNames are the values of --format.
var FormatNames = []string{sniff.Debezium, sniff.Registry, noFormat}

// Format says how records become rows. With no Name, only KeyFormat and Writing count.
type Format struct {
	Name        string
	Registry    string
	RegistryIDs string
	Credentials Credentials
	RawKeys     bool
	KeyFormat   string
	KeyColumns  []string
	Writing     Writing

	// These are for Debezium alone.
	NullKeys    bool
	Unwrapped   bool
	Placeholder string
}

// Register adds the flags that fill f, except for [Credentials].
func (f *Format) Register(flags *pflag.FlagSet) {
	flags.StringVar(&f.Name, "format", "", "decode records as `FORMAT`: debezium, registry or none")
	flags.StringVar(&f.Registry, "registry", "", "the schema registry's `URL`, or glue://REGION (default on Pulsar: the topic's own schemas)")
	flags.StringVar(&f.RegistryIDs, "registry-ids", "", "the `KIND` of ID that Apicurio's serializers were told to write: global or content")
	flags.StringVar(&f.KeyFormat, "key-format", "", "the keys' `FORMAT`: int16, int32, int64, float, double, uuid, uuid-bytes, or windowed, window-store or session, as in windowed:int64")
	flags.BoolVar(&f.NullKeys, "null-keys", false, "take Debezium's deletes whose key has a null column for those of rows with such keys")
	flags.BoolVar(&f.RawKeys, "raw-keys", false, "with a format, take keys as they are")
	flags.StringSliceVar(&f.KeyColumns, "key-columns", nil, "for Debezium's records with no key, make one of the columns `A,B`; also the order of a key that has just these fields")
	flags.BoolVar(&f.Unwrapped, "unwrapped", false, "take each of Debezium's values as a row, never as an envelope")
	flags.StringVar(&f.Placeholder, "toast-placeholder", "", "Debezium's unavailable.value.placeholder, if it is other `TEXT` than the default")
}

// These flags mean nothing without a format.
var (
	readingFlags = []string{"registry", "registry-ids", "null-keys", "raw-keys", "key-columns", "unwrapped", "toast-placeholder"}
	writingFlags = []string{"subject", "key-subject", "proto-message"}
)

// CheckGiven refuses the options of a format that are given in vain.
func (f Format) CheckGiven(flags []string) error {
	needsFormat := func(flag string) bool {
		return slices.Contains(readingFlags, flag) || slices.Contains(writingFlags, flag)
	}
	if !f.IsSet() && slices.ContainsFunc(flags, needsFormat) {
		return errors.New("a format's option is given, and no format; drop it, or give --format debezium or --format registry")
	}
	return nil
}

// Overrides reports whether --format none sets a flag aside for one command, as when it is
// added on an error's advice.
func (f Format) Overrides(flag string) bool {
	return strings.EqualFold(f.Name, noFormat) && slices.Contains(readingFlags, flag)
}

// IsSet reports whether there is a format.
func (f Format) IsSet() bool { return f.Name != "" && !strings.EqualFold(f.Name, noFormat) }

func (f Format) encodesValues() bool { return strings.EqualFold(f.Name, sniff.Registry) }

// keyFormat returns nil for keys that are text.
func (f Format) keyFormat() (*typedkey.Format, error) {
	if f.KeyFormat == "" || strings.EqualFold(f.KeyFormat, textKeys) {
		return nil, nil
	}
	format, err := typedkey.ParseFormat(f.KeyFormat)
	if err != nil {
		return nil, fmt.Errorf("--key-format: %w", err)
	}
	return &format, nil
}

func (f Format) apply(view *catalog.View) error {
	keys, err := f.keyFormat()
	if err != nil {
		return err
	}
	view.AnyEncoding, view.Writing = f.Writing.AnyEncoding, catalog.Shape{}
	addSettings(view.Writing, f.Writing.settings())
	var config registry.Config
	if f.IsSet() {
		f.Name, f.RawKeys = strings.ToLower(f.Name), f.RawKeys || keys != nil
		if config, err = f.check(); err != nil {
			return err
		}
		addSettings(view.Shape, map[string]string{
			catalog.ShapeFormat: f.Name, "registry": strings.TrimRight(f.Registry, "/"), "registry-ids": f.RegistryIDs, "raw-keys": textIf(f.RawKeys && keys == nil),
			"key-columns": strings.Join(f.KeyColumns, ","), "unwrapped": textIf(f.Unwrapped), "null-keys": textIf(f.NullKeys), "toast-placeholder": f.Placeholder,
		})
	} else if keys == nil {
		return nil
	}
	var ofKeys table.Mapping
	if keys != nil {
		view.Shape[shapeKeyFormat], ofKeys = keys.String(), keys.Mapping()
		view.SpellKey = func(text string) (string, error) {
			key, err := keys.Key(text)
			if err != nil {
				return "", err
			}
			return keys.Text(key)
		}
	}
	view.Format = func(lg log.Log, dir string) (table.Mapping, io.Closer, error) {
		mapping, closer, err := f.open(config, lg, dir)
		return mapping.Then(ofKeys), closer, err
	}
	if !f.IsSet() || f.encodesValues() && config.URL != "" {
		view.Encoder = func(name string) (catalog.Encoder, error) { return f.newEncoder(name, config, keys) }
	}
	return nil
}

func (f Format) check() (registry.Config, error) {
	switch {
	case !slices.Contains(FormatNames, f.Name):
		return registry.Config{}, fmt.Errorf("%.40q is not a format; give debezium, registry or none", f.Name)
	case f.Name != sniff.Debezium && (f.NullKeys || f.Unwrapped || f.Placeholder != ""):
		return registry.Config{}, errors.New("--null-keys, --unwrapped and --toast-placeholder are for --format debezium alone")
	}
	return f.registryConfig()
}

func addSettings(shape catalog.Shape, settings map[string]string) {
	for name, value := range settings {
		if value != "" {
			shape[name] = value
		}
	}
}

func textIf(set bool) string {
	if set {
		return "true"
	}
	return ""
}

func (f Format) registryConfig() (config registry.Config, err error) {
	config = registry.Config{RawKeys: f.RawKeys, KeyColumns: f.KeyColumns, IDs: registry.IDs(f.RegistryIDs)}
	if region, ok := strings.CutPrefix(f.Registry, "glue://"); ok {
		cfg, err := awsconfig.LoadDefaultConfig(context.Background(), awsconfig.WithRegion(strings.TrimRight(region, "/")))
		if err == nil {
			config.Glue, err = glue.New(cfg)
		}
		return config, err
	} else if f.Registry == "" {
		return config, nil
	}
	// The URL shows in a table's shape, and the errors of url.Parse repeat it.
	switch address, err := url.Parse(f.Registry); {
	case strings.Contains(f.Registry, "@"):
		return config, errors.New("--registry cannot carry credentials; give --registry-username and --registry-password-file")
	case err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "" || strings.ContainsAny(f.Registry, "?#,"):
		return config, errors.New("--registry is one URL, http://host:port, https://host:port or glue://REGION, with no parameters")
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
	opts := debezium.Options{RawKeys: f.RawKeys, KeyColumns: f.KeyColumns, NullKeys: f.NullKeys, Unwrapped: f.Unwrapped, Placeholder: f.Placeholder}
	switch schemas, hasSchemas := lg.(log.SchemaSource); {
	case !f.IsSet():
		return table.Mapping{}, nil, nil
	case f.Registry != "":
		config.Dir = dir
	case hasSchemas:
		config.Schemas = schemas
	case f.Name == sniff.Debezium:
		return debezium.Mapping(opts), nil, nil
	default:
		return table.Mapping{}, nil, errors.New("--format registry needs --registry URL, since only a Pulsar topic has schemas of its own")
	}
	decoder, err := registry.Open(config)
	if err != nil {
		return table.Mapping{}, nil, err
	}
	if f.Name == sniff.Debezium {
		opts.Registry = decoder
		return debezium.Mapping(opts), decoder, nil
	}
	return decoder.Mapping(), decoder, nil
}
