//go:build tools || full

package exec_test

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"belay/internal/belaytest"
)

// A toolchainCase builds a project from a dependency that only the host has downloaded.
type toolchainCase struct {
	// Both run on the host: publish in the directory that $REGISTRY serves, download in the project.
	publish, download string
	// build runs in the sandbox after the registry has stopped, and must print "built".
	build string
	// cache is the path of the host's cache, relative to HOME.
	cache string
}

func (c toolchainCase) run(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	served := filepath.Join(env.Dir, "registry")
	registry := httptest.NewServer(http.FileServer(http.Dir(served)))
	home, _ := os.UserHomeDir()
	env.Environ = append(env.Environ, "REGISTRY="+registry.URL, "RUSTUP_HOME="+cmp.Or(os.Getenv("RUSTUP_HOME"), home+"/.rustup"))
	env.RunShell(fmt.Sprintf("mkdir %[1]s; (cd %[1]s; %s); git init -q; %s", served, c.publish, c.download))
	registry.Close()

	before := env.Digest(filepath.Join(env.Home, c.cache))
	call := env.MCP("--structured").Call
	if built := call("run", Args{"command": c.build}).AssertField("data.exit_code", "0"); !strings.HasSuffix(built.Get("data.stdout"), "built\n") {
		t.Error(built.JSON)
	}
	if len(before) < 3 || fmt.Sprint(env.Digest(filepath.Join(env.Home, c.cache))) != fmt.Sprint(before) {
		t.Error("the host's cache is empty, or the sandbox changed it")
	}
	if strayPaths := env.RunShell(`find . -maxdepth 2 -name '*cache*' -o -name '*store*' -o -name registry`); strayPaths != "" {
		t.Errorf("the project contains cache files, expected none:\n%s", strayPaths)
	}
}

const publishToNpm = `mkdir package dep; echo '{"name": "dep", "version": "1.0.0"}' >package/package.json; echo 'console.log("built")' >package/index.js
	tar czf dep.tgz package; sum=$(openssl sha512 -binary dep.tgz | base64 -w0)
	echo '{"name": "dep", "dist-tags": {"latest": "1.0.0"}, "time": {"1.0.0": "2020-01-01T00:00:00Z"}, "versions": {"1.0.0": {"name": "dep", "version": "1.0.0",
		"dist": {"tarball": "'$REGISTRY'/dep.tgz", "integrity": "sha512-'$sum'"}}}}' >dep/index.html
	printf 'registry=%s\naudit=false\nfund=false\nupdate-notifier=false\n' $REGISTRY >~/.npmrc`

func TestSandboxBuildsOfflineFromHostCache(t *testing.T) {
	t.Parallel()
	t.Run("go", toolchainCase{
		publish: `at=example.com/dep/@v src=example.com/dep@v1.0.0; mkdir -p $at $src
			echo 'module example.com/dep' | tee $at/v1.0.0.mod >$src/go.mod; echo 'package dep' >$src/dep.go
			echo '{"Version": "v1.0.0"}' >$at/v1.0.0.info; echo v1.0.0 >$at/list; git -C $src init -q; git -C $src add .
			git -C $src archive --prefix=$src/ -o $PWD/$at/v1.0.0.zip $(git -C $src write-tree)`,
		download: `go env -w GOPROXY=$REGISTRY GOSUMDB=off; go mod init hello; echo 'package hello; import _ "example.com/dep"' >hello.go; go mod tidy`,
		build:    `go build . && test -d $(go env GOMODCACHE)/example.com && echo built`,
		cache:    "go",
	}.run)
	t.Run("npm", toolchainCase{
		publish:  publishToNpm,
		download: `echo {} >package.json; npm install dep; rm -r node_modules`,
		build:    `npm ci --offline && node -r dep -e ''`,
		cache:    ".npm",
	}.run)
	t.Run("cargo", toolchainCase{
		publish: `mkdir -p dep-1.0.0/src 3/d; touch dep-1.0.0/src/lib.rs; printf '[package]\nname="dep"\nversion="1.0.0"\n' >dep-1.0.0/Cargo.toml
			tar czf dep.crate dep-1.0.0; echo '{"dl": "'$REGISTRY'/{crate}.crate"}' >config.json
			echo '{"name": "dep", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "'$(sha256sum <dep.crate | cut -c-64)'"}' >3/d/dep
			mkdir ~/.cargo; printf '[source]\ncrates-io.replace-with="own"\nown.registry="sparse+%s/"\n' $REGISTRY >~/.cargo/config.toml`,
		download: `mkdir src; echo 'extern crate dep;' >src/lib.rs; printf '[package]\nname="hello"\n[dependencies]\ndep="1"\n' >Cargo.toml; cargo fetch`,
		build:    `cargo build --offline && echo built`,
		cache:    ".cargo",
	}.run)
}

func TestCachesPersistPerWorkspaceAndTier(t *testing.T) {
	f := belaytest.NewFixture(t)
	const caches = `for cache in ~/.cache/go-build ~/.npm ~/.cache/pip ~/.cache/uv ~/.cargo ~/.cache; do `
	f.CallAssertUnchanged("run", Args{"command": caches + "mkdir -p $cache; echo -n x >$cache/f; done"}).AssertField("data.exit_code", "0")
	readCaches := Args{"command": caches + "cat $cache/f; done"}
	f.CLI()("run", readCaches).AssertField("data.stdout", "xxxxxx")
	f.CLI("--tier", "readonly")("run", readCaches).AssertField("data.stdout", "")
	f.WriteFile("../other/f", "")
	f.CLI("--workspace", f.Dir+"/other")("run", readCaches).AssertField("data.stdout", "")
}
