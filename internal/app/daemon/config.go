package daemon

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/spf13/pflag"

	"github.com/tabled/tabled/internal/app/backend"
	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/credential"
	"github.com/tabled/tabled/internal/app/shape"
	"github.com/tabled/tabled/log"
)

const configVersion = "1"

// TableConfig is what the config file says of one table.
type TableConfig struct {
	// where is its log, unless that is the daemon's. The daemon's credentials
	// never go there; security does.
	where    string
	security backend.Security
	// view holds the options that differ from the daemon's, as
	// table.OptionsFromMap takes them.
	view map[string]string
	// shape has the settings that shapeSettings names, and any indexes.
	shape         shape.Flags
	shapeSettings []string
}

// section is a TOML table, as the parser gives one of unknown keys.
type section = map[string]any

// readConfig returns the tables of a config file, and sets from it each
// flag that is not yet set. With no path, it returns no tables.
func readConfig(path string, flags *pflag.FlagSet) (map[string]TableConfig, error) {
	if path == "" {
		return map[string]TableConfig{}, nil
	}
	text, err := credential.Source{Name: "--config", File: path}.Text()
	if err != nil {
		return nil, err
	}
	tables, err := ParseConfig(text, flags)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return tables, nil
}

// ParseConfig returns the tables of a config file's text, and sets from it each flag that
// is not yet set.
func ParseConfig(text string, flags *pflag.FlagSet) (map[string]TableConfig, error) {
	var file section
	if err := toml.Unmarshal([]byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)), &file); err != nil {
		if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
			// The parser's own words may quote a secret.
			line, column := syntax.Position()
			return nil, fmt.Errorf(`line %d, column %d is not TOML; write name = "value" once for each name, and a path with backslashes in 'single quotes'`, line, column)
		}
		return nil, err
	}
	if len(file) == 0 {
		// A file that lost its contents must not pass for one that asks for no token.
		return nil, errors.New("the file has no settings; restore it, or drop --config")
	}
	if version, ok := file["version"]; ok && fmt.Sprint(version) != configVersion {
		return nil, fmt.Errorf("%w: this tabled reads only version = %s", log.ErrFormat, configVersion)
	}
	sections, ok := file["tables"].(section)
	if !ok && file["tables"] != nil {
		return nil, errors.New("tables is not a set of sections; write [tables.NAME] for each")
	}
	tables := map[string]TableConfig{}
	for _, name := range slices.Sorted(maps.Keys(sections)) {
		var err error
		if tables[name], err = parseTableConfig(name, sections[name]); err != nil {
			return nil, fmt.Errorf("[tables.%.250s]: %w", name, err)
		}
	}
	delete(file, "version")
	delete(file, "tables")
	return tables, setFlags(flags, file, "the settings are the flags in `tabled help serve` and `tabled help security`")
}

// ViewSettings are the options that a table may have of its own.
var ViewSettings = []string{"dir", "memory-budget", "cache-bytes", "partition-refresh", "max-staleness", "start-offline", "allow-partial", "partitioner"}

func parseTableConfig(name string, value any) (TableConfig, error) {
	settings, ok := value.(section)
	if !ok {
		return TableConfig{}, errors.New("this is not a section; write [tables.NAME], and its settings below")
	}
	if err := catalog.CheckName(backend.TableName("", name)); err != nil {
		return TableConfig{}, err
	}
	c := TableConfig{view: map[string]string{}}
	var err error
	if c.shape, c.shapeSettings, err = parseTableShape(settings); err != nil {
		return TableConfig{}, err
	}
	flags := pflag.NewFlagSet(name, pflag.ContinueOnError)
	c.security.Register(flags)
	flags.StringVar(&c.where, "log", "", "")
	for _, setting := range ViewSettings {
		flags.Func(setting, "", func(value string) error { c.view[setting] = value; return nil })
	}
	if err := setFlags(flags, settings, "a table takes log, format and its options, indexes, subset, "+strings.Join(ViewSettings, ", ")+" and the flags in `tabled help security`"); err != nil {
		return TableConfig{}, err
	}
	if c.where == "" && flags.Changed("log") {
		return TableConfig{}, errors.New("log is empty; drop it to use the daemon's")
	}
	if c.where == "" && len(settings) > len(c.view) {
		if c.security.KafkaConfig == "" {
			return TableConfig{}, errors.New("log is missing; a table with security settings of its own needs a log of its own")
		}
		c.where = "kafka://"
	}
	return c, nil
}

// setFlags sets those flags that are not set yet.
func setFlags(flags *pflag.FlagSet, settings section, known string) error {
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		flag := flags.Lookup(name)
		if _, nested := settings[name].(section); nested {
			return fmt.Errorf(`unknown section %.80q; write [tables.NAME], with quotes around a name that has dots, as in [tables."shop.orders"]`, name)
		} else if flag == nil || name == "config" || name == "help" {
			return fmt.Errorf("unknown setting %.80q; %s", name, known)
		}
		if name == "subset" {
			text, err := subsetText(settings[name])
			if err != nil {
				return err
			}
			settings[name] = text
		}
		values, isList := settings[name].([]any)
		if !isList {
			values = []any{settings[name]}
		} else if kind := flag.Value.Type(); kind != "stringSlice" && kind != "stringToString" {
			return fmt.Errorf("%s takes one value, not a list", name)
		}
		if flag.Changed {
			continue
		}
		for _, value := range values {
			text, ok := settingText(value)
			if !ok {
				return fmt.Errorf("%s is not text, a whole number, true or false; put it in quotes", name)
			}
			if err := flags.Set(name, text); err != nil {
				return fmt.Errorf("%s is not a %s", name, flag.Value.Type())
			}
		}
	}
	return nil
}

func settingText(value any) (string, bool) {
	switch v := value.(type) {
	case string:
		return v, true
	case bool:
		return strconv.FormatBool(v), true
	case int64:
		return strconv.FormatInt(v, 10), true
	}
	return "", false
}
