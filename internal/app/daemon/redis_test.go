package daemon

import (
	"strings"
	"testing"
)

func TestRedisBeyondLoopbackNeedsAToken(t *testing.T) {
	if address, err := (accessFlags{}).redisAddress(access{}); address != nil || err != nil {
		t.Errorf("unasked, it is at %v: %v", address, err)
	}
	for address, loopback := range map[string]bool{"127.0.0.1:6379": true, "[::1]:6379": true, ":6379": false, "192.0.2.1:6379": false} {
		f := accessFlags{redis: address}
		if _, err := f.redisAddress(access{}); (err == nil) != loopback || err != nil && !strings.Contains(err.Error(), "--allow-anonymous") {
			t.Errorf("%s without a token: %v", address, err)
		}
		if _, err := f.redisAddress(access{readTokens: []string{"secret"}}); err != nil {
			t.Errorf("%s with a token: %v", address, err)
		}
	}
	if _, err := (accessFlags{redis: "6379"}).redisAddress(access{}); err == nil || !strings.Contains(err.Error(), "host:port") {
		t.Errorf("a port alone: %v", err)
	}
}
