package registry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/tabled/tabled/internal/logio/backoff"
	"github.com/tabled/tabled/log"
)

var errBusy = errors.New("asks for a pause")

func (c *client) get(ctx context.Context, address string, room int) ([]byte, error) {
	return c.do(ctx, http.MethodGet, address, nil, room)
}

// do returns an answer of at most room bytes. It waits for as long as the registry has
// asked, or fails at once if ctx would end first.
func (c *client) do(ctx context.Context, method, address string, body []byte, room int) (answer []byte, err error) {
	for range maxAttempts {
		if until := c.notBefore.Load(); until != nil && time.Until(*until) > 0 {
			if deadline, ok := ctx.Deadline(); ok && deadline.Before(*until) {
				return nil, fmt.Errorf("the registry at %s %w, which lasts another %v", c.base, errBusy, time.Until(*until).Round(time.Second))
			} else if err := backoff.Sleep(ctx, time.Until(*until)); err != nil {
				return nil, err
			}
		}
		if answer, err = c.attempt(ctx, method, address, body, room); !errors.Is(err, errBusy) {
			break
		}
	}
	return answer, err
}

func (c *client) attempt(ctx context.Context, method, address string, body []byte, room int) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header = c.headers.Clone()
	req.Header.Set("Accept", "application/vnd.schemaregistry.v1+json, application/json, */*;q=0.1")
	if body != nil {
		req.Header.Set("Content-Type", "application/vnd.schemaregistry.v1+json")
	}
	if c.hasPassword() {
		req.SetBasicAuth(c.username, c.password)
	} else if c.token != nil {
		token, err := c.token(ctx)
		if err != nil {
			return nil, fmt.Errorf("get a token for the registry at %s: %w", c.base, err)
		}
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		if wrapper, ok := errors.AsType[*url.Error](err); ok {
			err = wrapper.Err // the wrapper quotes a redirect's whole URL
		}
		return nil, fmt.Errorf("the registry at %s is out of reach: %w", c.base, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, c.refusal(resp)
	}
	answer, err := io.ReadAll(io.LimitReader(resp.Body, int64(room)+1))
	if err != nil {
		return nil, fmt.Errorf("read from the registry at %s: %w", c.base, err)
	} else if len(answer) > room {
		return nil, fmt.Errorf("with its references it is larger than %d MiB", maxSchemaBytes>>20)
	}
	return answer, nil
}

// refusal never quotes the answer, in which a proxy may have repeated the credentials.
func (c *client) refusal(resp *http.Response) error {
	switch status, writes := resp.StatusCode, resp.Request.Method == http.MethodPost; {
	case status == http.StatusNotFound:
		return fmt.Errorf("the registry at %s %w; check that the topic's writers use this registry", c.base, errUnknown)
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return fmt.Errorf("%w by the registry at %s (status %d); check the credentials and their rights", log.ErrDenied, c.base, status)
	case status == http.StatusConflict && writes:
		return fmt.Errorf("%w: the schema is not compatible with the subject's earlier ones; give new fields defaults", log.ErrRefused)
	case status == http.StatusUnprocessableEntity && writes:
		return fmt.Errorf("%w: the registry does not take the text for a valid schema", log.ErrRefused)
	}
	if wait, ok := retryAfter(resp.Header.Get("Retry-After")); ok {
		c.notBefore.Store(new(time.Now().Add(min(wait, maxRetryAfter))))
		return fmt.Errorf("the registry at %s %w (status %d)", c.base, errBusy, resp.StatusCode)
	}
	return fmt.Errorf("the registry at %s answered with status %d", c.base, resp.StatusCode)
}

// retryAfter reads that header, which holds seconds or a date.
func retryAfter(header string) (time.Duration, bool) {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	at, err := http.ParseTime(header)
	return time.Until(at), err == nil
}
