//go:build unix

package seatbelt

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"belay/internal/config"
	"belay/internal/policy"
)

const (
	home = "/Users/a.b"
	work = home + `/wé "x") (allow default) ;[\`
)

func newPolicy(grants ...policy.Target) *policy.Policy {
	settings := config.Default()
	settings.DenyRead.Add, settings.DenyRead.Except = []string{"*.pe[mk]", "~/**/vault?"}, []string{"~/.aws/config"}
	settings.AutoExec.Add = []string{"café/run"}
	dirs := config.Dirs{Home: home, ConfigFile: home + "/.config/belay/config.toml", State: home + "/state"}
	r := &policy.Policy{
		Tier: policy.Workspace, FoldCase: true, Home: home, Roots: []string{work}, GitDirs: []string{work + "/.git", home + "/bare"},
		TempDir: home + "/state/temp", CacheDir: home + "/state/caches",
		Lists: policy.NewLists(policy.Machine{Dirs: dirs, OS: "darwin"}, settings, true),
	}
	for _, target := range grants {
		r.Grants = append(r.Grants, policy.Grant{Target: target})
	}
	return r
}

// A form is an atom of the profile language, or a list of forms.
type form struct {
	atom string
	list []form
}

func parseProfile(t *testing.T, text string) []form {
	stack := [][]form{nil}
	for _, token := range regexp.MustCompile(`;.*|#?"[^"]*"|[()]|[^\s()]+`).FindAllString(text, -1) {
		switch top := len(stack) - 1; token[0] {
		case ';':
		case '(':
			stack = append(stack, nil)
		case ')':
			stack = append(stack[:top-1], append(stack[top-1], form{list: stack[top]}))
		default:
			stack[top] = append(stack[top], form{atom: strings.Trim(token, `#"`)})
		}
	}
	if len(stack) != 1 {
		t.Fatalf("the parentheses do not balance:\n%s", text)
	}
	return stack[0]
}

// newEvaluator evaluates p for regular files as Seatbelt does: the last matching rule applies. Some operations are
// allowed regardless of the default unless a rule names them.
func newEvaluator(t *testing.T, p *Profile) func(operation, path string) bool {
	rules, compiled := parseProfile(t, p.Text), map[string]*regexp.Regexp{}
	var matches func(f form, path string) bool
	matches = func(f form, path string) bool {
		kind, arguments := f.list[0].atom, f.list[1:]
		if kind == "require-all" {
			return !slices.ContainsFunc(arguments, func(argument form) bool { return !matches(argument, path) })
		}
		return slices.ContainsFunc(arguments, func(argument form) bool {
			value := argument.atom
			if argument.list != nil && argument.list[0].atom == "param" {
				i, _ := strconv.Atoi(argument.list[1].atom[1:])
				value = p.Parameters[i]
			}
			switch kind {
			case "require-any":
				return matches(argument, path)
			case "require-not":
				return !matches(argument, path)
			case "literal":
				return path == value
			case "subpath":
				return strings.HasPrefix(path+"/", strings.TrimSuffix(value, "/")+"/")
			case "regex":
				if compiled[value] == nil {
					compiled[value] = regexp.MustCompile(value)
				}
				return compiled[value].MatchString(path)
			case "vnode-type", "extension":
				return false
			}
			t.Fatalf("%s is not a file filter", kind)
			return false
		})
	}
	return func(operation, path string) (allowed bool) {
		allowed = operation == "file-link" || operation == "file-clone"
		for _, rule := range rules {
			filters := slices.DeleteFunc(slices.Clone(rule.list), func(f form) bool { return f.list == nil })
			if slices.ContainsFunc(rule.list, func(f form) bool { return f.atom == operation }) &&
				(len(filters) == 0 || slices.ContainsFunc(filters, func(f form) bool { return matches(f, path) })) {
				allowed = rule.list[0].atom == "allow"
			}
		}
		return allowed
	}
}

func TestProfileAllowsNothingThatPolicyDenies(t *testing.T) {
	starts := []string{home, work, work, work + "/.git", home + "/bare", home + "/state", "/opt"}
	names := strings.Fields(`src .git .GIT hooks Hooks config commondir modules worktrees node_modules venv .husky .envrc .EnvRC .vscode
		tasks.json ſettings.json .claude a.code-workspace .env .ENV.local .env.example id_rsa id_rsa.pub id_ed25519_sk k.pem vaulté .ssh .aws
		.zshrc .config belay config.toml temp caches token Library LaunchAgents Keychains run café CAFÉ ` + "cafe\u0301")
	readOnly := newPolicy()
	readOnly.Tier = policy.ReadOnly
	random := rand.New(rand.NewPCG(1, 2))
	for _, r := range []*policy.Policy{newPolicy(), readOnly, newPolicy(policy.Target{Kind: policy.WritePath, Name: home}, policy.Target{Kind: policy.CommandEnvFiles})} {
		allows := newEvaluator(t, NewCommandProfile(r, nil))
		for range 3000 {
			path := starts[random.IntN(len(starts))]
			for range 1 + random.IntN(3) {
				path += "/" + names[random.IntN(len(names))]
			}
			if (allows("file-read*", path) || allows("file-clone", path)) && !r.Sandbox().CheckRead(path).Allowed() {
				t.Errorf("the profile allows reading %s, which the policy denies", path)
			}
			if (allows("file-write*", path) || allows("file-link", path)) && !r.Sandbox().CheckWrite(path).Allowed() {
				t.Errorf("the profile allows writing %s, which the policy denies", path)
			}
		}
	}
}

