package integration

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

// daemonCaller makes HTTP requests of one daemon.
type daemonCaller struct {
	t          *testing.T
	url, token string
	client     *http.Client
}

func callerOf(t *testing.T, url string, config *tls.Config) daemonCaller {
	transport := &http.Transport{MaxIdleConnsPerHost: 100, TLSClientConfig: config}
	t.Cleanup(transport.CloseIdleConnections)
	return daemonCaller{t: t, url: url, client: &http.Client{Transport: transport}}
}

func (c daemonCaller) as(token string) daemonCaller {
	c.token = token
	return c
}

func (c daemonCaller) open(ctx context.Context, method, path, body string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	return c.client.Do(request)
}

// try fails unless the status is want, where 200 stands for any success.
func (c daemonCaller) try(want int, method, path, body string) (answer, position string, err error) {
	ctx, cancel := context.WithTimeout(c.t.Context(), time.Minute)
	defer cancel()
	response, err := c.open(ctx, method, path, body)
	if err != nil {
		return "", "", err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if got := response.StatusCode; err == nil && got != want && (want != http.StatusOK || got/100 != 2) {
		err = fmt.Errorf("%s %s: %s, want %d: %s", method, path, response.Status, want, data)
	}
	return string(data), response.Header.Get("Tabled-Position"), err
}

func (c daemonCaller) want(status int, method, path, body string) string {
	c.t.Helper()
	answer, _, err := c.try(status, method, path, body)
	if err != nil {
		c.t.Fatal(err)
	}
	return answer
}

// await waits until a path succeeds, with an answer that holds text.
func (c daemonCaller) await(path, text string) {
	c.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		answer, _, err := c.try(http.StatusOK, http.MethodGet, path, "")
		if err == nil && strings.Contains(answer, text) {
			return
		} else if time.Now().After(deadline) {
			c.t.Fatalf("%s never had %q: %v\n%s", path, text, err, answer)
		}
	}
}

func (c daemonCaller) readOwnWrite(table, key, value string) error {
	path := "/v1/tables/" + table + "/keys/" + key
	_, position, err := c.try(http.StatusOK, http.MethodPut, path, value)
	if err != nil {
		return err
	}
	got, _, err := c.try(http.StatusOK, http.MethodGet, path+"?at_least="+position, "")
	if err == nil && got != value {
		err = fmt.Errorf("read %q from %s after writing %q", got, path, value)
	}
	return err
}

func (c daemonCaller) serves(table string) {
	c.t.Helper()
	if err := c.readOwnWrite(table, "k", "value of "+table); err != nil {
		c.t.Fatal(err)
	}
}

func (c daemonCaller) metric(series string) float64 {
	c.t.Helper()
	page := c.want(http.StatusOK, http.MethodGet, "/metrics", "")
	match := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(series) + ` (\S+)$`).FindStringSubmatch(page)
	if match == nil {
		c.t.Fatalf("no metric %s in\n%s", series, page)
	}
	value, err := strconv.ParseFloat(match[1], 64)
	if err != nil {
		c.t.Fatal(err)
	}
	return value
}
