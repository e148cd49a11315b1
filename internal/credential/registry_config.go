package credential

import (
	"cmp"
	"encoding/base64"
	"encoding/xml"
	"maps"
	"net/http"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"

	"belay/internal/hosttool"
	"belay/internal/sandbox/proxy"
)

// FindRegistries returns the private registries of the owner's npm, pip, cargo and Go, and the repositories of their
// Maven. It reads only files and variables.
func FindRegistries(host *hosttool.Runner) []Registry {
	f := &registryFinder{Runner: host}
	f.addNpmRegistries()
	f.addPipRegistries()
	f.addGoRegistries()
	f.addCargoRegistries()
	f.addMavenRegistries()
	return f.registries
}

type registryFinder struct {
	*hosttool.Runner

	registries []Registry
}

// addRegistry adds the registry at address, unless that is not an HTTP URL.
func (f *registryFinder) addRegistry(tool, address string, a *authorization, vars map[string]string) {
	parsed, err := url.Parse(address)
	if destination, ok := proxy.ParseURLDestination(address); ok && err == nil {
		if tool == "pip" { // the archives are usually beside the index, as in /NAME/simple and /NAME/packages
			parsed.Path = path.Dir(path.Clean("/" + parsed.Path))
		}
		f.registries = append(f.registries, Registry{proxy.Registry{Tool: tool, Destination: destination}, parsed, a, vars})
	}
}

// addURLs adds those of addresses for which the URL or the netrc file has a login. If they are the value of variable,
// the command gets that value without the logins.
func (f *registryFinder) addURLs(tool, addresses, variable string) {
	var vars map[string]string
	if stripped := userinfoPattern().ReplaceAllString(addresses, "://"); variable != "" && stripped != addresses {
		vars = map[string]string{variable: stripped}
	}
	for address := range strings.FieldsFuncSeq(addresses, func(r rune) bool { return strings.ContainsRune(" \t\n,|", r) }) {
		parsed, err := url.Parse(address)
		if err != nil || parsed.Host == "" {
			continue
		}
		if password, _ := parsed.User.Password(); parsed.User != nil {
			f.addRegistry(tool, address, newBasicAuthorization(parsed.User.Username(), password), vars)
		} else if a := findNetrcLogin(f.Runner, parsed); a != nil && (tool == "pip" || tool == "go" && parsed.Scheme == "https") {
			f.addRegistry(tool, address, a, vars)
		}
	}
}

