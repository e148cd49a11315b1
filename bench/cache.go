package main

import (
	"flag"
	"os"
	"path/filepath"

	"belay/internal/belaytest"
)

var cacheDir = flag.String("cache", "/var/tmp/belay-bench", "`directory` in which generated trees and indexes persist between runs")

// loadCachedDir returns the directory name in -cache. If it does not exist, fill must write its content to
// an empty directory.
func loadCachedDir(env *belaytest.Env, name string, fill func(dir string)) string {
	dir := filepath.Join(*cacheDir, name)
	if !belaytest.Exists(dir) {
		partial := dir + ".partial"
		env.Must(os.RemoveAll(partial))
		env.Must(os.MkdirAll(partial, 0o755))
		fill(partial)
		env.Must(env.Command("sync", "-f", partial).Run())
		env.Must(os.Rename(partial, dir))
	}
	return dir
}
