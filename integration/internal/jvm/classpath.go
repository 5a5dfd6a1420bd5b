// Package jvm fetches jars with Maven, compiles small Java programs against
// them, and runs Java processes that cannot outlive their parent.
//
// What is fetched or compiled is kept under the user's cache folder, in
// tabled/jvm, and may be deleted at any time that no test runs.
package jvm

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// Installed returns an error that names what is missing of a JDK and Maven.
func Installed() error {
	var missing []string
	for _, tool := range []string{"java", "javac", "mvn"} {
		if _, err := exec.LookPath(tool); err != nil {
			missing = append(missing, tool)
		}
	}
	if missing != nil {
		return fmt.Errorf("%s not found; install Maven and a JDK of version 17 or later", strings.Join(missing, ", "))
	}
	return nil
}

// ClassPath is a list of Java class path entries.
type ClassPath []string

// String returns the value of Java's -cp flag.
func (c ClassPath) String() string { return strings.Join(c, string(os.PathListSeparator)) }

// Command returns a command that runs a class. Flags are for the JVM, and
// args for the class.
func (c ClassPath) Command(ctx context.Context, flags []string, class string, args ...string) *exec.Cmd {
	common := []string{"-Djava.net.preferIPv4Stack=true", "-Dfile.encoding=UTF-8", "-cp", c.String(), class}
	return exec.CommandContext(ctx, "java", slices.Concat(flags, common, args)...)
}

// Compile compiles the source of one public class against c, and returns c
// with that class.
func (c ClassPath) Compile(ctx context.Context, class, source string) (ClassPath, error) {
	dir, err := Cached(ctx, class, c.String()+source, func(dir string) error {
		file := filepath.Join(dir, class+".java")
		if err := os.WriteFile(file, []byte(source), 0o644); err != nil {
			return err
		}
		return run(exec.CommandContext(ctx, "javac", "--release", "17", "-encoding", "UTF-8", "-proc:none", "-cp", c.String(), "-d", dir, file))
	})
	if err != nil {
		return nil, fmt.Errorf("compile %s: %w", class, err)
	}
	return slices.Concat(ClassPath{dir}, c), nil
}

// Artifacts names jars on Maven Central, each as GROUP:ARTIFACT:VERSION.
type Artifacts struct {
	// Name labels the folder in the cache.
	Name string
	// Jars are fetched with all that they need at run time.
	Jars []string
	// Alone are fetched without what they need.
	Alone []string
	// Imports are poms that settle the versions of dependencies.
	Imports []string
}

// Fetch returns the class path of the artifacts, and runs Maven unless they
// are cached. Several processes may call it at once.
func Fetch(ctx context.Context, a Artifacts) (ClassPath, error) {
	pom, err := a.pom()
	if err != nil {
		return nil, err
	}
	dir, err := Cached(ctx, a.Name, pom, func(dir string) error {
		file := filepath.Join(dir, "pom.xml")
		if err := os.WriteFile(file, []byte(pom), 0o644); err != nil {
			return err
		}
		return run(exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "--file", file, "dependency:copy-dependencies",
			"-DincludeScope=runtime", "-Dmdep.prependGroupId=true", "-DoutputDirectory="+filepath.Join(dir, "lib")))
	})
	if err != nil {
		return nil, fmt.Errorf("fetch %s: %w", a.Name, err)
	}
	return ClassPath{filepath.Join(dir, "lib", "*")}, nil
}

func (a Artifacts) pom() (string, error) {
	imports, importsErr := dependencies(a.Imports, "<type>pom</type><scope>import</scope>")
	jars, jarsErr := dependencies(a.Jars, "")
	alone, aloneErr := dependencies(a.Alone, "<exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>")
	return `<project><modelVersion>4.0.0</modelVersion>
<groupId>tabled</groupId><artifactId>jars</artifactId><version>1</version>
<dependencyManagement><dependencies>` + imports + `</dependencies></dependencyManagement>
<dependencies>` + jars + alone + `</dependencies>
</project>
`, errors.Join(importsErr, jarsErr, aloneErr)
}

func dependencies(coordinates []string, extra string) (string, error) {
	var xml strings.Builder
	for _, c := range coordinates {
		parts := strings.Split(c, ":")
		if len(parts) != 3 || strings.ContainsAny(c, `<>&/\ `) {
			return "", fmt.Errorf("%q is not GROUP:ARTIFACT:VERSION", c)
		}
		fmt.Fprintf(&xml, "\n<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version>%s</dependency>",
			parts[0], parts[1], parts[2], extra)
	}
	return xml.String(), nil
}

// Cached returns the folder that fill makes from recipe. A folder appears
// whole or not at all.
func Cached(ctx context.Context, name, recipe string, fill func(dir string) error) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	root := filepath.Join(cache, "tabled", "jvm")
	sum := sha256.Sum256([]byte(recipe))
	dir := filepath.Join(root, fmt.Sprintf("%s-%x", name, sum[:6]))
	if exists(dir) {
		return dir, nil
	}
	if err := os.MkdirAll(root, 0o755); err != nil {
		return "", err
	}

	// One lock for all folders, as Maven does not guard its own repository.
	lock := flock.New(filepath.Join(root, "lock"))
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return "", err
	}
	defer lock.Close()
	if exists(dir) {
		return dir, nil
	}
	partial, err := os.MkdirTemp(root, "partial-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(partial)
	if err := fill(partial); err != nil {
		return "", err
	}
	return dir, os.Rename(partial, dir)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func run(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd.Args[0], err, output)
	}
	return nil
}
