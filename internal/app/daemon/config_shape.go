package daemon

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tabled/tabled/internal/app/shape"
)

// parseTableShape takes the settings of a view's shape out of a table's section.
func parseTableShape(settings section) (own shape.Flags, given []string, err error) {
	flags := pflag.NewFlagSet("shape", pflag.ContinueOnError)
	own.Format.Register(flags)
	own.Format.Writing.Register(flags)
	own.Format.Credentials.Register(flags)
	flags.StringVar(&own.Subset, "subset", "", "")
	taken := section{}
	for name, value := range settings {
		if flags.Lookup(name) != nil {
			taken[name] = value
			delete(settings, name)
		}
	}
	if err := setFlags(flags, taken, ""); err != nil {
		return own, nil, err
	}
	if indexes, ok := settings["indexes"]; ok {
		delete(settings, "indexes")
		own.Indexes, err = parseIndexes(indexes)
	}
	return own, slices.Collect(maps.Keys(taken)), err
}

// parseIndexes returns a list that is not nil, so that an empty section stands
// in for the daemon's indexes too.
func parseIndexes(value any) ([]string, error) {
	fields, ok := value.(section)
	if !ok {
		return nil, errors.New(`indexes is not a section; write [tables.NAME.indexes], and name = "field" below`)
	}
	specs := []string{}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		field, ok := fields[name].(string)
		if !ok || strings.Contains(name, "=") {
			return nil, fmt.Errorf(`the index %.80q is not like city = "address.city"; a name with dots needs quotes`, name)
		}
		specs = append(specs, name+"="+field)
	}
	return specs, nil
}

// subsetText returns a list of partitions as the flag takes it.
func subsetText(value any) (string, error) {
	if text, ok := value.(string); ok {
		return text, nil
	}
	// A bare number could be meant as a count.
	list, _ := value.([]any)
	var texts []string
	for _, item := range list {
		text, _ := settingText(item)
		texts = append(texts, text)
	}
	if len(list) == 0 || slices.Contains(texts, "") {
		return "", errors.New(`subset lists the partitions to hold; write it like "0,2,4-7" or [0, 2]`)
	}
	return strings.Join(texts, ","), nil
}

// shapeOver returns the daemon's shape, with the table's own settings in their place.
func (c TableConfig) shapeOver(daemon shape.Flags) (shape.Flags, error) {
	f, own := daemon, c.shape
	has := func(setting string) bool { return slices.Contains(c.shapeSettings, setting) }
	if has("format") {
		f.Format = shape.Format{Name: own.Format.Name, Registry: daemon.Format.Registry, RegistryIDs: daemon.Format.RegistryIDs, Credentials: daemon.Format.Credentials}
	}
	// The daemon's credentials never go to another registry.
	if has("registry") {
		f.Format.Registry = own.Format.Registry
	}
	if has("registry") || own.Format.Credentials.IsSet() {
		f.Format.Credentials = own.Format.Credentials
	}
	for setting, take := range map[string]func(){
		"registry-ids":      func() { f.Format.RegistryIDs = own.Format.RegistryIDs },
		"raw-keys":          func() { f.Format.RawKeys = own.Format.RawKeys },
		"key-format":        func() { f.Format.KeyFormat = own.Format.KeyFormat },
		"key-columns":       func() { f.Format.KeyColumns = own.Format.KeyColumns },
		"null-keys":         func() { f.Format.NullKeys = own.Format.NullKeys },
		"unwrapped":         func() { f.Format.Unwrapped = own.Format.Unwrapped },
		"toast-placeholder": func() { f.Format.Placeholder = own.Format.Placeholder },
		"subject":           func() { f.Format.Writing.Subject = own.Format.Writing.Subject },
		"key-subject":       func() { f.Format.Writing.KeySubject = own.Format.Writing.KeySubject },
		"proto-message":     func() { f.Format.Writing.Message = own.Format.Writing.Message },
		"any-encoding":      func() { f.Format.Writing.AnyEncoding = own.Format.Writing.AnyEncoding },
		"subset":            func() { f.Subset = own.Subset },
	} {
		if has(setting) {
			take()
		}
	}
	if own.Indexes != nil {
		f.Indexes = own.Indexes
	}
	return f, f.Format.CheckGiven(c.shapeSettings)
}
