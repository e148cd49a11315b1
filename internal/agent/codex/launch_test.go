//go:build unix

package codex

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
}

func TestOverridesFollowTheUsersLastOne(t *testing.T) {
	for args, expected := range map[string]string{
		"exec prompt":             "--config=k=v exec prompt",
		"-c a=1 exec -c b=2 text": "-c a=1 exec -c b=2 --config=k=v text",
		"exec -cb=2 -- -c":        "exec -cb=2 --config=k=v -- -c",
	} {
		if actual := strings.Join(insertOverrides(strings.Fields(args), []string{"k=v"}), " "); actual != expected {
			t.Errorf("insertOverrides(%q) returned %q, expected %q", args, actual, expected)
		}
	}
}

func TestResumeRetainsOptionsButNotThePrompt(t *testing.T) {
	actual := buildResumeArguments(strings.Fields("--config=k=v resume --last -s read-only --search -i a.png prompt"), "ID")
	if expected := strings.Fields("resume ID --config=k=v -s read-only --search"); !slices.Equal(actual, expected) {
		t.Errorf("buildResumeArguments returned %q, expected %q", actual, expected)
	}
}

// An override for a server that Codex does not load would make its config invalid.
func TestLoadServersSkipsAnUntrustedProject(t *testing.T) {
	codexHome, project := t.TempDir(), t.TempDir()
	writeFile(t, filepath.Join(project, ".git", "HEAD"), "")
	writeFile(t, filepath.Join(project, ".codex", "config.toml"), "mcp_servers.project.command = 'a'")
	writeFile(t, filepath.Join(codexHome, "work.config.toml"), "mcp_servers.profile.command = 'a'")
	for trust, expected := range map[string]string{"trusted": "flag profile project user", "untrusted": "flag profile user"} {
		writeFile(t, filepath.Join(codexHome, "config.toml"), "mcp_servers.user.command = 'a'\nprojects.'"+project+"'.trust_level = '"+trust+"'")
		servers, err := loadServers(codexHome, filepath.Join(project, "src"), strings.Fields("-p work -c mcp_servers.flag.command=unquoted"))
		if actual := strings.Join(slices.Sorted(maps.Keys(servers)), " "); actual != expected || err != nil {
			t.Errorf("%s: loadServers returned %q and %v, expected %q", trust, actual, err, expected)
		}
	}
}

func TestAnotherEnvironmentIsRejected(t *testing.T) {
	const belay = "[[environments]]\nid = 'belay'\nprogram = 'belay'\nargs = ['agent', 'codex', 'exec-server']\n"
	for content, isAccepted := range map[string]bool{
		"include_local = false\n" + belay: true,
		belay:                             false,
		"include_local = false\n" + belay + "[[environments]]\nid = 'other'\n": false,
	} {
		codexHome := t.TempDir()
		writeFile(t, filepath.Join(codexHome, "environments.toml"), content)
		if installed, err := isInstalled(codexHome); installed != isAccepted || (err == nil) != isAccepted {
			t.Errorf("isInstalled returned %v and %v for %q, expected acceptance to be %v", installed, err, content, isAccepted)
		}
	}
}
