package debezium

import (
	"errors"
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/tabled/tabled/format/internal/keytext"
	"github.com/tabled/tabled/internal/logio/framing"
)

// columns renders the row that a change sets. An update that leaves a column out cannot be
// filled in from the older row, since compaction removes that.
func (m *mapper) columns(c change) ([]byte, error) {
	row := make([]byte, 0, len(c.after.Raw)+len(c.after.Raw)/4)
	var err error
	count := 0
	c.after.ForEach(func(name, v gjson.Result) bool {
		if c.unwrapped && name.Str == deletedColumn {
			return true
		}
		s := c.schema.field(name.Str)
		if c.hasCells {
			v, s, err = c.cell(name.Str, v, s)
		} else if v.Type == gjson.Null && c.isUpdate && s != nil && s.isLarge && c.omitsLarge() && member(c.before, name.Str).Type == gjson.Null {
			err = c.errLeftOut(name.Str)
		}
		if err == nil && m.placeholder.matches(v) {
			err = fmt.Errorf("column %q is not in the log, which holds %w: %s", name.Str, framing.ErrPlaceholder, c.cure())
		}
		if err != nil {
			return false
		}
		row = append(append(append(row, "{,"[min(count, 1)]), name.Raw...), ':')
		count++
		if row, err = s.render(row, v); err != nil {
			err = fmt.Errorf("column %q: %w", name.Str, err)
		}
		return err == nil
	})
	switch {
	case err != nil:
		return nil, err
	case count == 0:
		return nil, errors.New("the row has no columns")
	case c.isUpdate && c.before.IsObject():
		err = c.checkWhole(count)
	}
	return append(row, '}'), err
}

// cell takes the wrapping off a column. An update has null in place of one that it left alone.
func (c *change) cell(name string, v gjson.Result, s *schema) (gjson.Result, *schema, error) {
	value, set, wrapped := keytext.Cell(v)
	if !wrapped && c.connector() == "scylla" && member(v, "value").Exists() {
		value, set, wrapped = member(v, "value"), true, true
	}
	switch {
	case c.isUpdate && (v.Type == gjson.Null || wrapped && !set):
		return v, s, c.errLeftOut(name)
	case wrapped:
		return value, s.field("value"), nil
	}
	return v, s, nil
}

// hasCells reports whether a row's columns are wrapped, which the first that is not null tells.
func hasCells(row gjson.Result) (wrapped bool) {
	row.ForEach(func(_, v gjson.Result) bool {
		_, _, wrapped = keytext.Cell(v)
		return v.Type == gjson.Null
	})
	return wrapped
}

// checkWhole fails if an update's old row has a column that the new one, of count, lacks.
func (c *change) checkWhole(count int) (err error) {
	c.before.ForEach(func(_, _ gjson.Result) bool { count--; return true })
	if count < 0 {
		c.before.ForEach(func(name, _ gjson.Result) bool {
			if !member(c.after, name.Str).Exists() {
				err = c.errLeftOut(name.Str)
			}
			return err == nil
		})
	}
	return err
}

func (c *change) errLeftOut(column string) error {
	return fmt.Errorf("column %q is not in the log, since the update was partial: %s", column, c.cure())
}

// omitsLarge reports whether the connector may send null for a large column that has not changed.
func (c *change) omitsLarge() bool { return c.connector() == "sqlserver" || c.connector() == "oracle" }

func (c *change) connector() string { return member(c.source, "connector").Str }

// cure tells how to get whole rows from the change's connector.
func (c *change) cure() string {
	const reselect = "ReselectColumnsPostProcessor"
	setting := "set the table's REPLICA IDENTITY to FULL or use " + reselect
	switch c.connector() {
	case "postgresql":
	case "sqlserver":
		setting = "add " + reselect + " to the connector"
	case "oracle":
		setting = "set lob.enabled=true and add " + reselect + " to the connector"
	case "mysql", "mariadb":
		setting = "set binlog_row_image=FULL, for full row images"
	case "yugabytedb":
		setting = "have the stream send full row images, with the before-image mode ALL or REPLICA IDENTITY FULL"
	case "mongodb":
		setting = "set capture.mode=change_streams_update_full"
	default:
		setting = "have the connector send full row images, as by " + reselect + " or PostgreSQL's REPLICA IDENTITY FULL"
	}
	return setting + ", then update or snapshot the row"
}
