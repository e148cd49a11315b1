// Package toolchain locates the owner's toolchains: the installations, caches and configuration files that
// sandboxed commands need from the otherwise denied home directory.
//
// Invariant: nothing that a command can write adds a path to a Layout. Symlinks and configuration files in writable
// directories are not followed, and a directory that a variable names must contain that tool's marker.
package toolchain

import (
	"bytes"
	"cmp"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"belay/internal/disk"
	"belay/internal/pathutil"
)

// An Environment is the input of Locate.
type Environment struct {
	// Home is the real path of the owner's home directory.
	Home string
	Vars map[string]string
	// Untrusted lists the real paths that commands can write.
	Untrusted []string
}

// A Layout is where the toolchains are on this machine. All paths are real. It is immutable.
type Layout struct {
	// Readable lists the existing files and directories that commands and file tools may read.
	Readable []string
	// Dirs lists the directories that commands write through a private layer, each before its descendants.
	Dirs []Dir
	// Symlinks maps each symlink that leads to one of these paths to its target.
	Symlinks map[string]string
	// Redirects has the alternative for each cache, in case no layer can be mounted on it.
	Redirects []Redirect

	configs  []configFile
	modTimes map[string]time.Time
	created  time.Time
}

// A Dir is a directory that commands may change without affecting the host's copy.
type Dir struct {
	Path string
	// Shared is set if commands see the host's content. Otherwise the directory starts empty.
	Shared bool
	// Installation is set if the host's content is indispensable, unlike that of a cache.
	Installation bool
}

// A locator builds a Layout.
type locator struct {
	*resolver
	Environment
	baseDirs map[string]baseDir
	layout   *Layout
}

// Locate returns the Layout for env.
func Locate(env Environment) *Layout {
	l := &locator{resolver: newResolver(env.Untrusted), Environment: env, baseDirs: listBaseDirs(), layout: &Layout{created: time.Now()}}
	for _, config := range listConfigLocations() {
		l.addConfig(config)
	}
	l.applyConfiguredDirs()
	for _, entry := range listLocations() {
		l.addLocation(entry)
	}
	l.addSearchPath()

	layout := l.layout
	layout.Readable = pathutil.SelectOutermost(layout.Readable)
	layout.Dirs = MergeDirs(layout.Dirs)
	layout.Symlinks, layout.modTimes = l.symlinks, l.modTimes
	return layout
}

// expand returns the paths that a path of the table can expand to, the most likely first.
func (l *locator) expand(path string) (paths []string) {
	first, rest, _ := strings.Cut(path, "/")
	base, isBase := l.baseDirs[first]
	switch {
	case first == "~":
		return []string{filepath.Join(l.Home, rest)}
	case !isBase:
		return nil
	case l.getPath(base.variable) != "":
		return []string{filepath.Join(l.getPath(base.variable), rest)}
	case runtime.GOOS == "darwin" && base.darwinPath != "":
		paths = l.expand(base.darwinPath + "/" + rest)
	}
	return append(paths, l.expand(base.path+"/"+rest)...)
}

// getPath returns the first absolute path among the space-separated variables, or "".
func (l *locator) getPath(variables string) string {
	for name := range strings.FieldsSeq(variables) {
		if list := filepath.SplitList(l.Vars[name]); len(list) > 0 && filepath.IsAbs(list[0]) {
			return filepath.Clean(list[0])
		}
	}
	return ""
}

// find returns the real path of the first existing candidate, or else that of the first candidate.
func (l *locator) find(candidates []string) (first string) {
	for _, candidate := range candidates {
		path := l.resolve(candidate)
		if path != "" && l.lstat(path) != nil {
			return path
		}
		first = cmp.Or(first, path)
	}
	return first
}

func (l *locator) addLocation(entry location) {
	path, needsMarker := l.find(l.expand(entry.path)), entry.variables == ""
	if value := l.getPath(entry.variables); value != "" {
		path, needsMarker = l.resolve(value), true
	}
	if path == "" || pathutil.Within(l.Home, path) {
		return
	}
	info := l.lstat(path)
	isShared := info != nil && entry.shared == nil && (!needsMarker || entry.marker == "" || l.hasMarker(path, entry.marker))
	if isShared {
		l.layout.Readable = append(l.layout.Readable, path)
	}
	if (entry.access == cache || entry.access == installationMarker && isShared) && (info == nil || info.IsDir()) {
		l.layout.Dirs = append(l.layout.Dirs, Dir{Path: path, Shared: isShared, Installation: entry.access == installationMarker})
	}
	for _, pattern := range entry.shared {
		l.addSharedEntries(path, pattern)
	}
	if entry.redirect != nil && (entry.access == cache || isShared) {
		redirect := *entry.redirect
		redirect.HostDir = path
		l.layout.Redirects = append(l.layout.Redirects, redirect)
	}
}

