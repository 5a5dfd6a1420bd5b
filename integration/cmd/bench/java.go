package main

import (
	"context"
	"embed"

	"github.com/tabled/tabled/integration/internal/jvm"
)

//go:embed *.java
var javaSources embed.FS

// compilePeer returns a broker's class path with Peer.java and the classes, each
// of which may use those before it.
func compilePeer(ctx context.Context, classPath jvm.ClassPath, classes ...string) (jvm.ClassPath, error) {
	for _, class := range append([]string{"Peer"}, classes...) {
		source, err := javaSources.ReadFile(class + ".java")
		if err != nil {
			return nil, err
		}
		if classPath, err = classPath.Compile(ctx, class, string(source)); err != nil {
			return nil, err
		}
	}
	return classPath, nil
}
