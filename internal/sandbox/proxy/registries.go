package proxy

import (
	"cmp"
	"context"
	"encoding/json"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pelletier/go-toml/v2"

	"belay/internal/hosttool"
)

// A Registry is a host from which one of the user's package managers downloads packages.
type Registry struct {
	Tool string
	Destination
}

// FindRegistries returns the registries that go, npm, pip and cargo are configured to use in env. A tool that is
// missing or fails contributes none.
//
// The tools run unconfined, and their output grants network access. They therefore run outside any project, whose files
// could name other registries, and only from paths for which isTrusted returns true.
func FindRegistries(ctx context.Context, env []string, isTrusted func(realPath string) bool) []Registry {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	tools := &toolRunner{hosttool.New(env, isTrusted)}
	if home := getenv(env, "HOME"); home != "" && !tools.IsTrusted(home) {
		return nil // the tools read their configuration from HOME
	}
	sources := []struct {
		tool string
		urls func(context.Context) []string
	}{{"go", tools.findGoURLs}, {"npm", tools.findNpmURLs}, {"pip", tools.findPipURLs}, {"cargo", tools.findCargoURLs}}

	found := make([][]Registry, len(sources))
	var group sync.WaitGroup
	for i, source := range sources {
		group.Go(func() {
			for _, address := range source.urls(ctx) {
				if destination, ok := ParseURLDestination(address); ok {
					found[i] = append(found[i], Registry{source.tool, destination})
				}
			}
			slices.SortFunc(found[i], func(a, b Registry) int { return cmp.Compare(a.String(), b.String()) })
		})
	}
	group.Wait()
	return slices.Compact(slices.Concat(found...))
}

// ParseURLDestination returns the host and port of an HTTP or HTTPS URL, without its user information.
func ParseURLDestination(address string) (Destination, bool) {
	parsed, err := url.Parse(address)
	if err != nil {
		return Destination{}, false
	}
	destination, err := parseDestination(formatHostPort(parsed))
	return destination, err == nil && getDefaultPort(parsed.Scheme) != ""
}

func formatHostPort(address *url.URL) string {
	return net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), getDefaultPort(address.Scheme)))
}

func getDefaultPort(scheme string) string {
	return map[string]string{"http": "80", "https": "443"}[scheme]
}

// A toolRunner queries the user's package managers.
type toolRunner struct{ *hosttool.Runner }

// runTool returns the output of the first trusted program in PATH that has one of names, or nil.
func (t *toolRunner) runTool(ctx context.Context, names []string, arguments ...string) []byte {
	cmd, err := t.NewCommand(ctx, names, arguments...)
	if err != nil {
		return nil
	}
	cmd.Env = append(cmd.Env, "GOTOOLCHAIN=local", "npm_config_update_notifier=false", "PIP_DISABLE_PIP_VERSION_CHECK=1") // avoid network access
	output, _ := cmd.Output()
	return output
}

func (t *toolRunner) findGoURLs(ctx context.Context) (urls []string) {
	var settings struct{ GOPROXY, GOSUMDB string }
	_ = json.Unmarshal(t.runTool(ctx, []string{"go"}, "env", "-json", "GOPROXY", "GOSUMDB"), &settings)
	entries := strings.FieldsFunc(settings.GOPROXY, func(r rune) bool { return r == ',' || r == '|' })
	if database := strings.Fields(settings.GOSUMDB); len(database) > 0 { // NAME[+KEY] [URL]
		name, _, _ := strings.Cut(database[0], "+")
		entries = append(append(entries, name), database[1:]...)
	}
	for _, entry := range entries {
		if entry = strings.TrimSpace(entry); strings.Contains(entry, "://") {
			urls = append(urls, entry)
		} else if strings.ContainsAny(entry, ".:/") { // otherwise a keyword, such as direct or off
			urls = append(urls, "https://"+entry)
		}
	}
	return urls
}

func (t *toolRunner) findNpmURLs(ctx context.Context) (urls []string) {
	var settings map[string]any
	_ = json.Unmarshal(t.runTool(ctx, []string{"npm"}, "config", "list", "--json"), &settings)
	for key, value := range settings {
		if address, ok := value.(string); ok && (key == "registry" || strings.HasSuffix(key, ":registry")) {
			urls = append(urls, address)
		}
	}
	return urls
}

