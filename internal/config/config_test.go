package config

import (
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func writeFile(t testing.TB, file, content string) string {
	t.Helper()
	if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func newConfigPath(t testing.TB) string { return filepath.Join(t.TempDir(), "config.toml") }

func TestErrorNamesTheLine(t *testing.T) {
	for content, expected := range map[string]string{
		"\nteir = 'readonly'":                         `line 2: unknown key "teir"`,
		"[allow]\nports = []\nhots = []":              `line 3: unknown key "allow.hots"`,
		"# note\n[alow]\nhosts = []":                  `line 2: unknown key "alow`,
		"\n\ntier = 'read-only'":                      `line 3: tier: "read-only" is not one of readonly,`,
		"tier = ''":                                   `line 1: tier:`,
		"\ntier = 3":                                  `line 2: cannot decode TOML integer into a setting of type string`,
		"\nread_anywhere = 'no'":                      `line 2: `,
		"\ntier = 'readonly'\ntier = 'full'":          `line 3: `,
		"\ntier = 'readonly":                          `line 2: `,
		"[allow]\n\nwrite = ['relative']":             `line 3: allow.write: "relative" must be absolute`,
		"\nallow.ports = [80, 70000]":                 `line 2: allow.ports: 70000 is not between`,
		"\nallow = {hosts = ['https://example.com']}": `line 2: allow.hosts:`,
		"[allow]\nhosts = ['*']":                      `line 2: allow.hosts:`,
		"[deny_read]\nadd = ['*.{pem,key}']":          `line 2: deny_read.add: "*.{pem,key}": braces`,
		"[deny_read]\nadd = ['[a']":                   `line 2: deny_read.add:`,
		"[deny_read]\nadd = ['!a']":                   `line 2: deny_read.add:`,
		"approval_ttl = '15'":                         `line 1: approval_ttl:`,
	} {
		if c, err := Load(writeFile(t, newConfigPath(t), content)); c != nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("Load(%q) error = %v, expected it to contain %s", content, err, expected)
		}
	}
}

func TestOnlyAMissingFileYieldsTheDefaults(t *testing.T) {
	file := newConfigPath(t)
	if c, err := Load(file); err != nil || !reflect.DeepEqual(c, Default()) {
		t.Errorf("Load = %v, %v; expected the default config", c, err)
	}
	if _, err := Load(filepath.Dir(file)); err == nil {
		t.Error("Load succeeded for a directory, expected an error")
	}
	if runtime.GOOS != "windows" && os.Symlink("gone", file) == nil {
		if _, err := NewSource(file).Current(); err == nil {
			t.Error("Current succeeded for a dangling symlink, expected an error")
		}
	}
}

func TestVariablesOverrideTheFile(t *testing.T) {
	file := writeFile(t, newConfigPath(t), "tier = 'full'\nowners = ['ann']\n[allow]\nports = [1, 80, 443]")
	source := NewSource(file)
	base, _ := source.Current()
	t.Setenv("BELAY_TIER", "readonly")
	t.Setenv("BELAY_ALLOW_PORTS", "80, 443")
	t.Setenv("BELAY_TOKEN", "secret")
	loaded, err := Load(file)
	if err != nil || loaded.Tier != "readonly" || !slices.Equal(loaded.Allow.Ports, []int{80, 443}) || loaded.Owners[0] != "ann" {
		t.Fatalf("Load = %v, %v; expected tier readonly, ports 80 and 443, and owner ann", loaded, err)
	}
	sent := EncodeVariables()
	t.Setenv("BELAY_READ_ANYWHERE", "perhaps")
	if _, err := Load(file); err == nil || !strings.HasPrefix(err.Error(), "BELAY_READ_ANYWHERE: ") {
		t.Errorf("Load error = %v, expected it to name BELAY_READ_ANYWHERE", err)
	}
	for _, name := range []string{"BELAY_TIER", "BELAY_ALLOW_PORTS", "BELAY_READ_ANYWHERE"} {
		t.Setenv(name, "")
	}
	if overridden, err := source.WithVariables(sent); !reflect.DeepEqual(overridden, loaded) || strings.Contains(sent, "secret") || base.Allow.Ports[0] != 1 {
		t.Errorf("WithVariables(%q) = %v, %v; expected the loaded config, no secret in the variables and an unchanged base", sent, overridden, err)
	}
}

func TestClientCannotRelaxDaemonSettings(t *testing.T) {
	source := NewSource(writeFile(t, newConfigPath(t), "read_only = true\n[audit]\nevidence = true\nsync_reads = true"))
	daemon, _ := source.Current()
	actual, err := source.WithVariables("BELAY_READ_ONLY=false&BELAY_AUDIT_EVIDENCE=false&BELAY_AUDIT_SYNC_READS=false&BELAY_OUTPUT_LIMIT_MB=999")
	if err != nil || !reflect.DeepEqual(actual, daemon) {
		t.Errorf("WithVariables = %+v, %v; expected the daemon's config unchanged", actual, err)
	}
	if actual, err := NewSource(newConfigPath(t)).WithVariables("BELAY_READ_ONLY=true"); err != nil || !actual.ReadOnly {
		t.Errorf("WithVariables(BELAY_READ_ONLY=true) = %+v, %v; expected ReadOnly", actual, err)
	}
}

func TestClientVariablesCannotWiden(t *testing.T) {
	source := NewSource(writeFile(t, newConfigPath(t), `tier = 'confirm'
out_of_bounds = 'deny'
allowed_tools = ['read']
limits.processes = 9`))
	expected, _ := source.Current()
	for variables := range strings.FieldsSeq(`TIER=full OUT_OF_BOUNDS=ask READ_ANYWHERE=true OWNERS=eve APPROVAL_TTL=9h ALLOWED_TOOLS=run POLICY=~/p
		ALLOW_READ=~/a ALLOW_WRITE=~/a ALLOW_HOSTS=a.example ALLOW_PORTS=1 ALLOW_PACKAGES=true ALLOW_ENV_FILES=tools ENV_PASS=*
		DENY_READ_EXCEPT=.env LANDING_POINTS_EXCEPT=.envrc LIMITS_PROCESSES=0 SANDBOX_ACCEPT_PARTIAL=true`) {
		if actual, err := source.WithVariables("BELAY_" + variables); err != nil || !reflect.DeepEqual(actual, expected) {
			t.Errorf("%s: actual %+v, %v", variables, actual, err)
		}
	}
	actual, err := NewSource(writeFile(t, newConfigPath(t), "deny_read.add = ['a']")).WithVariables("BELAY_DENY_READ_ADD=b")
	if err != nil || !slices.Equal(actual.DenyRead.Add, []string{"a", "b"}) {
		t.Errorf("actual %+v, %v, expected both patterns", actual, err)
	}
}

func TestSourceReloadsAfterEveryEdit(t *testing.T) {
	file := newConfigPath(t)
	source := NewSource(file)
	for _, step := range [][2]string{{"owners = ['a']", "a"}, {"owners = ['b']", "b"}, {"owners = ['b'", ""}, {"owners = ['c']", "c"}} {
		writeFile(t, file, step[0])
		c, err := source.Current()
		if (err != nil) != (step[1] == "") || err == nil && c.Owners[0] != step[1] {
			t.Errorf("config %q: Current = %v, %v; expected the file's owner, or an error if the file is invalid", step[0], c, err)
		}
		if again, _ := source.Current(); again != c {
			t.Error("Current returned a new pointer for unchanged settings")
		}
	}
}

func TestEverySettingIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	for key := range listSettings(reflect.ValueOf(Config{}), "") {
		if !strings.Contains(string(page), "`"+key+"`") {
			t.Errorf("docs/configuration.md lacks %s", key)
		}
	}
}
