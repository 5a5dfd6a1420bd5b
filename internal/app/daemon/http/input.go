package http

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tabled/tabled/internal/app/daemon/api"
)

// input says how a request fills a handler's struct. A field with the tag path,
// query or header is a parameter: a string, a bool or an int. The field Body is
// the body in JSON, which may be left out if it is a pointer.
type input struct {
	schemas huma.Registry
	params  []param
	body    *reflect.StructField
}

type param struct {
	*huma.Param
	field    []int
	fallback string
}

func inputOf[In any](schemas huma.Registry) input {
	in := input{schemas: schemas}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[In]()) {
		if field.Name == "Body" {
			in.body = &field
		}
		for _, place := range []string{"path", "query", "header"} {
			if name := field.Tag.Get(place); name != "" {
				schema := huma.SchemaFromField(schemas, field, "")
				described := &huma.Param{Name: name, In: place, Required: place == "path", Description: schema.Description, Schema: schema}
				in.params = append(in.params, param{described, field.Index, field.Tag.Get("default")})
			}
		}
	}
	return in
}

func (in input) needsBody() bool { return in.body.Type.Kind() != reflect.Pointer }

// read fills a struct of the type that in was made from.
func (in input) read(c *call, into reflect.Value) error {
	for name := range c.query {
		if !slices.ContainsFunc(in.params, func(p param) bool { return p.In == "query" && p.Name == name }) {
			return fmt.Errorf("query.%.80s: unknown query parameter", name)
		}
	}
	for _, p := range in.params {
		if err := in.set(p, into.FieldByIndex(p.field), p.text(c)); err != nil {
			return fmt.Errorf("%s.%s: %w", p.In, p.Name, err)
		}
	}
	switch {
	case in.body == nil:
	case len(c.body) > 0:
		if err := api.Unmarshal(c.body, into.FieldByIndex(in.body.Index).Addr().Interface()); err != nil {
			return fmt.Errorf("body: %.300s", err.Error())
		}
	case in.needsBody():
		return errors.New("request body is required")
	}
	return nil
}

func (p param) text(c *call) string {
	switch p.In {
	case "path":
		return c.r.PathValue(p.Name)
	case "query":
		return cmp.Or(c.query.Get(p.Name), p.fallback)
	}
	return c.r.Header.Get(p.Name)
}

func (in input) set(p param, field reflect.Value, text string) error {
	switch {
	case text == "" && p.Required:
		return errors.New("required path parameter is missing")
	case text == "":
		return nil
	case field.Kind() == reflect.Bool:
		on, err := strconv.ParseBool(text)
		if err != nil {
			return errors.New("invalid boolean; write true or false")
		}
		field.SetBool(on)
	case field.Kind() == reflect.Int:
		n, err := strconv.Atoi(text)
		if err != nil {
			return errors.New("invalid integer")
		}
		field.SetInt(int64(n))
	default:
		field.SetString(text)
	}
	if p.Schema.Enum == nil && p.Schema.Minimum == nil && p.Schema.Maximum == nil {
		return nil
	}
	var result huma.ValidateResult
	huma.Validate(in.schemas, p.Schema, huma.NewPathBuffer(nil, 0), huma.ModeWriteToServer, field.Interface(), &result)
	if detail, ok := errors.AsType[*huma.ErrorDetail](errors.Join(result.Errors...)); ok {
		return errors.New(detail.Message)
	}
	return nil
}
