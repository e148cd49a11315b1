package toolchain

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unicode"

	"belay/internal/disk"
)

// maxCopyBytes is the size above which an index file is not copied.
const maxCopyBytes = 64 << 20

// A Redirect points a tool at a private cache, where the sandbox cannot mount a layer on the host's. The private
// cache starts as a mirror: symlinks to the host's downloads, and copies of the indexes, which the tool modifies.
type Redirect struct {
	// Name is the private cache, relative to the directory of all private caches.
	Name string
	// HostDir is the host's cache. It is empty for a paired client.
	HostDir string
	// Variable gets the private cache's path. It is empty if the cache is within another one.
	Variable string
	// Option, if not empty, makes Variable a list of options, to which it is appended with the path.
	Option string
	// ProgramDir, if not empty, is the subdirectory in which the tool installs programs.
	ProgramDir string

	programs    []string // a command that mentions one of these uses the cache; if nil, any command may
	projectFile string   // a project that contains this file may use the cache
	// unpacked marks a cache of extracted packages. It needs so many symlinks that
	// it is mirrored only for offline commands.
	unpacked bool
	// onDemand marks a version manager. Commands use the host's directory until one installs a version.
	onDemand bool
	// virtualenvDir is the subdirectory with Poetry's virtualenvs, or "".
	virtualenvDir string
	// Glob patterns of the directories to symlink, and of the trees whose files are symlinked or copied.
	linkDirs, linkFiles, copyFiles []string
	// Glob patterns of the file names that are omitted, or copied although linkFiles matches.
	skipNames, copyNames []string
	// configs names the configuration files that the tool reads from the cache.
	configs []string
}

// ListRedirects returns all redirects without a HostDir.
func ListRedirects() (redirects []Redirect) {
	for _, entry := range listLocations() {
		if entry.redirect != nil && !entry.redirect.onDemand {
			redirects = append(redirects, *entry.redirect)
		}
	}
	return redirects
}

// AppliesTo reports whether command must use the private cache in cacheDir, given that it cannot write the host's.
func (r Redirect) AppliesTo(command, cacheDir string) bool {
	return !r.onDemand || ContainsAnyWord(command, r.programs...) && ContainsAnyWord(command, "install", "use") || pathExists(filepath.Join(cacheDir, r.Name))
}

// ContainsAnyWord reports whether a shell command contains one of words.
func ContainsAnyWord(command string, words ...string) bool {
	for word := range strings.FieldsFuncSeq(command, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		if slices.Contains(words, word) {
			return true
		}
	}
	return false
}

// A MirrorRequest describes the command for which caches are mirrored.
type MirrorRequest struct {
	CacheDir, Command, WorkingDir string
	Redirects                     []Redirect
	// IsReadable selects the files to mirror.
	IsReadable func(path string) bool
}

// A Mirror tracks which private caches are populated. The zero value is ready for use.
type Mirror struct {
	populated    sync.Map   // a cache's path -> *sync.Once
	virtualenvMu sync.Mutex // serializes mirrorVirtualenv
}

// Populate mirrors the host's caches. It blocks only for a toolchain that the command mentions or whose mirror is
// small, and rescans for an offline command, which cannot fetch the host's newer downloads.
func (m *Mirror) Populate(request MirrorRequest) {
	for _, r := range request.Redirects {
		cache := filepath.Join(request.CacheDir, r.Name)
		entry, _ := m.populated.LoadOrStore(cache, new(sync.Once))
		once := entry.(*sync.Once)
		populate := func() {
			if err := r.mirror(cache, request); err != nil {
				slog.Warn("cannot mirror the host's cache; the toolchain may download packages again", "cache", r.HostDir, "error", err)
			}
		}
		if r.virtualenvDir != "" {
			m.populateVirtualenvs(filepath.Join(r.HostDir, r.virtualenvDir), filepath.Join(cache, r.virtualenvDir), request)
		}
		isMentioned := ContainsAnyWord(request.Command, r.programs...)
		switch {
		case r.onDemand:
			populate() // a shim does not mention its manager, and must find the host's newer versions
		case r.unpacked && (!isMentioned || !ContainsAnyWord(request.Command, "offline")):
		case r.programs == nil:
			once.Do(populate)
		case !isMentioned:
			if r.projectFile != "" && pathExists(filepath.Join(request.WorkingDir, r.projectFile)) {
				go once.Do(populate)
			}
		case ContainsAnyWord(request.Command, "offline") || r.linkFiles == nil:
			once.Do(func() {})
			populate()
		default:
			once.Do(populate)
		}
	}
}

