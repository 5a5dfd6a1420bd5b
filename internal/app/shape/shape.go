// Package shape holds the flags that decide what a view holds: its format, its
// indexes and its subset. It is the one package of the command that knows
// the formats.
package shape

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/table"
)

// The values that ask for a plain view outright.
const (
	noFormat      = "none"
	allPartitions = "all"
	textKeys      = "string"
)

const shapeKeyFormat = "key-format"

// Flags say what a view holds. The zero value is a plain view.
type Flags struct {
	Format Format
	// Indexes are each NAME=FIELD, or FIELD.
	Indexes []string
	Subset  string
}

// Register adds the flags that fill f, except for [Credentials].
func (f *Flags) Register(flags *pflag.FlagSet) {
	f.Format.Register(flags)
	flags.StringSliceVar(&f.Indexes, "index", nil, "index a JSON field, as `NAME=FIELD` or FIELD, such as city=address.city; repeat it for more")
	flags.StringVar(&f.Subset, "subset", "", "hold only the `LIST` of partitions, such as 0,2,4-7 (default "+allPartitions+")")
}

// IsZero reports whether the flags ask for nothing.
func (f Flags) IsZero() bool {
	return f.Format.Name+f.Format.KeyFormat == "" && f.Format.Writing == (Writing{}) && len(f.Indexes) == 0 && f.Subset == ""
}

// IndexName is the name in a [catalog.Shape] of an index's field.
func IndexName(index string) string { return catalog.ShapeIndex + index }

// View returns a view with the flags' shape, and with opts for the rest.
func (f Flags) View(opts table.Options) (catalog.View, error) {
	view := catalog.View{Options: opts, Shape: catalog.Shape{}}
	if err := f.Format.apply(&view); err != nil {
		return view, err
	}
	if err := f.applyIndexes(&view); err != nil {
		return view, err
	}
	if f.Subset == "" || strings.EqualFold(f.Subset, allPartitions) {
		return view, nil
	}
	subset, err := table.OptionsFromMap(map[string]string{"subset": f.Subset})
	if err != nil {
		return view, fmt.Errorf("--subset: %w", cmp.Or(errors.Unwrap(err), err))
	}
	if view.Subset = subset.Subset; view.Subset != nil {
		view.Shape[catalog.ShapeSubset] = PartitionsText(view.Subset)
	}
	return view, nil
}

func (f Flags) applyIndexes(view *catalog.View) error {
	for _, spec := range f.Indexes {
		name, field, named := strings.Cut(spec, "=")
		if name, field = strings.TrimSpace(name), strings.TrimSpace(field); !named {
			field = name
		}
		index := table.JSONIndex(name, field)
		switch earlier := view.Shape[IndexName(name)]; {
		case catalog.CheckName(name) != nil || strings.Contains(name, "/"):
			return fmt.Errorf("%.80q is not an index's name; use a-z, A-Z, 0-9, '.', '_' and '-', as in --index city=address.city", name)
		case index.Terms == nil:
			return fmt.Errorf("the index %q has the field %.80q; give a path such as address.city", name, field)
		case earlier == "":
			view.Shape[IndexName(name)], view.Indexes = field, append(view.Indexes, index)
		case earlier != field:
			return fmt.Errorf("the index %q is given two fields; give each a name of its own", name)
		}
	}
	return nil
}

// Check returns an error unless a table's shape has all that the flags ask for.
// Only a daemon's can lack any.
func (f Flags) Check(name string, has catalog.Shape) error {
	view, err := f.View(table.Options{})
	if err != nil {
		return err
	}
	wants := view.Shape
	maps.Copy(wants, view.Writing)
	for setting, given := range map[string]string{catalog.ShapeFormat: f.Format.Name, shapeKeyFormat: f.Format.KeyFormat, catalog.ShapeSubset: f.Subset} {
		if given != "" && wants[setting] == "" {
			wants[setting] = ""
		}
	}
	var differences []string
	for _, setting := range slices.Sorted(maps.Keys(wants)) {
		if wants[setting] != has[setting] {
			differences = append(differences, fmt.Sprintf("%s is %s there, not %s", setting, describe(has[setting]), describe(wants[setting])))
		}
	}
	if differences == nil {
		return nil
	}
	return errors.New("a daemon serves " + strconv.Quote(name) + " with other settings: " + strings.Join(differences, "; ") +
		"\ndrop them from the flags and TABLED_ variables, or give them to `tabled serve`")
}

func describe(value string) string {
	if value == "" {
		return "unset"
	}
	return strconv.Quote(value)
}

// PartitionsText writes partitions, which are in order, as --subset takes them.
func PartitionsText(partitions []int) string {
	var runs []string
	for first := 0; first < len(partitions); {
		last := first
		for last+1 < len(partitions) && partitions[last+1] == partitions[last]+1 {
			last++
		}
		run := strconv.Itoa(partitions[first])
		if last > first {
			run += "-" + strconv.Itoa(partitions[last])
		}
		runs, first = append(runs, run), last+1
	}
	return strings.Join(runs, ",")
}
