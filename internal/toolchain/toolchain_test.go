//go:build unix

package toolchain

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"belay/internal/pathutil"
)

// createFiles creates executable files, and a symlink for each content that starts with "-> ".
func createFiles(t *testing.T, files map[string]string) string {
	t.Helper()
	dir, _ := filepath.EvalSymlinks(t.TempDir())
	for name, content := range files {
		path := filepath.Join(dir, name)
		err := os.MkdirAll(filepath.Dir(path), 0o700)
		if target, isSymlink := strings.CutPrefix(content, "-> "); err == nil && isSymlink {
			err = os.Symlink(target, path)
		} else if err == nil {
			err = os.WriteFile(path, []byte(content), 0o700)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func assertReadable(t *testing.T, layout *Layout, home string, expected bool, names string) {
	t.Helper()
	for name := range strings.FieldsSeq(names) {
		if actual := pathutil.WithinAny(filepath.Join(home, name), layout.Readable); actual != expected {
			t.Errorf("%s: readable = %t, expected %t; all: %q", name, actual, expected, layout.Readable)
		}
	}
}

func TestSearchPathExposesInstallationsOnly(t *testing.T) {
	home := createFiles(t, map[string]string{
		"node/bin/node": "", "node/lib/x": "", "bin/script": "", "notes": "",
		".local/bin/tool": "-> ../../.venvs/tool/bin/tool", ".venvs/tool/bin/tool": "", ".venvs/tool/pyvenv.cfg": "", ".local/share/x": "",
		"other/bin/run": "", "other/lib/app.rb": "", "other/.git/HEAD": "",
		"work/bin/planted": "-> ../../Documents/tax", "work/link": "-> ../Documents", "Documents/tax": "",
	})
	path := strings.ReplaceAll("~/node/bin:~/bin:~/.local/bin:~/other/bin:~/work/bin:~/work/link:~:relative", "~", home)
	layout := Locate(Environment{Home: home, Vars: map[string]string{"PATH": path}, Untrusted: []string{home + "/work"}})
	assertReadable(t, layout, home, true, "node/lib/x bin/script .local/bin/tool .venvs/tool/pyvenv.cfg other/bin/run")
	assertReadable(t, layout, home, false, "notes .local/share/x other/lib/app.rb Documents/tax")
}

func TestVariableExposesOnlyItsToolsDirectory(t *testing.T) {
	home := createFiles(t, map[string]string{
		"nvm/nvm.sh": "", "cargo/registry/x": "", "cargo/credentials.toml": "", "Documents/tax": "", "other/pkg/main.go": "",
		"ca.pem": certificateMarker, "key.pem": certificateMarker + " PRIVATE KEY",
	})
	vars := map[string]string{"NVM_DIR": "nvm", "CARGO_HOME": "cargo", "GOPATH": "other", "SSL_CERT_FILE": "ca.pem", "PIP_CERT": "key.pem"}
	for _, entry := range listLocations() {
		for name := range strings.FieldsSeq(entry.variables) {
			if vars[name] == "" {
				vars[name] = "Documents"
			}
		}
	}
	for name, value := range vars {
		vars[name] = filepath.Join(home, value)
	}
	layout := Locate(Environment{Home: home, Vars: vars})
	assertReadable(t, layout, home, true, "nvm/nvm.sh cargo/registry/x ca.pem")
	assertReadable(t, layout, home, false, "cargo/credentials.toml Documents/tax other/pkg/main.go key.pem")
}

func TestConfigFilesLeadToOthers(t *testing.T) {
	home := createFiles(t, map[string]string{
		".gitconfig": "-> dotfiles/gitconfig", "dotfiles/other": "", ".ignore": "", "modules/cache/download/x": "", "Documents/tax": "",
		"dotfiles/gitconfig": "[core]\nexcludesFile = ~/.ignore\n[includeIf \"gitdir:~/\"]\npath = ~/.extra\npath = ~/work/config\n",
		".extra":             "[github]\ntoken = SECRET\nuser = ann\n", "work/config": "[core]\nexcludesFile = ~/Documents/tax\n",
		".config/go/env": "GOMODCACHE=~/modules\n",
	})
	layout := Locate(Environment{Home: home, Untrusted: []string{home + "/work"}})
	assertReadable(t, layout, home, true, ".ignore modules")
	assertReadable(t, layout, home, false, "dotfiles/other Documents/tax")
	configs := layout.ReadConfigs(func(path string) bool { return path == home+"/.extra" || path == home+"/dotfiles/gitconfig" })
	if len(configs) != 2 || configs[0].HasSecrets() || !configs[1].HasSecrets() || string(configs[1].Content) != "[github]\n\tuser = \"ann\"\n" {
		t.Errorf("configs = %+v, expected the main file and the included one without its token", configs)
	}
}

func TestCacheDetectsANewToolchain(t *testing.T) {
	home := createFiles(t, map[string]string{".cache/other": ""})
	var cache Cache
	assertReadable(t, cache.Locate(Environment{Home: home}), home, false, ".cache/pip")
	if err := os.Mkdir(home+"/.cache/pip", 0o700); err != nil {
		t.Fatal(err)
	}
	assertReadable(t, cache.Locate(Environment{Home: home}), home, true, ".cache/pip")
}

type sanitizeCase struct {
	sanitize        func([]byte) []byte
	input, expected string
}

func listSanitizeCases() map[string]sanitizeCase {
	return map[string]sanitizeCase{
		"npm": {sanitizeLines, `registry = https://ann:SECRET@mirror.example/npm/
//mirror.example:8443/npm/:_authToken=SECRET
  //mirror.example/:_password = "SECRET"` + "\r" + `
//mirror.example/:username=SECRET
//mirror.example/:keyfile=/SECRET
; //old.example/:_authToken=SECRET
_auth=SECRET
key="SECRET"
"cert"=SECRET
SECRET
@scope:registry=https://other.example/@scope/
cafile=/etc/ca.pem
save-exact=true`, "registry = https://mirror.example/npm/\n@scope:registry=https://other.example/@scope/\ncafile=/etc/ca.pem\nsave-exact=true"},
		"yarn": {sanitizeLines, `npmAuthToken: >
  SECRET=SECRET
npmRegistries:
  "//a.example":
    npmAuthIdent: "ann:SECRET"
npmScopes:
  own:
    npmRegistryServer: https://a.example # SECRET
  flow: {npmAuthToken: SECRET}
`, "npmScopes:\n  own:\n    npmRegistryServer: https://a.example\n"},
		"yarn 1": {sanitizeYarnrc, "registry \"https://a.example\"\n\"//a.example/:_authToken\" \"SECRET\"\n", "registry \"https://a.example\"\n"},
		"pip": {sanitizeLines, "[global]\nextra-index-url =\n  https://SECRET@a.example/\n  https://b.example/?token=SECRET\n",
			"[global]\nextra-index-url =\n  https://a.example/\n  https://b.example/?token=\n"},
		"conda":  {sanitizeLines, "channels:\n- https://a.example/t/an-SECRET-0123456789/own\n", "channels:\n- https://a.example/own\n"},
		"go":     {sanitizeGoEnv, "GOPROXY=https://ann:SECRET@a.example,direct\nGOAUTH=echo SECRET\n", "GOPROXY=https://a.example,direct\n"},
		"gradle": {sanitizeGradleProperties, "nexusPw=SECRET\\\norg.gradle.x=SECRET\nsystemProp.http.proxyPassword=SECRET\norg.gradle.daemon=false\n", "org.gradle.daemon=false\n"},
		"cargo":  {sanitizeTOML, "registries.own = {index = 'https://a.example', token = 'SECRET'} # SECRET\n", "[registries]\n[registries.own]\nindex = 'https://a.example'\n"},
		"maven": {sanitizeXML, "<settings><!-- SECRET --><server><id>a&amp;b</id><password>SECRET</password><httpHeaders><value>SECRET</value></httpHeaders></server></settings>",
			"<settings><server><id>a&amp;b</id>\n</server>\n</settings>\n"},
		"git": {sanitizeGitConfig, `[user]
name = "A \"B\"" # SECRET
signingKey = ABCD
[credential]
helper = "!echo SECRET"
[http "https://a.example"]
extraHeader = X-Own: SECRET
[url "https://ann:SECRET@a.example/"]
insteadOf = ssh://git@a.example/
`, "[user]\n\tname = \"A \\\"B\\\"\"\n\tsigningkey = \"ABCD\"\n[url \"https://a.example/\"]\n\tinsteadof = \"ssh://git@a.example/\"\n"},
	}
}

func TestSanitizeRemovesSecretsOnly(t *testing.T) {
	for name, c := range listSanitizeCases() {
		if actual := string(c.sanitize([]byte(c.input))); actual != c.expected {
			t.Errorf("%s:\n%s\nexpected:\n%s", name, actual, c.expected)
		}
	}
}

func FuzzSanitizedGitConfigIsValid(f *testing.F) {
	for _, c := range listSanitizeCases() {
		f.Add([]byte(c.input))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, c := range listSanitizeCases() {
			c.sanitize(input)
		}
		expected := slices.DeleteFunc(parseGitConfig(input), isSecretGitSetting)
		if actual := parseGitConfig(sanitizeGitConfig(input)); len(actual) != len(expected) {
			t.Errorf("settings = %q, expected as many as %q", actual, expected)
		}
	})
}

func TestMirrorSkipsUnreadableFilesAndSymlinkedTargets(t *testing.T) {
	dir := createFiles(t, map[string]string{
		".npm/_cacache/index-v5/a/open": "x", ".npm/_cacache/index-v5/a/denied": "x", ".npm/_cacache/index-v5/b/f": "x",
		"caches/npm/_cacache/index-v5/b": "-> ../../../../outside", "outside/f": "unchanged",
	})
	new(Mirror).Populate(MirrorRequest{
		CacheDir: dir + "/caches", Command: "npm ci", Redirects: Locate(Environment{Home: dir}).Redirects,
		IsReadable: func(path string) bool { return filepath.Base(path) != "denied" },
	})
	index := dir + "/caches/npm/_cacache/index-v5"
	if content, _ := os.ReadFile(dir + "/outside/f"); string(content) != "unchanged" || !pathExists(index+"/a/open") || pathExists(index+"/a/denied") {
		t.Errorf("outside/f contains %q; copied: open %v, denied %v; expected \"unchanged\", true and false", content, pathExists(index+"/a/open"), pathExists(index+"/a/denied"))
	}
}

func TestVirtualenvMirrorIsWritableAndFollowsTheHost(t *testing.T) {
	const venv, packages = "/virtualenvs/app-wBZ_yRzG-py3.11", "/lib/python3.11/site-packages/"
	dir := createFiles(t, map[string]string{
		"host" + venv + packages + "dep-1.dist-info/RECORD": "", "host" + venv + packages + "app.pth": "", "host" + venv + "/bin/tool": "",
	})
	source, target := dir+"/host"+venv, dir+"/private"+venv
	writeFile := func(path, content string) {
		if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	populate := func() {
		request := MirrorRequest{CacheDir: dir, WorkingDir: "/src/app/tests", IsReadable: func(string) bool { return true }}
		request.Redirects = []Redirect{{Name: "private", HostDir: dir + "/host", virtualenvDir: "virtualenvs"}}
		new(Mirror).Populate(request)
	}
	writeFile(source+"/bin/tool", "#!"+source+"/bin/python")
	populate()
	if script, _ := os.ReadFile(target + "/bin/tool"); string(script) != "#!"+target+"/bin/python" {
		t.Errorf("the mirrored script is %q, expected it to run the mirror's interpreter", script)
	}
	writeFile(target+packages+"app.pth", "changed")
	writeFile(target+packages+"extra.py", "")
	populate()
	if content, _ := os.ReadFile(source + packages + "app.pth"); len(content) > 0 || !pathExists(target+packages+"extra.py") {
		t.Errorf("the host's app.pth is %q; expected it empty, and extra.py to remain in the mirror", content)
	}
	writeFile(source+packages+"third-1.dist-info", "")
	populate()
	if !pathExists(target + packages + "third-1.dist-info") {
		t.Error("the mirror lacks a package that the host has installed since")
	}
}
