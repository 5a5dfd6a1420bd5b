package registry

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"
)

const (
	// maxSchemaBytes and maxReferences bound one schema with all that it refers to.
	maxSchemaBytes = 32 << 20
	maxReferences  = 1000
	maxRedirects   = 5
	// A request is sent maxAttempts times if the registry asks for that, and none is held
	// back for longer than maxRetryAfter.
	maxAttempts   = 4
	maxRetryAfter = 5 * time.Minute
	// timeoutMemory is how long one timeout spares other kept schemas the wait.
	timeoutMemory = 30 * time.Second
)

var errUnknown = errors.New("does not know it")

// client talks to one registry. It is not an sr.Client, which reads an
// answer of any size and quotes it in errors, where a proxy may have repeated the
// credentials.
type client struct {
	base               string // holds no credentials
	apicurio           string // the address of that registry's own API, if it is one
	headers            http.Header
	username, password string
	token              func(context.Context) (string, error)
	http               *http.Client
	timedOut           atomic.Pointer[time.Time]
	// notBefore is the end of the wait that the registry last asked for.
	notBefore atomic.Pointer[time.Time]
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
	c.apicurio, c.headers = apicurioAPI(c.base), http.Header{}
	for name, value := range cfg.Headers {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, errors.New("a header has a character that HTTP does not allow; give each as NAME=VALUE")
		}
		c.headers.Set(name, value)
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

func (c *client) timedOutLately() bool {
	at := c.timedOut.Load()
	return at != nil && time.Since(*at) < timeoutMemory
}

// answer is what the registry gives for an ID, a GUID or a subject's version.
type answer struct {
	ID         int         `json:"id"`
	Version    int         `json:"version"`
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
	g := schemaFetch{client: c, seen: map[reference]bool{}, room: maxSchemaBytes}
	var err error
	if id.ids != "" && c.apicurio != "" {
		address := fmt.Sprintf("%s/ids/%sIds/%d", c.apicurio, id.ids, id.number)
		err = g.addApicurio(bounded, "", address, address)
	} else {
		err = g.add(bounded, reference{}, path)
	}
	if errors.Is(err, errUnknown) && id.ids != "" && c.apicurio == "" {
		err = fmt.Errorf("%w, and end an Apicurio registry's URL with /apis/registry/v2", err)
	}
	if err != nil && bounded.Err() != nil && ctx.Err() == nil {
		c.timedOut.Store(new(time.Now()))
		return source{}, fmt.Errorf("the registry at %s did not answer in %v", c.base, limit)
	}
	return g.source, err
}

// schemaFetch is the fetch of one schema and its references.
type schemaFetch struct {
	*client
	source source
	seen   map[reference]bool
	room   int
	// whole includes a JSON Schema's references, which only a writer needs.
	whole bool
}

// visit reports whether a reference has yet to be fetched.
func (g *schemaFetch) visit(ref reference) (isNew bool, _ error) {
	if g.seen[ref] || g.source.Type == "JSON" && !g.whole {
		return false, nil
	}
	if g.seen[ref] = true; len(g.seen) > maxReferences {
		return false, fmt.Errorf("it has more than %d references", maxReferences)
	}
	return true, nil
}

// add takes the zero reference for the schema itself.
func (g *schemaFetch) add(ctx context.Context, as reference, path string) error {
	body, err := g.get(ctx, g.base+path, g.room)
	if err != nil && as.Subject != "" {
		return fmt.Errorf("its reference to version %d of %.200q: %w", as.Version, as.Subject, err)
	} else if err != nil {
		return err
	}
	_, err = g.addAnswer(ctx, as, body)
	return err
}

func (g *schemaFetch) addAnswer(ctx context.Context, as reference, body []byte) (a answer, _ error) {
	g.room -= len(body)
	if json.Unmarshal(body, &a) != nil || a.Schema == "" {
		return a, fmt.Errorf("%s answered with something other than a schema; check the URL", g.base)
	}
	// Confluent leaves the type out for Avro, and early Apicurio for all.
	g.source.Type = cmp.Or(g.source.Type, a.Type, typeOf(a.Schema))
	for _, ref := range a.References {
		ref = ref.from(cmp.Or(as.Subject, a.Subject))
		isNew, err := g.visit(ref)
		if isNew {
			err = g.add(ctx, ref, ref.path())
		}
		if err != nil {
			return a, err
		}
	}
	g.source.Parts = append(g.source.Parts, part{Name: as.Name, Text: a.Schema})
	return a, nil
}
