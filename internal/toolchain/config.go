package toolchain

import (
	"bytes"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"belay/internal/disk"
	gitconfig "belay/internal/git/config"
	"belay/internal/pathutil"
)

// maxConfigBytes limits the size of a configuration file.
const maxConfigBytes = 1 << 20

// A configFile is an existing configuration file.
type configFile struct {
	path string
	// variable makes the tool read another file instead. It may be empty.
	variable string
	sanitize func(content []byte) []byte
	isGit    bool
}

// read returns nil if the file is unreadable.
func (f configFile) read() []byte {
	content, _, _ := disk.ReadFile(f.path, maxConfigBytes)
	return content
}

// A Config is a configuration file as a sandboxed command sees it.
type Config struct {
	// Path is the real path of the owner's file.
	Path string
	// Variable, if not empty, makes the tool read another file in place of Path.
	Variable string
	// Content has neither secrets nor comments, which often contain old secrets.
	Content []byte
	IsGit   bool

	original []byte
}

// HasSecrets reports whether the owner's file has a word that Content lacks, other than in an XML tag's attributes.
func (c Config) HasSecrets() bool {
	original := xmlAttributePattern().ReplaceAll(c.original, nil)
	isSeparator := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	content := bytes.ToLower(c.Content)
	return slices.ContainsFunc(bytes.FieldsFunc(bytes.ToLower(original), isSeparator), func(word []byte) bool { return !bytes.Contains(content, word) })
}

var xmlAttributePattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`<\?xml[^>]*>|\s(?:xmlns|xsi)[\w:]*="[^"]*"`) })

// ReadConfigs reads and sanitizes the configuration files for which include returns true.
func (l *Layout) ReadConfigs(include func(path string) bool) (configs []Config) {
	for _, file := range l.configs {
		if include(file.path) {
			original := file.read()
			content := append([]byte{}, file.sanitize(original)...)
			configs = append(configs, Config{Path: file.path, Variable: file.variable, Content: content, IsGit: file.isGit, original: original})
		}
	}
	return configs
}

func (l *locator) addConfig(entry configLocation) {
	variable, _, _ := strings.Cut(entry.variables, " ")
	candidates := l.expand(entry.path)
	if path := l.getPath(entry.variables); path != "" {
		if strings.Contains(strings.ToLower(filepath.Base(path)), entry.nameHint) {
			l.addConfigFile(configFile{l.resolve(path), variable, entry.sanitize, entry.nameHint == "git"})
		}
		variable = ""
	}
	for _, candidate := range candidates {
		l.addConfigFile(configFile{l.resolve(candidate), variable, entry.sanitize, strings.Contains(entry.path, "git")})
	}
}

func (l *locator) addConfigFile(file configFile) {
	if file.path == "" || slices.ContainsFunc(l.layout.configs, func(other configFile) bool { return other.path == file.path }) {
		return
	}
	if info := l.lstat(file.path); info == nil || !info.Mode().IsRegular() {
		return
	}
	l.layout.configs = append(l.layout.configs, file)
	l.modTimes[file.path] = l.lstat(file.path).ModTime()
	if file.isGit && !l.isUntrusted(file.path) {
		l.addGitReferences(file)
	}
}

// addGitReferences adds the files that a Git configuration file names. See git-config(1).
func (l *locator) addGitReferences(file configFile) {
	for _, setting := range parseGitConfig(file.read()) {
		switch setting.Section + "." + setting.Key {
		case "include.path", "includeif.path":
			l.addConfigFile(configFile{path: l.resolve(setting.Path(l.Home, filepath.Dir(file.path))), sanitize: sanitizeGitConfig, isGit: true})
		case "core.excludesfile", "core.attributesfile", "core.hookspath", "commit.template", "init.templatedir",
			"blame.ignorerevsfile", "mailmap.file", "gpg.allowedsignersfile", "http.sslcainfo":
			path := l.resolve(setting.Path(l.Home, "")) // empty for a path relative to the repository
			if path != "" && l.lstat(path) != nil && !pathutil.Within(l.Home, path) {
				l.layout.Readable = append(l.layout.Readable, path)
			}
		}
	}
}

// parseGitConfig returns the settings in content, without expanding includes.
func parseGitConfig(content []byte) []gitconfig.Setting {
	const path = "\x00" // no include can have this name
	return gitconfig.Load([]string{path}, "", func(requested string) []byte {
		if requested != path {
			return nil
		}
		return content
	})
}
