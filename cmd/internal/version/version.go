// Package version tells which release a program was built from. Any goroutine may use it.
package version

import "runtime/debug"

// stamped is set by release builds: -ldflags "-X github.com/hsha-go/hsha/cmd/internal/version.stamped=v1.2.3".
var stamped string

// String is the stamped version, or else the one that the go command recorded, or else "(devel)".
func String() string {
	if stamped != "" {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