var (
	userinfoPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`://[^/\s]*@`) })
	variablePattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{[^{}]+\}`) })
)

// expandVariables replaces each ${PREFIXNAME} in text with the owner's variable NAME.
func expandVariables(host *hosttool.Runner, text, prefix string) string {
	if !strings.Contains(text, "${") {
		return text
	}
	return variablePattern().ReplaceAllStringFunc(text, func(reference string) string {
		return host.Getenv(strings.TrimPrefix(strings.Trim(reference, "${?}"), prefix))
	})
}

// parseINI adds the settings in data to settings, ignoring sections. A value continues on more deeply indented lines.
func parseINI(data []byte, settings map[string]string) {
	key, keyIndent := "", 0
	for line := range strings.Lines(string(data)) {
		trimmed, indent := strings.TrimSpace(line), len(line)-len(strings.TrimLeft(line, " \t"))
		switch name, value, found := strings.Cut(trimmed, "="); {
		case trimmed == "" || trimmed[0] == '#' || trimmed[0] == ';':
		case key != "" && indent > keyIndent:
			settings[key] += "\n" + trimmed
		case found:
			key, keyIndent = strings.TrimSpace(name), indent
			settings[key] = strings.Trim(value, " \t\"'")
		default:
			key = ""
		}
	}
}

// readNpmSettings returns the owner's settings. See npmrc(5).
func readNpmSettings(host *hosttool.Runner) map[string]string {
	settings := map[string]string{}
	userFile := cmp.Or(host.Getenv("npm_config_userconfig"), host.Getenv("NPM_CONFIG_USERCONFIG"), host.ExpandHome("~/.npmrc"))
	for _, file := range []string{"/etc/npmrc", "/usr/local/etc/npmrc", "/opt/homebrew/etc/npmrc", userFile} {
		for line := range strings.Lines(string(host.ReadFile(file))) { // npm has no continuation lines
			parseINI([]byte(expandVariables(host, line, "")), settings)
		}
	}
	for _, key := range []string{"registry", "cafile"} {
		settings[key] = cmp.Or(host.Getenv("npm_config_"+key), host.Getenv("NPM_CONFIG_"+strings.ToUpper(key)), settings[key])
	}
	return settings
}

// addNpmRegistries adds the logins whose keys have the form //HOST/PATH/:NAME. See npmrc(5), "Auth related configuration".
func (f *registryFinder) addNpmRegistries() {
	settings := readNpmSettings(f.Runner)
	plainHosts := map[string]bool{}
	keys := slices.Sorted(maps.Keys(settings))
	for _, key := range keys {
		if parsed, err := url.Parse(settings[key]); err == nil && (key == "registry" || strings.HasSuffix(key, ":registry")) {
			plainHosts[parsed.Host] = parsed.Scheme == "http"
			f.addURLs("npm", settings[key], "")
		}
	}
	for _, key := range keys {
		prefix, name, _ := strings.CutLast(key, ":")
		parsed, err := url.Parse("https:" + prefix)
		value := settings[key]
		if err != nil || value == "" {
			continue
		}
		if plainHosts[parsed.Host] {
			parsed.Scheme = "http"
		}
		switch decoded, _ := base64.StdEncoding.DecodeString(value); name {
		case "_authToken":
			f.addRegistry("npm", parsed.String(), newAuthorization("Bearer "+value, value), nil)
		case "_auth":
			user, password, _ := strings.Cut(string(decoded), ":")
			f.addRegistry("npm", parsed.String(), newBasicAuthorization(user, password), nil)
		case "_password":
			f.addRegistry("npm", parsed.String(), newBasicAuthorization(settings[prefix+":username"], string(decoded)), nil)
		}
	}
}

// readPipSettings returns the settings in the owner's files. See pip's documentation, "Configuration".
func readPipSettings(host *hosttool.Runner) map[string]string {
	settings := map[string]string{}
	configDir := cmp.Or(host.Getenv("XDG_CONFIG_HOME"), "~/.config")
	for _, name := range []string{"/etc/pip.conf", "~/.pip/pip.conf", configDir + "/pip/pip.conf", "~/Library/Application Support/pip/pip.conf", host.Getenv("PIP_CONFIG_FILE")} {
		parseINI(host.ReadFile(host.ExpandHome(name)), settings)
	}
	return settings
}

func (f *registryFinder) addPipRegistries() {
	for _, name := range []string{"PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL"} {
		f.addURLs("pip", f.Getenv(name), name)
	}
	settings := readPipSettings(f.Runner)
	for _, key := range []string{"index-url", "index_url", "extra-index-url", "extra_index_url"} {
		f.addURLs("pip", settings[key], "")
	}
}

// addGoRegistries adds the module proxies. See the Go Modules Reference, "Passing credentials to private proxies".
func (f *registryFinder) addGoRegistries() {
	if proxies := f.Getenv("GOPROXY"); proxies != "" {
		f.addURLs("go", proxies, "GOPROXY")
		return
	}
	settings := map[string]string{}
	for _, name := range []string{"~/Library/Application Support/go/env", cmp.Or(f.Getenv("XDG_CONFIG_HOME"), "~/.config") + "/go/env"} {
		parseINI(f.ReadFile(cmp.Or(f.Getenv("GOENV"), f.ExpandHome(name))), settings)
	}
	f.addURLs("go", settings["GOPROXY"], "")
}

// findNetrcLogin returns the login for address in the owner's netrc file, or nil.
func findNetrcLogin(host *hosttool.Runner, address *url.URL) *authorization {
	entry := parseNetrc(host.ReadFile(cmp.Or(host.Getenv("NETRC"), host.ExpandHome("~/.netrc"))), address.Host, address.Hostname())
	if entry["password"] == "" {
		return nil
	}
	return newBasicAuthorization(entry["login"], entry["password"])
}

// parseNetrc returns the fields of the first entry for one of machines. It ignores the default entry, as Go does.
func parseNetrc(data []byte, machines ...string) (entry map[string]string) {
	var tokens []string
	for line := range strings.Lines(string(data)) {
		if !strings.HasPrefix(strings.TrimSpace(line), "#") {
			tokens = append(tokens, strings.Fields(line)...)
		}
	}
	for ; len(tokens) >= 2 && tokens[0] != "default"; tokens = tokens[2:] {
		switch key, value := tokens[0], tokens[1]; {
		case key == "machine" && entry != nil:
			return entry
		case key == "machine" && slices.Contains(machines, value):
			entry = map[string]string{}
		case entry != nil:
			entry[key] = strings.Trim(value, `"`)
		}
	}
	return entry
}