func TestProfileAllowsCommonPaths(t *testing.T) {
	allows := newEvaluator(t, NewCommandProfile(newPolicy(policy.Target{Kind: policy.AutoExecPath, Name: work + "/.envrc"}), nil))
	for path, expected := range map[string]string{
		work + "/src/main.c":                           "rw",
		work + "/.git/index":                           "rw",
		work + "/.git/refs/heads/config":               "rw",
		work + "/.env.example":                         "rw",
		work + "/.envrc":                               "rw",
		work + "/node_modules/a/.vscode/settings.json": "rw",
		home + "/state/temp/.env":                      "rw",
		home + "/state/caches/go/a":                    "rw",
		home + "/.aws/config":                          "r",
		"/usr/bin/cc":                                  "r",
		work + "/src/.envrc":                           "r",
		work + "/.vscode":                              "r",
		work + "/cafe\u0301/run":                       "r",
		work + "/.env":                                 "",
		home + "/state/token":                          "",
		"/dev/ttys001":                                 "",
	} {
		if read, write := allows("file-read*", path), allows("file-write*", path); read != (expected != "") || write != (expected == "rw") {
			t.Errorf("%s: read %t, write %t, expected %q", path, read, write, expected)
		}
	}
}

func TestProfileTextContainsNoPaths(t *testing.T) {
	for _, p := range []*Profile{NewCommandProfile(newPolicy(), nil), NewComputeOnlyProfile(work)} {
		parseProfile(t, p.Text)
		if strings.Contains(p.Text, "allow default") || strings.Contains(p.Text, home) {
			t.Errorf("the profile text contains a path:\n%s", p.Text)
		}
		if argv := p.Argv("-p"); !slices.ContainsFunc(argv, func(word string) bool { return strings.HasSuffix(word, "="+work) }) || argv[len(argv)-2] != "--" {
			t.Errorf("Argv = %q, expected a path parameter and --", argv)
		}
	}
}

func TestProfileAllowsOnlySessionAndGrantedPorts(t *testing.T) {
	text := NewCommandProfile(newPolicy(policy.Target{Kind: policy.Port, Name: "5432"}), []int{49200}).Text
	if actual := regexp.MustCompile(`\(remote [^)]*\)`).FindAllString(text, -1); !slices.Equal(actual, []string{`(remote ip "localhost:49200")`, `(remote ip "localhost:5432")`}) {
		t.Errorf("remote filters = %q, expected ports 49200 and 5432", actual)
	}
}

func TestProfileFollowsTheReadAllowList(t *testing.T) {
	r := newPolicy(policy.Target{Kind: policy.ReadPath, Name: home + "/granted"})
	r.BoundDirs, r.Toolchains.Readable = []string{home + "/bound"}, []string{home + "/.cargo"}
	r.Toolchains.Secrets = policy.NewRelocatedSecrets(map[string]string{"KUBECONFIG": home + "/granted/kube"}, home, true)
	allowed := []string{work + "/a", home + "/bound/a", home + "/granted/a", home + "/.cargo/bin/cargo", home + "/state/temp/a", "/usr/lib/a"}
	closed := []string{home + "/Documents/a", home + "/other/main.go", home + "/.unknownrc", home + "/Library/Mail/a", "/Users/other/a", "/Volumes/data/a", "/private/tmp/a"}
	denied := []string{home + "/.cargo/credentials.toml", home + "/granted/kube", home + "/.ssh/config", home + "/state/token"}
	for _, r.ReadAnywhere = range []bool{false, true} {
		allows := newEvaluator(t, NewCommandProfile(r, nil))
		for _, path := range slices.Concat(allowed, closed, denied) {
			expected := slices.Contains(allowed, path) || r.ReadAnywhere && slices.Contains(closed, path)
			if actual := allows("file-read*", path); actual != expected || r.Sandbox().CheckRead(path).Allowed() != expected {
				t.Errorf("with ReadAnywhere %t, reading %s is allowed = %t, expected %t from the profile and the policy", r.ReadAnywhere, path, actual, expected)
			}
		}
	}
}

func TestProfileDeniesKeyFilesByContent(t *testing.T) {
	r, root := newPolicy(), t.TempDir()
	r.Roots = []string{root}
	r.ContainsSecret = func(path string) bool { return strings.Contains(filepath.Base(path), "private") }
	r.IsCommitted = func(path string) bool { return strings.HasSuffix(path, "/.env.test") }
	createFile := func(name string) {
		path := filepath.Join(root, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	files := map[string]bool{"certs/private.key": false, "private.env": false, ".env": false, "certs/public.key": true, ".env.test": true, "node_modules/a/private.key": true}
	for name := range files {
		createFile(name)
	}
	allows := newEvaluator(t, NewCommandProfile(r, nil))
	for name, expected := range files {
		if read, write := allows("file-read*", root+"/"+name), allows("file-write*", root+"/"+name); read != expected || write != expected {
			t.Errorf("%s: read %t, write %t, expected %t", name, read, write, expected)
		}
	}
	if allows("file-write*", root+"/certs") {
		t.Error("the profile allows renaming the directory of a private key")
	}

	for index := range maxLiteralFiles {
		createFile("many/private" + strconv.Itoa(index) + ".key")
	}
	allows = newEvaluator(t, NewCommandProfile(r, nil))
	if allows("file-read*", root+"/many/private99.key") || allows("file-read*", root+"/private.env") || !allows("file-read*", root+"/main.go") {
		t.Error("above maxLiteralFiles, expected a denial of key files only")
	}
}
