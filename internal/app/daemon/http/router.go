package http

import (
	"net/http"
	"net/url"
	"strings"
)

// router finds a request's handler without running it, so that one match serves
// the metrics, the guard and the answer.
type router struct{ *http.ServeMux }

// greedy lets a key or a component be the whole rest of a path, which OpenAPI has
// no way to write.
var greedy = strings.NewReplacer("{key}", "{key...}", "{component}", "{component...}")

// HandleFunc adds a route.
func (rt router) HandleFunc(pattern string, handler func(http.ResponseWriter, *http.Request)) {
	rt.ServeMux.HandleFunc(greedy.Replace(pattern), func(w http.ResponseWriter, r *http.Request) {
		*w.(*match) = match{pattern: r.Pattern, handler: handler}
	})
}

// find also gives r the values of its path.
func (rt router) find(r *http.Request) *match {
	m := new(match)
	rt.ServeHTTP(m, r)
	return m
}

// match is the route of a request. It poses as the mux's [http.ResponseWriter],
// and drops the mux's own answers.
type match struct {
	pattern string // empty if there is no handler
	handler http.HandlerFunc
	// redirected means that the mux would send the client to a tidied path, which
	// may name another key.
	redirected bool
}

func (m *match) Header() http.Header            { return http.Header{} }
func (m *match) Write(data []byte) (int, error) { return len(data), nil }
func (m *match) WriteHeader(status int)         { m.redirected = status/100 == 3 }

// withVerbatimName escapes the slashes and dots of the key or the component that
// ends a path. The mux would otherwise redirect a//b to a/b, which is another key.
func withVerbatimName(u *url.URL) *url.URL {
	next := func(path string) (segment, rest string) {
		segment, rest, _ = strings.Cut(path, "/")
		return segment, rest
	}
	_, rest := next(u.Path)
	_, rest = next(rest) // the version
	kind, rest := next(rest)
	owner, _ := next(rest)                                                // the table or the scope
	if segments := strings.SplitN(u.RawPath, "/", 5); len(segments) > 3 { // a table's name may have escaped slashes
		owner, _ = url.PathUnescape(segments[3]) // the URL was parsed
	}
	before, name, _ := strings.Cut(strings.TrimPrefix(rest, owner), "/")
	root := strings.TrimSuffix(u.Path, rest) + url.PathEscape(owner) + before + "/"
	if kind == "tables" && strings.HasPrefix(name, "keys/") {
		_, name = next(name)
		root += "keys/"
	} else if kind != "state" {
		return u
	}
	if name == "" || u.RawPath == "" && !strings.ContainsAny(name, "./") {
		return u
	}
	verbatim := *u
	verbatim.RawPath = root + strings.ReplaceAll(url.PathEscape(name), ".", "%2E")
	return &verbatim
}