func (m *Mirror) populateVirtualenvs(hostDir, privateDir string, request MirrorRequest) {
	m.virtualenvMu.Lock()
	defer m.virtualenvMu.Unlock()
	for _, name := range listPoetryVirtualenvs(hostDir, request) {
		if err := mirrorVirtualenv(filepath.Join(hostDir, name), filepath.Join(privateDir, name), request); err != nil {
			slog.Warn("cannot mirror the host's virtualenv; Poetry may need to install its packages again", "virtualenv", name, "error", err)
		}
	}
}

func pathExists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// mirror updates cache from the host's cache. Commands can write to cache
// concurrently, so all writes use package disk, which follows no symlinks.
func (r Redirect) mirror(cache string, request MirrorRequest) error {
	for _, name := range r.configs {
		// Cargo also loads .cargo/config.toml from each ancestor of the working directory, and would merge it twice.
		isLoadedAnyway := filepath.Base(r.HostDir) == ".cargo" && strings.HasPrefix(request.WorkingDir, filepath.Dir(r.HostDir)+string(filepath.Separator))
		if source := filepath.Join(r.HostDir, name); !isLoadedAnyway && pathExists(source) && disk.MkdirAllUnsynced(cache, 0o700) == nil {
			_ = disk.Symlink(source, filepath.Join(cache, name)) // it usually exists
		}
	}
	lastDir := ""
	for _, pattern := range slices.Concat(r.linkDirs, r.linkFiles, r.copyFiles) {
		linkDir, shouldCopy := slices.Contains(r.linkDirs, pattern), slices.Contains(r.copyFiles, pattern)
		matches, _ := fs.Glob(os.DirFS(r.HostDir), pattern)
		for _, match := range matches {
			err := filepath.WalkDir(filepath.Join(r.HostDir, match), func(source string, entry fs.DirEntry, err error) error {
				if err != nil || entry.IsDir() && !linkDir || matchesName(r.skipNames, entry) || !request.IsReadable(source) {
					return nil //nolint:nilerr // skip unreadable entries
				}
				target := cache + source[len(r.HostDir):]
				if dir := filepath.Dir(target); dir != lastDir {
					if disk.MkdirAllUnsynced(dir, 0o700) != nil {
						return nil //nolint:nilerr // a command has created a conflicting entry
					}
					lastDir = dir
				}
				if err := mirrorEntry(source, target, entry, shouldCopy || matchesName(r.copyNames, entry)); err != nil || !entry.IsDir() {
					return err
				}
				return fs.SkipDir
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func matchesName(patterns []string, entry fs.DirEntry) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matches, _ := filepath.Match(pattern, entry.Name()) // the table's patterns are valid
		return matches
	})
}

func mirrorEntry(source, target string, entry fs.DirEntry, shouldCopy bool) error {
	existing, err := disk.Lstat(target)
	if !shouldCopy || !entry.Type().IsRegular() {
		if errors.Is(err, fs.ErrNotExist) {
			_ = disk.Symlink(source, target) // a command may have created target since Lstat
		}
		return nil
	}
	if info, _ := entry.Info(); err == nil && (info == nil || !existing.Mode().IsRegular() || !info.ModTime().After(existing.ModTime())) {
		return nil
	}
	if data, _, err := disk.ReadFile(source, maxCopyBytes); err == nil {
		return disk.ReplaceUnsynced(target, data, 0o600)
	}
	return nil
}
