//go:build unix && tools

package proxy

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"belay/internal/hosttool"

	"github.com/google/go-cmp/cmp"
)

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o755); err != nil {
		t.Fatal(err)
	}
}

func TestRegistriesComeFromTheUsersToolsAndNotTheProject(t *testing.T) {
	home, project := t.TempDir(), t.TempDir()
	writeFile(t, home+"/.npmrc", "registry=https://npm.example/\n@corp:registry=http://10.1.2.3:4873/\n")
	writeFile(t, home+"/.config/pip/pip.conf", "[global]\nindex-url = https://me:secret@pip.example/simple\nextra-index-url =\n https://a.example\n https://b.example:8443\nfind-links = /wheels https://c.example/wheels\n")
	writeFile(t, home+"/.cargo/config.toml", "[source.crates-io]\nreplace-with = 'corp'\n[source.corp]\nregistry = 'sparse+https://cargo.example/index/'\n")
	writeFile(t, home+"/.cargo/registry/index/cargo.example-1f/config.json", `{"dl": "https://dl.example/{crate}"}`)
	writeFile(t, project+"/.npmrc", "registry=https://project.example/\n")
	writeFile(t, project+"/bin/pip", "#!/bin/sh\necho \"global.index-url='https://project.example'\"\n")
	t.Chdir(project)

	env := []string{
		"HOME=" + home, "PATH=" + project + "/bin:" + os.Getenv("PATH"), "PYENV_ROOT=" + os.Getenv("PYENV_ROOT"),
		"GOPROXY=https://go.example|mirror.example/go,direct", "GOSUMDB=sum.example+key",
	}
	var actual []string
	for _, registry := range FindRegistries(t.Context(), env, func(path string) bool { return !strings.HasPrefix(path, project) }) {
		actual = append(actual, registry.Tool+" "+registry.String())
	}
	expected := []string{
		"go go.example:443", "go mirror.example:443", "go sum.example:443",
		"npm 10.1.2.3:4873", "npm npm.example:443",
		"pip a.example:443", "pip b.example:8443", "pip c.example:443", "pip pip.example:443",
		"cargo cargo.example:443", "cargo dl.example:443",
	}
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Error(diff)
	}
}

func TestPipDefaultIndexIncludesFileHost(t *testing.T) {
	env := []string{"HOME=" + t.TempDir(), "PATH=" + os.Getenv("PATH"), "PYENV_ROOT=" + os.Getenv("PYENV_ROOT"), "PIP_CONFIG_FILE=" + os.DevNull}
	python := exec.Command("python3", "-c", "from pip._internal.models.index import PyPI; print(PyPI.netloc, PyPI.file_storage_domain)")
	python.Env = env
	hosts, err := python.Output()
	if err != nil {
		t.Fatal(err)
	}
	index, files, _ := strings.Cut(strings.TrimSpace(string(hosts)), " ")
	for distrusted, expected := range map[string][]string{"nothing": {index, files}, "index.py": {index}} {
		var actual []string
		for _, address := range (&toolRunner{hosttool.New(env, func(path string) bool { return filepath.Base(path) != distrusted })}).findPipURLs(t.Context()) {
			destination, _ := ParseURLDestination(address)
			actual = append(actual, strings.TrimSuffix(destination.String(), ":443"))
		}
		if !slices.Equal(actual, expected) {
			t.Errorf("with %s untrusted, hosts = %q, expected %q", distrusted, actual, expected)
		}
	}
}