// addCargoRegistries adds the sparse registries that have a token. See The Cargo Book, "Registry Authentication".
func (f *registryFinder) addCargoRegistries() {
	settings := map[string]string{} // by the name of the equivalent variable
	for _, file := range []string{"config.toml", "config", "credentials.toml", "credentials"} {
		var parsed struct {
			Registries map[string]struct{ Index, Token string }
		}
		_ = toml.Unmarshal(f.ReadFile(filepath.Join(cmp.Or(f.Getenv("CARGO_HOME"), f.ExpandHome("~/.cargo")), file)), &parsed) // cargo reports an invalid file
		for name, registry := range parsed.Registries {
			prefix := "CARGO_REGISTRIES_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
			settings[prefix+"_INDEX"] = cmp.Or(registry.Index, settings[prefix+"_INDEX"])
			settings[prefix+"_TOKEN"] = cmp.Or(registry.Token, settings[prefix+"_TOKEN"])
		}
	}
	for _, entry := range f.Environ() {
		if name, value, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "CARGO_REGISTRIES_") {
			settings[name] = value
		}
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		prefix, isIndex := strings.CutSuffix(name, "_INDEX")
		address, isSparse := strings.CutPrefix(settings[name], "sparse+")
		if token := settings[prefix+"_TOKEN"]; isIndex && isSparse && token != "" {
			// Cargo does not contact a registry that declares auth-required unless it has a token and a provider.
			vars := map[string]string{prefix + "_TOKEN": formatPlaceholder(prefix), prefix + "_CREDENTIAL_PROVIDER": "cargo:token"}
			f.addRegistry("cargo", address, newAuthorization(token, strings.TrimPrefix(token, "Bearer ")), vars)
		}
	}
}

// mavenSettings is a part of settings.xml. See Maven's "Settings Reference".
type mavenSettings struct {
	Servers            []mavenServer     `xml:"servers>server"`
	Mirrors            []mavenRepository `xml:"mirrors>mirror"`
	Repositories       []mavenRepository `xml:"profiles>profile>repositories>repository"`
	PluginRepositories []mavenRepository `xml:"profiles>profile>pluginRepositories>pluginRepository"`
}

type mavenRepository struct {
	ID  string `xml:"id"`
	URL string `xml:"url"`
}

type mavenServer struct {
	ID       string `xml:"id"`
	Username string `xml:"username"`
	Password string `xml:"password"`
	Headers  []struct {
		Name  string `xml:"name"`
		Value string `xml:"value"`
	} `xml:"configuration>httpHeaders>property"`
}

func (f *registryFinder) addMavenRegistries() {
	var settings mavenSettings
	if xml.Unmarshal(f.ReadFile(f.ExpandHome("~/.m2/settings.xml")), &settings) != nil {
		return
	}
	expand := func(text string) string { return expandVariables(f.Runner, strings.TrimSpace(text), "env.") }
	logins := map[string]*authorization{}
	for _, server := range settings.Servers {
		a := &authorization{header: http.Header{}}
		if password := expand(server.Password); password != "" && !strings.HasPrefix(password, "{") { // {...} is encrypted
			a = newBasicAuthorization(expand(server.Username), password)
		}
		for _, header := range server.Headers {
			value := expand(header.Value)
			a.header.Set(expand(header.Name), value)
			if token := strings.TrimPrefix(value, "Bearer "); len(token) >= minMaskedBytes {
				a.secrets = append(a.secrets, token)
			}
		}
		if len(a.header) > 0 {
			logins[expand(server.ID)] = a
		}
	}
	for _, repository := range slices.Concat(settings.Mirrors, settings.Repositories, settings.PluginRepositories) {
		f.addRegistry("maven", expand(repository.URL), logins[expand(repository.ID)], nil)
	}
}
