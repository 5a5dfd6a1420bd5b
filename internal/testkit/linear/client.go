package linear

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"strconv"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/statestore"
	"github.com/tabled/tabled/table"
)

// client is what a service would hold: a view, a writer and a store.
type client struct {
	view   *table.View[string]
	writer *table.Writer[string]
	states *statestore.Store
}

func openClient(ctx context.Context, logs Logs) (*client, error) {
	view, err := table.Open(ctx, logs.Table, table.String(), table.Options{})
	if err != nil {
		return nil, err
	}
	states, err := statestore.Open(ctx, statestore.Config{Cluster: logs.State})
	if err != nil {
		return nil, errors.Join(err, view.Close())
	}
	return &client{view, table.NewWriter(logs.Table, table.String(), table.WriterOptions{}), states}, nil
}

func (c *client) do(ctx context.Context, op Op) Result {
	ctx, cancel := context.WithTimeout(ctx, op.Timeout)
	defer cancel()
	var result Result
	var err error
	switch {
	case op.Kind == ReadRows:
		result.Rows, err = c.readRows(ctx, op.Object)
	case op.Kind == CountInRow:
		result.Count, err = c.countInRow(ctx, op)
	case op.Kind == CountInState:
		result.Count, err = c.countInState(ctx, op)
	case op.Kind == GetState:
		result, err = c.getState(ctx, op.Object)
	case op.Kind.onTable():
		err = c.writeRows(ctx, op)
	default:
		result.Version, err = c.writeState(ctx, op)
	}
	switch {
	case err == nil:
		result.Outcome = OK
		return result
	case errors.Is(err, log.ErrUnknownOutcome):
		return Result{Outcome: Unknown, Error: err.Error()}
	case errors.Is(err, table.ErrConflict):
		return Result{Outcome: Conflict}
	}
	broken := errors.Is(err, log.ErrCorrupt) || errors.Is(err, log.ErrFormat) || errors.Is(err, log.ErrRefused)
	return Result{Outcome: Failed, Error: err.Error(), Broken: broken}
}

func (c *client) readRows(ctx context.Context, group string) (map[string]Row, error) {
	if err := c.view.Refresh(ctx); err != nil {
		return nil, err
	}
	rows, prefix := map[string]Row{}, group+"/"
	for row, err := range c.view.Scan(ctx, table.Range{Prefix: prefix}) {
		if err != nil {
			return nil, err
		}
		rows[row.Key[len(prefix):]] = Row{row.Value, row.Version.String()}
	}
	return rows, nil
}

func (c *client) writeRows(ctx context.Context, op Op) (err error) {
	prefix := op.Object + "/"
	patch, conditions := table.Patch[string]{Set: map[string]string{}}, map[string]table.Condition{}
	var key string // the only one, except in a patch
	for name, row := range op.If {
		key = prefix + name
		conditions[key] = table.IfAbsent()
		if row != (Row{}) {
			version, err := log.ParseEventID(row.Version)
			if err != nil {
				return err
			}
			conditions[key] = table.IfVersion(version)
		}
	}
	for name, value := range op.Set {
		patch.Set[prefix+name] = value
	}
	for _, name := range op.Delete {
		patch.Delete = append(patch.Delete, prefix+name)
	}
	switch op.Kind {
	case PutIf:
		_, err = c.writer.PutIf(ctx, c.view, key, patch.Set[key], conditions[key])
	case DeleteIf:
		_, err = c.writer.DeleteIf(ctx, c.view, key, conditions[key])
	default:
		_, err = c.writer.PatchIf(ctx, c.view, patch, conditions)
	}
	return err
}

func (c *client) getState(ctx context.Context, name string) (Result, error) {
	state, err := c.states.Component(name).Get(ctx, statestore.Cluster)
	result := Result{Version: state.Version, Rows: map[string]Row{}}
	for key, value := range state.Values {
		result.Rows[key] = Row{Value: value}
	}
	return result, err
}

func (c *client) writeState(ctx context.Context, op Op) (int64, error) {
	component, patch := c.states.Component(op.Object), statestore.Patch{}
	for key, value := range op.Set {
		patch[key] = &value
	}
	for _, key := range op.Delete {
		patch[key] = nil
	}
	switch op.Kind {
	case SetState:
		return component.Set(ctx, statestore.Cluster, op.Set)
	case ReplaceState:
		return component.Replace(ctx, statestore.Cluster, op.Version, op.Set)
	case ClearState:
		return component.Clear(ctx, statestore.Cluster)
	case PatchState:
		return component.Patch(ctx, statestore.Cluster, patch)
	case PatchStateIf:
		return component.PatchIf(ctx, statestore.Cluster, op.Version, patch)
	case RemoveStateIf:
		return 0, component.RemoveIf(ctx, statestore.Cluster, op.Version)
	}
	return 0, fmt.Errorf("no call is named %q", op.Kind)
}

// tally is a counter: its total, and the last step of each writer.
type tally map[string]string

func (t tally) number(key string) int {
	n, _ := strconv.Atoi(t[key]) // absent is zero
	return n
}

func (t tally) total() int { return t.number("total") }

// add counts op's step, unless that has been done.
func (t tally) add(op Op) (added bool) {
	writer := strconv.Itoa(op.Writer)
	if t.number(writer) >= op.Step {
		return false
	}
	t[writer], t["total"] = strconv.Itoa(op.Step), strconv.Itoa(t.total()+1)
	return true
}

var errCounted = errors.New("counted already")

func (c *client) countInRow(ctx context.Context, op Op) (total int, err error) {
	_, err = c.writer.Update(ctx, c.view, op.Object, func(text string, _ bool) (string, bool, error) {
		fields, err := url.ParseQuery(text)
		if err != nil {
			return "", false, err
		}
		t := tally{}
		for key := range fields {
			t[key] = fields.Get(key)
		}
		added := t.add(op)
		if total = t.total(); !added {
			return "", false, errCounted
		}
		for key, value := range t {
			fields.Set(key, value)
		}
		return fields.Encode(), true, nil
	})
	if errors.Is(err, errCounted) {
		err = nil
	}
	return total, err
}

func (c *client) countInState(ctx context.Context, op Op) (int, error) {
	component := c.states.Component(op.Object)
	state, err := component.Get(ctx, statestore.Cluster)
	if err != nil {
		return 0, err
	}
	t := tally{}
	if maps.Copy(t, state.Values); t.add(op) {
		_, err = component.Replace(ctx, statestore.Cluster, state.Version, t)
	}
	return t.total(), err
}
