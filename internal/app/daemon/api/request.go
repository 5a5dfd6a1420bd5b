package api

import (
	"fmt"
	"maps"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/table"
)

// CreateOf returns the body that asks for opts.
func CreateOf(opts catalog.CreateOptions) Create {
	c := Create{Partitions: opts.Partitions, Settings: opts.Settings}
	if opts.TombstoneRetention != 0 {
		c.TombstoneRetention = opts.TombstoneRetention.String()
	}
	return c
}

// Decode is the reverse of [CreateOf].
func (c Create) Decode() (opts catalog.CreateOptions, err error) {
	if opts.Partitions, opts.Settings = c.Partitions, c.Settings; c.Partitions < 0 || c.Partitions > maxPartitions {
		return opts, fmt.Errorf("a table has 1 to %d partitions, not %d", maxPartitions, c.Partitions)
	}
	if c.TombstoneRetention == "" {
		return opts, nil
	}
	if opts.TombstoneRetention, err = time.ParseDuration(c.TombstoneRetention); err != nil || opts.TombstoneRetention < 0 {
		return opts, fmt.Errorf("tombstone_retention is %.40q; write a time such as 24h or 90m", c.TombstoneRetention)
	}
	return opts, nil
}

// GetManyOf returns the body that asks for keys.
func GetManyOf(keys []string) GetMany {
	text, binary := splitNames(keys)
	return GetMany{Keys: text, KeysBase64: binary}
}

// Decode returns the keys of both forms.
func (g GetMany) Decode() []string { return joinNames(g.Keys, g.KeysBase64) }

func splitNames(names []string) (text []string, binary []Base64) {
	text = []string{}
	for _, name := range names {
		if utf8.ValidString(name) {
			text = append(text, name)
		} else {
			binary = append(binary, Base64(name))
		}
	}
	return text, binary
}

func joinNames(text []string, binary []Base64) []string {
	names := slices.Clone(text)
	for _, name := range binary {
		names = append(names, string(name))
	}
	return names
}

// PatchOf returns the body of a patch, with any conditions.
func PatchOf(patch table.Patch[[]byte], conditions map[string]table.Condition) Patch {
	p := Patch{Rows: []Pair{}}
	for _, key := range slices.Sorted(maps.Keys(patch.Set)) {
		value := patch.Set[key]
		if value == nil {
			value = []byte{}
		}
		p.Rows = append(p.Rows, PairOf(key, value))
	}
	for _, key := range patch.Delete {
		p.Rows = append(p.Rows, PairOf(key, nil))
	}
	for _, key := range slices.Sorted(maps.Keys(conditions)) {
		p.Conditions = append(p.Conditions, Condition{Key: KeyOf(key), Version: new(conditions[key])})
	}
	return p
}

// Decode is the reverse of [PatchOf]. It refuses a key that is there twice.
func (p Patch) Decode() (table.Patch[[]byte], map[string]table.Condition, error) {
	patch := table.Patch[[]byte]{Set: map[string][]byte{}}
	seen := map[string]bool{}
	for i, row := range p.Rows {
		key, value, err := row.Decode()
		switch {
		case err != nil:
			return patch, nil, fmt.Errorf("rows[%d]: %w", i, err)
		case seen[key]:
			return patch, nil, fmt.Errorf("rows[%d]: the key %.80q is there twice; keep one", i, key)
		case value == nil:
			patch.Delete = append(patch.Delete, key)
		default:
			patch.Set[key] = value
		}
		seen[key] = true
	}
	conditions := map[string]table.Condition{}
	for i, condition := range p.Conditions {
		key, err := condition.Decode()
		switch _, twice := conditions[key]; {
		case err != nil:
			return patch, nil, fmt.Errorf("conditions[%d]: %w", i, err)
		case twice:
			return patch, nil, fmt.Errorf("conditions[%d]: the key %.80q is there twice; keep one", i, key)
		case condition.Version == nil:
			return patch, nil, fmt.Errorf(`conditions[%d]: no version; give a row's, or "absent"`, i)
		}
		conditions[key] = *condition.Version
	}
	return patch, conditions, nil
}
