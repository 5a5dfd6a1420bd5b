package registry

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tabled/tabled/log"
)

const (
	// maxSchemaBytes and maxReferences bound one schema with all that it refers to.
	maxSchemaBytes = 32 << 20
	maxReferences  = 1000
	maxRedirects   = 5
	// silenceMemory is how long one timeout spares other kept schemas the wait.
	silenceMemory = 30 * time.Second
)

var errUnknown = errors.New("does not know it")

// client reads schemas from one registry. Its errors quote no answer's body,
// since a proxy may repeat the request there.
type client struct {
	base               string // holds no credentials
	username, password string
	token              func(context.Context) (string, error)
	http               *http.Client
	timedOut           atomic.Pointer[time.Time]
}

func newClient(cfg Config) (*client, error) {
	// The URL may hold a password, so no error quotes it. An @ in the path is the
	// end of a password whose slash was not escaped.
	u, err := url.Parse(cfg.URL)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" ||
		u.RawQuery != "" || u.Fragment != "" || strings.ContainsAny(u.Host+u.Path, "@,") {
		return nil, errors.New("the URL must be one address, as http(s)://host:port[/path], with any password percent-encoded")
	}
	c := &client{
		base:     u.Scheme + "://" + strings.ToLower(u.Host) + strings.TrimRight(u.EscapedPath(), "/"),
		username: cfg.Username, password: cfg.Password, token: cfg.Token,
	}
	if !c.hasPassword() {
		c.username = u.User.Username()
		c.password, _ = u.User.Password()
	}
	switch {
	case c.hasPassword() && c.token != nil:
		return nil, errors.New("give a user and password, or a token, but not both")
	case cfg.TLS != nil && u.Scheme != "https":
		return nil, errors.New("there are TLS settings, but the URL starts with http://; use https://")
	}
	c.http = &http.Client{
		CheckRedirect: checkRedirect,
		Transport: &http.Transport{
			Proxy:           http.ProxyFromEnvironment,
			TLSClientConfig: cfg.TLS.Clone(),
			IdleConnTimeout: 30 * time.Second,
		},
	}
	return c, nil
}

func (c *client) hasPassword() bool { return c.username != "" || c.password != "" }

// checkRedirect stays at the configured address. Another would get the client's
// certificate, and net/http would send a subdomain or another port the password.
func checkRedirect(next *http.Request, via []*http.Request) error {
	if first := via[0].URL; next.URL.Scheme != first.Scheme || !strings.EqualFold(next.URL.Host, first.Host) {
		return fmt.Errorf("it redirects to %.200q; if you trust that address, give it as the URL", next.URL.Scheme+"://"+next.URL.Host)
	}
	if len(via) > maxRedirects {
		return errors.New("it redirects too often")
	}
	return nil
}

func (c *client) wasSilent() bool {
	at := c.timedOut.Load()
	return at != nil && time.Since(*at) < silenceMemory
}

// answer is what the registry gives for an ID, a GUID or a subject's version.
type answer struct {
	Subject    string      `json:"subject"`
	Type       string      `json:"schemaType"`
	Schema     string      `json:"schema"`
	References []reference `json:"references"`
}

type reference struct {
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Version int    `json:"version"`
}

// from returns r as a subject means it: in the subject's own context, which is a
// prefix such as ":.name:", unless r names one.
func (r reference) from(subject string) reference {
	rest, qualified := strings.CutPrefix(subject, ":.")
	if name, _, _ := strings.Cut(rest, ":"); qualified && !strings.HasPrefix(r.Subject, ":.") {
		r.Subject = ":." + name + ":" + r.Subject
	}
	return r
}

// path finds a deleted version too, as records outlive their subjects.
func (r reference) path() string {
	version := strconv.Itoa(r.Version)
	if r.Version < 0 {
		version = "latest"
	}
	return "/subjects/" + url.PathEscape(r.Subject) + "/versions/" + version + "?deleted=true"
}

func (c *client) fetch(ctx context.Context, id schemaID, limit time.Duration) (source, error) {
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	path := "/schemas/ids/" + strconv.Itoa(id.number)
	if id.guid != "" {
		path = "/schemas/guids/" + id.guid
	}
	g := gathering{client: c, seen: map[reference]bool{}, room: maxSchemaBytes}
	err := g.add(bounded, reference{}, path)
	if err != nil && bounded.Err() != nil && ctx.Err() == nil {
		c.timedOut.Store(new(time.Now()))
		return source{}, fmt.Errorf("the registry at %s did not answer in %v", c.base, limit)
	}
	return g.source, err
}

// gathering is the fetch of one schema and its references.
type gathering struct {
	*client
	source source
	seen   map[reference]bool
	room   int
}

// add takes the zero reference for the schema itself.
func (g *gathering) add(ctx context.Context, as reference, path string) error {
	body, err := g.get(ctx, path, g.room)
	if err != nil && as.Subject != "" {
		return fmt.Errorf("its reference to version %d of %.200q: %w", as.Version, as.Subject, err)
	} else if err != nil {
		return err
	}
	g.room -= len(body)
	var a answer
	if json.Unmarshal(body, &a) != nil || a.Schema == "" {
		return fmt.Errorf("%s answered with something other than a schema; check the URL", g.base)
	}
	g.source.Type = cmp.Or(g.source.Type, a.Type, "AVRO")
	for _, ref := range a.References {
		ref = ref.from(cmp.Or(as.Subject, a.Subject))
		if g.seen[ref] || g.source.Type == "JSON" { // JSON is read without its schema
			continue
		}
		if g.seen[ref] = true; len(g.seen) > maxReferences {
			return fmt.Errorf("it has more than %d references", maxReferences)
		}
		if err := g.add(ctx, ref, ref.path()); err != nil {
			return err
		}
	}
	g.source.Parts = append(g.source.Parts, part{Name: as.Name, Text: a.Schema})
	return nil
}

// get is the only request that the package makes.
func (c *client) get(ctx context.Context, path string, room int) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.base+path, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", "application/vnd.schemaregistry.v1+json, application/json")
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
	switch resp.StatusCode {
	case http.StatusOK:
	case http.StatusNotFound:
		return nil, fmt.Errorf("the registry at %s %w; check that the topic's writers use this registry", c.base, errUnknown)
	case http.StatusUnauthorized, http.StatusForbidden:
		return nil, fmt.Errorf("%w by the registry at %s (status %d); check the credentials, and that they may read schemas", log.ErrDenied, c.base, resp.StatusCode)
	default:
		return nil, fmt.Errorf("the registry at %s answered with status %d", c.base, resp.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, int64(room)+1))
	if err != nil {
		return nil, fmt.Errorf("read from the registry at %s: %w", c.base, err)
	} else if len(body) > room {
		return nil, fmt.Errorf("with its references it is larger than %d MiB", maxSchemaBytes>>20)
	}
	return body, nil
}
