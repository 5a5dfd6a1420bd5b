package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/tabled/tabled/log"
)

// lookUp returns a subject's schema, with all that it refers to.
func (c *client) lookUp(ctx context.Context, subject Subject) (found answer, _ source, err error) {
	address := c.base + "/subjects/" + url.PathEscape(subject.Name)
	var body []byte
	if subject.Schema == "" {
		body, err = c.get(ctx, address+"/versions/latest", maxSchemaBytes)
	} else {
		body, err = c.findOrRegister(ctx, address, subject)
	}
	g := schemaFetch{client: c, seen: map[reference]bool{}, room: maxSchemaBytes, whole: true}
	if err == nil {
		found, err = g.addAnswer(ctx, reference{}, body)
	} else if errors.Is(err, errUnknown) {
		return found, source{}, fmt.Errorf("%w: %w in the registry at %s; name another subject, or register one", log.ErrRefused, ErrNoSchema, c.base)
	}
	switch {
	case err == nil && found.ID <= 0:
		err = fmt.Errorf("%s answered with no schema ID; check the URL", c.base)
	case err != nil && !errors.Is(err, log.ErrRefused) && !errors.Is(err, log.ErrDenied):
		err = transient(err)
	}
	return found, g.source, err
}

func (c *client) findOrRegister(ctx context.Context, address string, subject Subject) ([]byte, error) {
	request, err := json.Marshal(map[string]string{"schema": subject.Schema, "schemaType": typeOf(subject.Schema)})
	if err != nil {
		return nil, err
	}
	body, err := c.do(ctx, http.MethodPost, address, request, maxSchemaBytes)
	if !subject.Register || !errors.Is(err, errUnknown) {
		return body, err
	}
	if _, err := c.do(ctx, http.MethodPost, address+"/versions", request, maxSchemaBytes); err != nil {
		return nil, err
	}
	return c.do(ctx, http.MethodPost, address, request, maxSchemaBytes) // which tells the version too
}
