package shape

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tabled/tabled/internal/engine/sniff"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// SuggestRows is how many of a table's first rows [Suggest] needs.
const SuggestRows = 5

// Suggest returns a warning if most of a plain table's rows look like a format's, or else "".
func Suggest(name string, rows []table.Row[[]byte]) string {
	var poll sniff.Poll
	plain := 0
	for _, row := range rows {
		r := log.Record{Key: []byte(row.Key), Value: row.Value, Headers: row.Headers}
		if poll.Add(r); sniff.Format(r.Key, r.Value, r.Headers) == "" {
			plain++
		}
	}
	flags, what := poll.Flags(), "a schema registry's records"
	if 2*plain >= len(rows) || !slices.Contains(flags, "--format") {
		return ""
	} else if slices.Contains(flags, sniff.Debezium) {
		what = "Debezium's change events"
	}
	return fmt.Sprintf("%q seems to hold %s, so its keys and values are not those of the rows; give %s, to `tabled serve` if a daemon has the table, or --format none to read it as it is",
		name, what, strings.Join(flags, " "))
}

// FillIn returns the flags that `tabled doctor` has found, with the registry's address in
// place of the word that stands for it, if f has one.
func (f Format) FillIn(flags []string) []string {
	flags = slices.Clone(flags)
	if i := slices.Index(flags, "--registry"); i >= 0 && i+1 < len(flags) && f.Registry != "" && !strings.Contains(f.Registry, "@") {
		flags[i+1] = f.Registry
	}
	return flags
}
