// Package version reports the version and build time of the binary.
package version

import (
	"os"
	"runtime/debug"
	"sync"
)

// release is set by the linker in a packaged build.
var release string

// String returns the release, else the version that the go command recorded,
// else "devel".
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

// Built returns the mtime of this process's executable at the first call, in Unix nanoseconds, or
// 0. It orders two builds with the same version.
var Built = sync.OnceValue(func() int64 {
	path, err := os.Executable()
	if err != nil {
		return 0
	}
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.ModTime().UnixNano()
})
