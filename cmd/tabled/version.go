package main

import "runtime/debug"

// version is the module's, as the Go toolchain stamped it: a release's tag, or
// else one that is made of the commit's time and hash.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