func (l *locator) addSharedEntries(dir, pattern string) {
	for _, match := range l.glob(dir, pattern) {
		path := l.resolve(match)
		if path == "" || l.lstat(path) == nil || pathutil.Within(l.Home, path) {
			continue
		}
		l.layout.Readable = append(l.layout.Readable, path)
		if l.lstat(path).IsDir() {
			l.layout.Dirs = append(l.layout.Dirs, Dir{Path: path, Shared: true, Installation: filepath.Base(match) == "bin"})
		}
	}
}

// maxBundleBytes limits the size of a certificate bundle.
const maxBundleBytes = 4 << 20

func (l *locator) hasMarker(path, marker string) bool {
	switch {
	case path == "":
		return false
	case marker != certificateMarker:
		return len(l.glob(path, marker)) > 0
	case pathutil.Within(path, "/etc"):
		return false // readable as a system file, so the bundle need not be scanned
	}
	content, _, _ := disk.ReadFile(path, maxBundleBytes) // an unreadable file has no marker
	return bytes.Contains(content, []byte(marker)) && !bytes.Contains(content, []byte("PRIVATE KEY"))
}

// MergeDirs sorts dirs, and removes each one that an enclosing directory already provides.
func MergeDirs(dirs []Dir) (merged []Dir) {
	slices.SortStableFunc(dirs, func(a, b Dir) int { return strings.Compare(a.Path, b.Path) })
	for _, dir := range dirs {
		if !slices.ContainsFunc(merged, func(outer Dir) bool {
			return pathutil.Within(dir.Path, outer.Path) && (outer.Shared || !dir.Shared || outer.Path == dir.Path)
		}) {
			merged = append(merged, dir)
		}
	}
	return merged
}

// addSearchPath adds the directories in PATH, and the installations that they and their symlinks lead to.
func (l *locator) addSearchPath() {
	for _, entry := range filepath.SplitList(l.Vars["PATH"]) {
		dir := l.resolve(entry)
		if dir == "" || l.lstat(dir) == nil || l.isUntrusted(dir) || pathutil.Within(l.Home, dir) {
			continue
		}
		// A package manager owns these, and they have thousands of entries.
		if dir == "/usr/bin" || dir == "/usr/sbin" || dir == "/bin" || dir == "/sbin" {
			continue
		}
		l.layout.Readable = append(l.layout.Readable, l.findInstallation(dir, dir))
		l.watchDir(dir)
		programs, _ := os.ReadDir(dir) // an unreadable directory has no programs
		for _, program := range programs {
			if program.Type() != fs.ModeSymlink {
				continue
			}
			target := l.resolve(filepath.Join(dir, program.Name()))
			if target == "" || l.isUntrusted(target) {
				continue
			}
			if info := l.lstat(target); info != nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
				l.layout.Readable = append(l.layout.Readable, l.findInstallation(filepath.Dir(target), target))
			}
		}
	}
}

// findInstallation returns the installation that the programs in dir belong to, or fallback if dir is
// not part of one. A Git work tree is a project, not an installation.
func (l *locator) findInstallation(dir, fallback string) string {
	const modules = string(filepath.Separator) + "node_modules" + string(filepath.Separator)
	if index := strings.Index(dir+string(filepath.Separator), modules); index >= 0 {
		return dir[:index+len(modules)-1]
	}
	prefix := filepath.Dir(dir)
	if name := filepath.Base(dir); name != "bin" && name != "sbin" || pathutil.Within(l.Home, prefix) || prefix == filepath.Join(l.Home, ".local") {
		return fallback
	}
	contains := func(name string) bool { return l.lstat(filepath.Join(prefix, name)) != nil }
	if !contains(".git") && (contains("lib") || contains("libexec") || contains("pyvenv.cfg")) {
		return prefix
	}
	return fallback
}

// applyConfiguredDirs sets the variables that are equivalent to directories in the configuration files.
func (l *locator) applyConfiguredDirs() {
	l.Vars = maps.Clone(l.Vars)
	if l.Vars == nil {
		l.Vars = map[string]string{}
	}
	variables := map[string]string{
		"GOPATH": "GOPATH", "GOMODCACHE": "GOMODCACHE", "GOCACHE": "GOCACHE",
		"cache": "npm_config_cache", "store-dir": "pnpm_config_store_dir", "storeDir": "pnpm_config_store_dir",
	}
	for _, config := range l.layout.configs {
		for line := range strings.Lines(string(config.read())) {
			key, value := splitSetting(line)
			if name := variables[key]; name != "" && l.Vars[name] == "" && !l.isUntrusted(config.path) {
				l.Vars[name] = cmp.Or(append(l.expand(value), value)...)
			}
		}
	}
}
