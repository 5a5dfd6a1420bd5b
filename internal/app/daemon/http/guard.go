package http

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/tabled/tabled/internal/app/daemon/api"
)

const (
	consolePage  = "GET /{$}"
	consoleFiles = "GET /console/"
)

// safetyHeaders are on every answer. Whatever a value holds, no browser may run
// it, embed it or keep it. Answers share the slices, which have no room to grow.
var safetyHeaders = [...]struct {
	name   string
	values []string
}{
	{"X-Content-Type-Options", []string{"nosniff"}},
	{"Content-Security-Policy", []string{"default-src 'none'; frame-ancestors 'none'; sandbox"}},
	{"Cross-Origin-Resource-Policy", []string{"same-origin"}},
	{"Cache-Control", []string{"no-store"}},
}

// guard turns away what a page of another site could make a browser send, and
// what has no handler.
func (s *Server) guard(w http.ResponseWriter, r *http.Request, route *match) error {
	header := w.Header()
	for _, h := range safetyHeaders {
		header[h.name] = h.values
	}
	switch route.pattern {
	case "GET " + healthPath, "GET " + readyPath: // probes come by any name, and learn no data
		return nil
	case consolePage, consoleFiles: // any site may link to it
		return s.checkHost(r.Host)
	}
	switch err := cmp.Or(s.checkHost(r.Host), checkOrigin(r)); {
	case err != nil:
		return err
	case route.redirected:
		return fmt.Errorf("%w; look for a doubled or missing slash, or a dot, in the path; /openapi.json lists the routes", api.ErrNoRoute)
	case route.handler == nil:
		return s.unrouted(w, r)
	}
	return nil
}

// checkHost stops a page whose own name was pointed at this address. Such a page
// has no token, so with tokens any name is safe.
func (s *Server) checkHost(host string) error {
	name := hostName(host)
	_, notAddress := netip.ParseAddr(name)
	named := slices.ContainsFunc(s.cfg.Hosts, func(known string) bool { return known == "*" || hostName(known) == name })
	if notAddress == nil || name == "localhost" || named || len(s.cfg.Hosts) == 0 && s.hasTokens() {
		return nil
	}
	return fmt.Errorf("%w: the daemon does not answer to the name %.80q; use its IP address, or add the name to its hosts", api.ErrForeign, name)
}

func hostName(host string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: host}).Hostname()), ".")
}

// checkOrigin covers reads too, unlike [http.CrossOriginProtection]: a read can
// load a table, and its timing tells whether a key exists.
func checkOrigin(r *http.Request) error {
	switch r.Header.Get("Sec-Fetch-Site") {
	case "same-origin", "none":
		return nil
	case "":
		origin := r.Header.Get("Origin")
		if origin == "" {
			return nil
		}
		if parsed, err := url.Parse(origin); err == nil && strings.EqualFold(parsed.Host, r.Host) {
			return nil
		}
	}
	return fmt.Errorf("%w: a page of another origin may not call the daemon; call it from your server", api.ErrForeign)
}

func (s *Server) unrouted(w http.ResponseWriter, r *http.Request) error {
	var allowed []string
	probe := *r
	for _, probe.Method = range []string{http.MethodGet, http.MethodPut, http.MethodPost, http.MethodPatch, http.MethodDelete} {
		if s.routes.find(&probe).handler != nil {
			allowed = append(allowed, probe.Method)
		}
	}
	if allowed == nil {
		return fmt.Errorf("%w; /openapi.json lists them", api.ErrNoRoute)
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	return fmt.Errorf("%w: use %s", api.ErrMethod, strings.Join(allowed, " or "))
}

func (s *Server) hasTokens() bool { return len(s.cfg.ReadTokens)+len(s.cfg.WriteTokens) > 0 }

// authorize returns nil if a request has the access that it needs.
func (s *Server) authorize(r *http.Request, need access) error {
	switch need {
	case public:
		return nil
	case peers:
		return s.authorizePeer(r)
	case reads, writes:
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	token = strings.TrimSpace(token)
	mayWrite := !s.hasTokens() || isAmong(token, s.cfg.WriteTokens)
	switch {
	case !s.hasTokens():
	case !strings.EqualFold(scheme, "Bearer") || token == "":
		return fmt.Errorf("%w: the daemon needs a token; send it as \"Authorization: Bearer TOKEN\", or with --token-file or --token", api.ErrUnauthorized)
	case !mayWrite && !isAmong(token, s.cfg.ReadTokens):
		return fmt.Errorf("%w: the daemon does not know this token", api.ErrUnauthorized)
	}
	switch {
	case need == writes && s.cfg.ReadOnly:
		return fmt.Errorf("%w: the daemon takes no writes", api.ErrReadOnly)
	case need == writes && !mayWrite:
		return fmt.Errorf("%w: this token may not write; use a write token", api.ErrReadOnly)
	}
	return nil
}

// isAmong compares digests, so that its time tells nothing of a token.
func isAmong(token string, tokens []string) bool {
	given, matches := sha256.Sum256([]byte(token)), 0
	for _, known := range tokens {
		digest := sha256.Sum256([]byte(known))
		matches |= subtle.ConstantTimeCompare(given[:], digest[:])
	}
	return matches == 1
}

// checkConditions refuses a write with a condition that its route would ignore.
func checkConditions(rt route, header http.Header) error {
	if rt.access != writes {
		return nil
	}
	ignored := []string{"If-Unmodified-Since", "If-Modified-Since", "If-Range"}
	if !rt.conditional {
		ignored = append(ignored, "If-Match", "If-None-Match")
	}
	for _, name := range ignored {
		if header[name] != nil {
			return badRequest(fmt.Errorf(`this write does not take %s; a key or a component's state takes If-Match or If-None-Match, and a patch takes its conditions in the body, under "conditions"`, name))
		}
	}
	return nil
}

// parseQuery refuses a query that would otherwise be read in part. A prefix or
// an at_least that is dropped gives a wrong answer that looks right.
func parseQuery(query string) (url.Values, error) {
	if query == "" {
		return nil, nil
	}
	values, err := url.ParseQuery(query)
	if err != nil {
		return nil, badRequest(errors.New("the query is malformed; percent-encode its values, ';' and '%' too"))
	}
	for name, given := range values {
		if len(given) > 1 {
			return nil, badRequest(fmt.Errorf("the parameter %.40q is given twice; keep one", name))
		}
	}
	for pair := range strings.SplitSeq(query, "&") {
		if pair != "" && !strings.Contains(pair, "=") {
			return nil, badRequest(fmt.Errorf("the parameter %.40q has no value; write NAME=VALUE, such as reverse=true", pair))
		}
	}
	return values, nil
}
