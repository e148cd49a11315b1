//go:build unix

package environ

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestIsSecretName(t *testing.T) {
	for name := range strings.FieldsSeq(`GITHUB_TOKEN AWS_SECRET_ACCESS_KEY OPENAI_API_KEY PGPASSWORD MYSQL_PWD SSH_AUTH_SOCK
		npm_config_//r.example/:_authToken GOOGLE_APPLICATION_CREDENTIALS STRIPE_APIKEY DB_PASS TOKEN2 client_secret`) {
		if !isSecretName(name) {
			t.Errorf("isSecretName(%q) = false, expected true", name)
		}
	}
	for name := range strings.FieldsSeq(`PATH PWD GIT_AUTHOR_NAME GIT_CONFIG_KEY_0 TOKENIZERS_PARALLELISM MAX_TOKENS XAUTHORITY KEYTIMEOUT MONKEY BYPASS_CACHE`) {
		if isSecretName(name) {
			t.Errorf("isSecretName(%q) = true, expected false", name)
		}
	}
}

func createFiles(t *testing.T, files map[string]string) string {
	t.Helper()
	dir, _ := filepath.EvalSymlinks(t.TempDir())
	for name, content := range files {
		_ = os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700)
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestLoginShellTimesOut(t *testing.T) {
	dir := createFiles(t, map[string]string{"shell": "#!/bin/sh\nsleep 600\n"})
	if vars, _, err := captureEnvironment(dir+"/shell", dir, 10*time.Millisecond); err == nil {
		t.Errorf("captureEnvironment = %v, expected an error", vars)
	}
}

func TestLoginIsRetriedAfterADelay(t *testing.T) {
	dir := createFiles(t, map[string]string{"shell": "#!/bin/sh\nexport SET=yes; sleep 2 & eval \"$4\"\n"})
	var login Login
	if login.Vars(dir+"/missing", dir) != nil || login.Vars(dir+"/shell", dir) != nil {
		t.Error("the capture was retried before loginRetryDelay")
	}
	login.retryAt = time.Now()
	if login.Vars(dir+"/shell", dir)["SET"] != "yes" {
		t.Error("the capture was not retried after retryAt")
	}
}

func TestHostModuleCacheIsFirstProxyOnlyWhenOffline(t *testing.T) {
	home := createFiles(t, map[string]string{"go/pkg/mod/cache/download/x": ""})
	host := "file://" + home + "/go/pkg/mod/cache/download"
	for _, c := range []struct {
		proxy    string
		packages bool
		expected string
	}{
		{"https://p.example,direct", false, host + ",https://p.example,direct"},
		{"https://p.example,direct", true, "https://p.example|" + host + ",direct"},
		{"off", true, host + ",off"},
	} {
		vars := Vars{"GOPROXY": c.proxy}
		Sandbox{Home: home, Packages: c.packages}.addHostModuleProxy(vars, home+"/go/pkg/mod")
		if vars["GOPROXY"] != c.expected {
			t.Errorf("case %v: GOPROXY = %s, expected the case's last value", c, vars["GOPROXY"])
		}
	}
}

func TestNodedirIsSetOnlyIfHeadersExist(t *testing.T) {
	dir := createFiles(t, map[string]string{"full/bin/node": "", "full/include/node/node.h": "", "slim/bin/node": ""})
	for first, expected := range map[string]string{"full": dir + "/full", "slim": ""} {
		vars, _ := Sandbox{}.BuildEnvironment(Vars{"PATH": dir + "/" + first + "/bin:" + dir + "/full/bin"})
		if actual := vars["npm_package_config_node_gyp_nodedir"]; actual != expected {
			t.Errorf("%s: npm_package_config_node_gyp_nodedir = %q, expected %q", first, actual, expected)
		}
	}
}

func TestGoDefaultsComeFromItsInstallation(t *testing.T) {
	root := t.TempDir()
	if err := os.WriteFile(filepath.Join(root, "go.env"), []byte("# defaults\nGOPROXY=https://modules.example,direct\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	if actual := (Vars{"GOROOT": root}).getGoSetting(t.TempDir(), "GOPROXY"); actual != "https://modules.example,direct" {
		t.Errorf("getGoSetting(GOPROXY) = %q, expected https://modules.example,direct", actual)
	}
}
