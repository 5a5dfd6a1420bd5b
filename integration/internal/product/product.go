// Package product builds and runs the tabled command as users get it.
package product

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

const module = "github.com/tabled/tabled"

// Build builds the command without cgo into dir, and returns its path. The
// working directory must be inside the checkout.
func Build(ctx context.Context, dir string) (string, error) {
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return "", fmt.Errorf("find the checkout from the working directory: %w", err)
	}
	path := filepath.Join(dir, "tabled")
	if runtime.GOOS == "windows" {
		path += ".exe"
	}
	// Building in the product's own module keeps the peers from raising the
	// versions of its dependencies.
	cmd := exec.CommandContext(ctx, "go", "build", "-o", path, "./cmd/tabled")
	cmd.Dir = strings.TrimSpace(string(root))
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build tabled: %w\n%s", err, output)
	}
	return path, nil
}

// Command returns a command that runs the binary without the TABLED_ settings
// of the environment.
func Command(ctx context.Context, binary string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "TABLED_") })
	return cmd
}
