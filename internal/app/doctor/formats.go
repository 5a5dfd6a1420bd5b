package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tabled/tabled/internal/engine/sniff"
)

// freshTopic is the cure for what cannot be mended in the log.
const freshTopic = "fill a new topic from the source, as Debezium does with a new topic.prefix and a snapshot, and move the readers to it"

func (e *examination) formatNotSet() []Finding {
	c := e.census
	f := Finding{Code: FormatNotSet, Severity: Warning}
	flags := c.poll.Flags()
	if !slices.Contains(flags, "--format") {
		flags = []string{"--format", c.format()}
	}
	switch c.format() {
	case sniff.Debezium:
		f.Count = c.debezium
		f.Problem = "Most rows look like Debezium's, but are not read as such. A lookup by the primary key finds nothing, " +
			"a value may be a change event and not the row, and a deleted row may stay."
	case sniff.Registry:
		f.Count = c.registry
		f.Problem = "Most rows look like a schema registry's wire format, but the table has no format, so they are read as raw bytes."
	default:
		return nil
	}
	f.Cure = "In a daemon, set the table's format in the configuration file. On the command line, read it and run doctor with " + strings.Join(flags, " ")
	return []Finding{f}
}

func (e *examination) truncated() []Finding {
	s := e.census.rowless[truncate]
	if s.count == 0 {
		return nil
	}
	return []Finding{{
		Code: Truncated, Severity: Danger, Count: s.count,
		Problem: fmt.Sprintf("The database table was emptied by TRUNCATE, says the event at %v. No delete is sent for its rows, so they are still in the log. "+
			"A view with the Debezium format stops there, and any other keeps them.", s.first),
		Cure: "From now on, empty the table with DELETE. To be rid of the old rows, " + freshTopic + ".",
	}}
}

func (e *examination) nullKeys() []Finding {
	s := e.census.rowless[nullKey]
	if s.count == 0 {
		return nil
	}
	return []Finding{{
		Code: NullKeyDeletes, Severity: Danger, Count: s.count,
		Problem: fmt.Sprintf("The log has %s whose key has a null column, the first at %v. A database sends that for a key column outside the table's "+
			"replica identity, so the deleted row stays under its own key. A view stops there.", plural(s.count, "delete"), s.first),
		Cure: "Run ALTER TABLE ... REPLICA IDENTITY FULL. Then " + freshTopic + ". If rows really have such keys, read the table with --null-keys",
	}}
}

func (e *examination) stops() []Finding {
	s := e.census.rowless[stop]
	if s.count == 0 {
		return nil
	}
	return []Finding{{
		Code: MappingStops, Severity: Danger, Count: s.count,
		Problem: fmt.Sprintf("The format fails on %s, and a view stops at such a record. At %v it says %s. This report leaves them out.",
			plural(s.count, "record"), s.first, s.detail),
		Cure: "Check that the format and its registry are the ones that the producer uses. If the record itself is wrong, " + freshTopic + ".",
	}}
}

func (e *examination) toast() []Finding {
	t := &e.census.toast
	if t.count == 0 {
		return nil
	}
	return []Finding{{
		Code: ToastPlaceholders, Severity: Danger, Count: t.count,
		Problem: fmt.Sprintf("Debezium's placeholder stands for a column's value in %s, such as %s. PostgreSQL, SQL Server and Oracle do not send a large value "+
			"that an update leaves alone. The Debezium format makes such a row unreadable; without it, the placeholder passes for the value.", plural(t.count, "row"), t),
		Cure: "Add ReselectColumnsPostProcessor to the connector, or on PostgreSQL run ALTER TABLE ... REPLICA IDENTITY FULL. " +
			"Then have these rows sent again, by an update or an incremental snapshot.",
	}}
}

func (e *examination) unreadable() []Finding {
	t := &e.census.unreadable
	if t.count == 0 {
		return nil
	}
	return []Finding{{
		Code: UnreadableRows, Severity: Danger, Count: t.count,
		Problem: fmt.Sprintf("The format cannot read the latest record of %s, such as %s. A read of such a row fails, and no index finds it.", plural(t.count, "row"), t),
		Cure:    "Check that the format and its registry are the ones that the producer uses. If they are, have the producer write these rows again, or delete them.",
	}}
}

func (e *examination) keyShapes() []Finding {
	if conflict, found := e.census.keyShapes.Conflict(); found {
		cure := sentence(conflict.Cure())
		if obstacle := e.obstacle(); obstacle != "" && conflict.SharedParts() != nil {
			cure += "\nThe repair is refused for now, since " + obstacle + "."
		}
		return []Finding{{Code: MixedKeyShapes, Severity: Danger, Count: conflict.Old.Rows, Problem: sentence(conflict.Problem()) + " A view refuses reads.", Cure: cure}}
	} else if !e.mixedShapes() {
		return nil
	}
	uses := e.census.shapes.inUse()
	var count int64
	var older []string
	for _, u := range uses[1:] {
		if count += u.values; len(older) == maxExamples {
			continue
		}
		text := u.text
		if text == uses[0].text {
			text += ", with another name, default or option"
		}
		older = append(older, fmt.Sprintf("%s (%s)", text, plural(u.values, "value")))
	}
	effect := "Without a format, one row can be in the table twice, and a deleted one stays."
	if e.Mapping.Map != nil {
		effect = "The format joins keys whose parts have equal values, but a deleted row comes back once its tombstone is purged, and some may have already."
	}
	return []Finding{{
		Code: MixedKeyShapes, Severity: Danger, Count: count,
		Problem: fmt.Sprintf("The latest keys are %s, but older ones are %s. A key column was widened or renamed, or the key's serializer changed. "+
			"That changes a key's bytes, so updates and tombstones miss the older record. %s", uses[0].text, strings.Join(older, " and "), effect),
		Cure: "Give keys a form that lasts, such as by ExtractField$Key with StringConverter. Then " + freshTopic + ". " +
			"Until then, run doctor with the format and --delete-older-sources more often than tombstones are purged.",
	}}
}

func (e *examination) noPrimaryKey() []Finding {
	s := e.census.rowless[keylessChange]
	if s.count == 0 {
		return nil
	}
	return []Finding{{
		Code: NoPrimaryKey, Severity: Danger, Count: s.count,
		Problem: fmt.Sprintf("The log has %s with no key, as Debezium sends for a table without a primary key. They are in no row.", plural(s.count, "change event")),
		Cure:    "Add a primary key, or name unique columns in the connector's message.key.columns. Then take a new snapshot. Or read the table with --key-columns, if the events hold whole rows.",
	}}
}
