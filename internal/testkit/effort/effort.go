// Package effort tells tests how long they may take. "go test" alone is the quick loop,
// "make test" runs every test, and "make soak" also makes the random ones long.
package effort

import (
	"os"
	"testing"
)

// Soak reports whether random tests should be long.
func Soak() bool { return os.Getenv("TABLED_SOAK") == "1" }

// Slow leaves a test out of the quick loop.
func Slow(t *testing.T) {
	t.Helper()
	if os.Getenv("TABLED_FULL") != "1" && !Soak() {
		t.Skip("too slow for the quick loop; run make test, or set TABLED_FULL=1")
	}
}
