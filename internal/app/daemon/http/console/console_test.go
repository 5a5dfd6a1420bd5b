package console

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func get(t *testing.T, path, etag string) *httptest.ResponseRecorder {
	t.Helper()
	request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil)
	request.Header.Set("If-None-Match", etag)
	response := httptest.NewRecorder()
	Handler().ServeHTTP(response, request)
	return response
}

func TestEveryFileIsServedWithItsTypeAndThePolicy(t *testing.T) {
	entries, err := fs.ReadDir(files, "static")
	if err != nil {
		t.Fatal(err)
	}
	paths := []string{"/"}
	for _, entry := range entries {
		paths = append(paths, "/console/"+entry.Name())
	}
	for _, path := range paths {
		response := get(t, path, "")
		header := response.Header()
		if response.Code != http.StatusOK || header.Get("Content-Type") == "" || !strings.HasPrefix(header.Get("Content-Security-Policy"), "default-src 'none';") {
			t.Errorf("GET %s: %d, %v", path, response.Code, header)
		}
		if again := get(t, path, header.Get("ETag")); again.Code != http.StatusNotModified {
			t.Errorf("GET %s with its ETag: %d", path, again.Code)
		}
	}
}

func TestOtherPathsAreNotFound(t *testing.T) {
	for _, path := range []string{"/users", "/console/", "/console/missing.js"} {
		if response := get(t, path, ""); response.Code != http.StatusNotFound {
			t.Errorf("GET %s: %d", path, response.Code)
		}
	}
}