func (t *toolRunner) findPipURLs(ctx context.Context) (urls []string) {
	pip := []string{"pip", "pip3"}
	version := make(chan []byte, 1)
	go func() { version <- t.runTool(ctx, pip, "--version") }()
	// Only the help text has the default index: "-i, --index-url <url> ... (default URL)."
	_, help, _ := strings.Cut(string(t.runTool(ctx, pip, "index", "--help")), "--index-url <url>")
	_, help, _ = strings.Cut(help, "(default")
	if index, _, ok := strings.Cut(help, ")"); ok {
		urls = append(urls, strings.Join(strings.Fields(index), ""))
	}
	// Each line has the form global.extra-index-url='one\ntwo'.
	for line := range strings.Lines(string(t.runTool(ctx, pip, "config", "list"))) {
		if key, value, _ := strings.Cut(strings.TrimSpace(line), "="); strings.HasSuffix(key, "index-url") || strings.HasSuffix(key, "find-links") {
			urls = append(urls, strings.Fields(strings.ReplaceAll(strings.Trim(value, `'"`), `\n`, " "))...)
		}
	}
	return append(urls, t.findPipFileURLs(string(<-version), urls)...)
}

// findPipFileURLs returns the file storage hosts of those indexes that are built into pip. No command prints them, so
// they are parsed from pip's source, whose directory is in version: "pip 23.2 from DIR (python 3.11)".
func (t *toolRunner) findPipFileURLs(version string, indexes []string) (urls []string) {
	_, dir, _ := strings.Cut(version, " from ")
	path := filepath.Join(dir[:max(strings.LastIndex(dir, " (python "), 0)], "_internal", "models", "index.py")
	if !t.IsTrusted(path) {
		return nil
	}
	source, _ := os.ReadFile(path)
	declaration := regexp.MustCompile(`PackageIndex\(\s*["'](.+?)["'],\s*file_storage_domain=["'](.+?)["']`)
	for _, match := range declaration.FindAllStringSubmatch(string(source), -1) {
		if slices.ContainsFunc(indexes, func(index string) bool { return strings.HasPrefix(index, match[1]) }) {
			urls = append(urls, "https://"+match[2])
		}
	}
	return urls
}

// findCargoURLs reads cargo's configuration files, because `cargo config` is unstable.
func (t *toolRunner) findCargoURLs(context.Context) (urls []string) {
	home := cmp.Or(t.Getenv("CARGO_HOME"), filepath.Join(t.Getenv("HOME"), ".cargo"))
	if !t.IsTrusted(home) {
		return nil
	}
	for _, name := range []string{"config", "config.toml"} {
		var settings struct {
			Source, Registries map[string]struct{ Registry, Index string }
		}
		data, _ := os.ReadFile(filepath.Join(home, name))
		_ = toml.Unmarshal(data, &settings)
		for _, source := range settings.Source {
			urls = append(urls, source.Registry)
		}
		for _, registry := range settings.Registries {
			urls = append(urls, registry.Index)
		}
	}
	for _, entry := range t.Environ() {
		if name, value, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "CARGO_REGISTRIES_") && strings.HasSuffix(name, "_INDEX") {
			urls = append(urls, value)
		}
	}
	// Cargo caches each sparse index in a directory named HOST-HASH, whose config.json has the download URL.
	indexes, _ := os.ReadDir(filepath.Join(home, "registry", "index"))
	for _, index := range indexes {
		var settings struct{ DL string }
		data, _ := os.ReadFile(filepath.Join(home, "registry", "index", index.Name(), "config.json"))
		_ = json.Unmarshal(data, &settings)
		if end := strings.LastIndexByte(index.Name(), '-'); end > 0 && settings.DL != "" {
			urls = append(urls, "https://"+index.Name()[:end], settings.DL)
		}
	}
	for i, address := range urls {
		urls[i] = strings.TrimPrefix(address, "sparse+")
	}
	return urls
}
