package jvm

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// FetchApplication returns the class path of an application that Maven has as one archive of
// jars, named as GROUP:ARTIFACT:VERSION:tar.gz:CLASSIFIER.
func FetchApplication(ctx context.Context, name, artifact string) (ClassPath, error) {
	dir, err := Cached(ctx, name, artifact, func(dir string) error {
		if err := run(exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "dependency:copy", "-Dartifact="+artifact, "-DoutputDirectory="+dir)); err != nil {
			return err
		}
		archives, err := filepath.Glob(filepath.Join(dir, "*.tar.gz"))
		if err != nil || len(archives) != 1 {
			return fmt.Errorf("got the archives %q", archives)
		}
		defer os.Remove(archives[0])
		return run(exec.CommandContext(ctx, "tar", "-xzf", archives[0], "-C", dir))
	})
	if err != nil {
		return nil, fmt.Errorf("fetch %s: %w", name, err)
	}
	return ClassPath{filepath.Join(dir, "*")}, nil
}
