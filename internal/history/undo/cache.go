package undo

import (
	"path/filepath"
	"strings"

	"belay/internal/disk"
	"belay/internal/history/fstx"
)

// cacheNames are the files and directories that their programs rebuild on demand. A name with a
// slash is a directory and its entry.
var cacheNames = map[string]bool{
	"__pycache__":         true, // https://docs.python.org/3/tutorial/modules.html#compiled-python-files
	".pytest_cache":       true, // https://docs.pytest.org/en/stable/how-to/cache.html
	".mypy_cache":         true, // https://mypy.readthedocs.io/en/stable/command_line.html#incremental-mode
	".ruff_cache":         true, // https://docs.astral.sh/ruff/settings/#cache-dir
	".eslintcache":        true, // https://eslint.org/docs/latest/use/command-line-interface#--cache
	".parcel-cache":       true, // https://parceljs.org/features/development/#caching
	"node_modules/.cache": true, // https://webpack.js.org/configuration/cache/#cachecachedirectory
	"node_modules/.vite":  true, // https://vite.dev/config/shared-options#cachedir
	".next/cache":         true, // https://nextjs.org/docs/app/guides/ci-build-caching
	".turbo/cache":        true, // https://turborepo.com/docs/crafting-your-repository/caching
	".git/FETCH_HEAD":     true, // https://git-scm.com/docs/git-fetch
}

// cacheSuffixes end the names of further cache files.
var cacheSuffixes = []string{
	".tsbuildinfo", // https://www.typescriptlang.org/tsconfig/#tsBuildInfoFile
}

// A CacheFinder recognizes caches. It caches what it reads from the disk, so it must not
// outlive a call. The zero value is ready to use.
type CacheFinder struct {
	taggedDirs map[string]bool
}

// IsCache reports whether change affects only data that a program rebuilds.
func (f *CacheFinder) IsCache(change fstx.Change) bool {
	if change.IsMove() {
		return false
	}
	return hasCacheName(change.Path) || change.Ignored && f.isInTaggedDir(change.Path)
}

func hasCacheName(path string) bool {
	for _, suffix := range cacheSuffixes {
		if strings.HasSuffix(path, suffix) {
			return true
		}
	}
	parent := ""
	for name := range strings.SplitSeq(path, string(filepath.Separator)) {
		if cacheNames[name] || cacheNames[parent+"/"+name] {
			return true
		}
		parent = name
	}
	return false
}

// isInTaggedDir reports whether path is or is inside a directory with a cache tag
// (https://bford.info/cachedir/), such as Cargo's target. A Python virtual environment may have the
// tag too, but its packages are not rebuilt on demand. Nor is a repository inside such a directory.
func (f *CacheFinder) isInTaggedDir(path string) bool {
	if f.taggedDirs == nil {
		f.taggedDirs = map[string]bool{}
	}
	tagged, known := f.taggedDirs[path]
	if !known {
		parent := filepath.Dir(path)
		contains := func(name string) bool { return existsOnDisk(filepath.Join(path, name)) }
		tagged = parent != path && f.isInTaggedDir(parent) && !contains(".git") || contains("CACHEDIR.TAG") && !contains("pyvenv.cfg")
		f.taggedDirs[path] = tagged
	}
	return tagged
}

func existsOnDisk(path string) bool {
	_, err := disk.Lstat(path)
	return err == nil
}
