//go:build full

package exec_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"belay/internal/belaytest"
)

// A projectCase is a project that depends on the packages dep and extra, which $REGISTRY serves.
type projectCase struct {
	// prepare runs on the host. It creates the project and installs dep.
	prepare string
	// install adds extra. test builds the project and prints the output of both packages.
	install, test string
	// takeTurn, if not empty, runs on the host at the end.
	takeTurn string
	// emptyDirs may be created in the host's home directory under landlock.
	emptyDirs string
	// variables are exported to all four scripts.
	variables string
}

// publishPackages creates the packages for each package manager in the working directory.
const publishPackages = `for name in dep extra third; do
	mkdir -p package $name; echo '{"name": "'$name'", "version": "1.0.0"}' >package/package.json; echo "console.log('$name')" >package/index.js
	mkdir -p $name/-; tar czf $name/-/$name-1.0.0.tgz package; sum=$(openssl sha512 -binary $name/-/*.tgz | base64 -w0)
	echo '{"name": "'$name'", "dist-tags": {"latest": "1.0.0"}, "time": {"1.0.0": "2020-01-01T00:00:00Z"}, "versions": {"1.0.0": {"name": "'$name'",
		"version": "1.0.0", "dist": {"tarball": "'$REGISTRY/$name/-/$name'-1.0.0.tgz", "integrity": "sha512-'$sum'"}}}}' >$name/index.html

	at=example.com/$name/@v src=example.com/$name@v1.0.0; mkdir -p $at $src
	echo "module example.com/$name" | tee $at/v1.0.0.mod >$src/go.mod; echo "package $name; const Name = \"$name\"" >$src/a.go
	echo '{"Version": "v1.0.0"}' >$at/v1.0.0.info; echo v1.0.0 >$at/list
	python3 -c 'import sys, zipfile; z = zipfile.ZipFile(sys.argv[1], "w"); [z.write(f) for f in sys.argv[2:]]; z.close()' $at/v1.0.0.zip $src/*

	info=$name-1.0.dist-info wheel=$name-1.0-py3-none-any.whl; mkdir -p simple/$name $info; echo "print('$name')" >$name.py; touch $info/RECORD
	printf 'Metadata-Version: 2.1\nName: %s\nVersion: 1.0\n' $name >$info/METADATA
	printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >$info/WHEEL; python3 -m zipfile -c $wheel $name.py $info
	echo "<a href=\"/$wheel#sha256=$(sha256sum <$wheel | cut -c-64)\">$wheel</a>" >simple/$name/index.html

	mkdir -p g/$name/1; echo "<project><modelVersion>4.0.0</modelVersion><groupId>g</groupId><artifactId>$name</artifactId><version>1</version>
		<packaging>pom</packaging></project>" >g/$name/1/$name-1.pom; sha1sum <g/$name/1/$name-1.pom | cut -c-40 >g/$name/1/$name-1.pom.sha1
	echo $name >g/$name/1/$name-1.txt

	mkdir -p $name-1.0.0/src 3/d ex/tr; echo "pub const NAME: &str = \"$name\";" >$name-1.0.0/src/lib.rs
	printf '[package]\nname="%s"\nversion="1.0.0"\n' $name >$name-1.0.0/Cargo.toml; tar czf $name.crate $name-1.0.0
	echo '{"name": "'$name'", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "'$(sha256sum <$name.crate | cut -c-64)'"}' | tee 3/d/$name >ex/tr/$name

	mkdir -p noarch info bin; printf '#!/bin/sh\necho %s\n' $name >bin/$name; chmod +x bin/$name; echo bin/$name >info/files
	echo '{"name": "'$name'", "version": "1", "build": "0", "build_number": 0, "depends": [], "noarch": "generic", "subdir": "noarch"}' >info/index.json
	archive=noarch/$name-1-0.tar.bz2; tar cjf $archive info bin/$name
	records+=${records:+,}'"'$name'-1-0.tar.bz2": {"size": '$(wc -c <$archive)', "sha256": "'$(sha256sum <$archive | cut -c-64)'", '$(cut -c2- info/index.json)

	# A version manager installs the versions 1.0.1 and 1.0.2 of a program, which print dep and extra.
	version=1.0.$((++count)); node=node-v$version-linux-$(node -p process.arch); mkdir -p v$version $node/bin package/bin yarn/-
	cp bin/$name $node/bin/node; tar cJf v$version/$node.tar.xz $node; cp bin/$name v$version/tool
	cp package/index.js package/bin/yarn.js; tar czf yarn/-/yarn-$version.tgz package; rm -r package/bin
	echo '{"dist": {"tarball": "'$REGISTRY/yarn/-/yarn-$version.tgz'"}}' >yarn/$version
done
echo '{"packages": {'"$records"'}}' >noarch/repodata.json; echo '[]' >index.json
echo '{"dl": "'$REGISTRY'/{crate}.crate"}' >config.json`

func listProjectCases() map[string]projectCase {
	const (
		node = `printf 'registry=%s/\naudit=false\nfund=false\nupdate-notifier=false\n//other.example/:_authToken=secret\n' $REGISTRY >~/.npmrc
			echo '{"name": "app", "version": "1.0.0", "license": "MIT", "scripts": {"check": "node main.js"}}' >package.json
			echo 'require("dep"); require("extra")' >main.js; `
		python = `echo 'import dep, extra' >main.py; `
		pom    = `pom() { echo "<project><modelVersion>4.0.0</modelVersion><parent><groupId>g</groupId><artifactId>$1</artifactId><version>1</version>
			<relativePath/></parent><artifactId>app</artifactId></project>" >pom.xml; }; `
		// plugin creates an asdf plugin, which mise can use, in ~/plugin.
		plugin = `mkdir -p ~/plugin/bin; (cd ~/plugin; echo 'echo 1.0.1 1.0.2' >bin/list-all; echo >bin/download
			echo 'cd $ASDF_INSTALL_PATH; mkdir bin; curl -sfo bin/tool $REGISTRY/v$ASDF_INSTALL_VERSION/tool; chmod +x bin/tool' >bin/install
			sed -i '1i #!/bin/sh -e' bin/*; chmod +x bin/*; git init -q; git add .; git commit -qm first); echo tool 1.0.1 >.tool-versions; `
	)
	newCondaCase := func(program string) projectCase {
		return projectCase{
			prepare: `printf 'channels: [%s]\nnumber_channel_notices: 0\nnotify_outdated_conda: false\n' $REGISTRY >~/.condarc; ` + program + " create -qyn dep dep",
			install: program + " create -qyn extra extra", test: fmt.Sprintf("for name in dep extra; do %s run -n $name $name; done", program),
		}
	}
	return map[string]projectCase{
		"go": {
			prepare: `go env -w GOPROXY=$REGISTRY GOSUMDB=off GOFLAGS=-modcacherw; go mod init app; go get example.com/dep
				echo 'package main; import ("example.com/dep"; "example.com/extra"); func main() { println(dep.Name, extra.Name) }' >main.go`,
			install: "go mod tidy", test: "go run . 2>&1",
		},
		"cargo": {
			prepare: `mkdir src ~/.cargo; printf '[source]\ncrates-io.replace-with="own"\nown.registry="sparse+%s/"\n' $REGISTRY >~/.cargo/config.toml
				echo 'fn main() { println!("{} {}", dep::NAME, extra::NAME) }' >src/main.rs
				printf '[package]\nname="app"\nedition="2021"\n[dependencies]\ndep="1"\n' >Cargo.toml; cargo fetch`,
			install: `echo 'extra="1"' >>Cargo.toml; cargo fetch`, test: "cargo run -q",
		},
		"npm":  {prepare: node + "npm install dep", install: "npm install extra", test: "npm run -s check", takeTurn: "npm install third"},
		"pnpm": {prepare: node + "pnpm add dep", install: "pnpm add extra; rm -r node_modules; pnpm run check", test: "pnpm -s run check", takeTurn: "pnpm add third"},
		"yarn1": {
			prepare: node + `echo "registry \"$REGISTRY\"" >~/.yarnrc; yarn1 add dep`,
			install: "yarn1 add extra", test: "yarn1 -s run check", emptyDirs: "~/.yarn/bin ~/.yarn",
		},
		"yarn4": {
			prepare: node + `printf 'npmRegistryServer: %s\nunsafeHttpWhitelist: [127.0.0.1]\nenableTelemetry: false\nnodeLinker: node-modules\n' $REGISTRY >~/.yarnrc.yml
				mv ~/.yarnrc.yml .; yarn4 add dep`,
			install: "yarn4 add extra", test: "yarn4 run check", takeTurn: "yarn4 add third",
		},
		"bun": {prepare: node + "bun add dep", install: "bun add extra", test: "bun main.js"},
		"deno": {
			prepare: node + `rm package.json; echo {} >deno.json; echo 'import "dep"; import "extra"' >main.js; deno add npm:dep`,
			install: "deno add npm:extra", test: "deno run -q main.js",
		},
		"pip": {
			prepare: python + `mkdir ~/.pip; printf '[global]\nindex-url = %s/simple\ndisable-pip-version-check = true\n' $REGISTRY >~/.pip/pip.conf
				python3 -m venv .venv; .venv/bin/pip install dep`,
			install: ".venv/bin/pip install extra", test: ".venv/bin/python main.py",
		},
		"uv": {
			prepare: python + `mkdir -p ~/.config/uv; echo "index-url = '$REGISTRY/simple'" >~/.config/uv/uv.toml; uv init --bare --name app; uv add dep`,
			install: "uv add extra", test: "uv run -q main.py",
		},
		"poetry": {
			prepare: python + `printf '[tool.poetry]\nname="app"\nversion="1"\ndescription=""\nauthors=[]\n[[tool.poetry.source]]\nname="own"\nurl="%s/simple"\ndefault=true\n' \
				$REGISTRY >pyproject.toml; poetry add dep --python '^3'`,
			install: "poetry add extra --python '^3'", test: "poetry run python main.py", takeTurn: "poetry add third --python '^3'",
		},
		"conda":      newCondaCase("conda"),
		"micromamba": newCondaCase("micromamba"),
		"corepack": {
			variables: "COREPACK_NPM_REGISTRY=$REGISTRY COREPACK_INTEGRITY_KEYS=0 COREPACK_DEFAULT_TO_LATEST=0",
			prepare:   "corepack install --global yarn@1.0.1",
			install:   `echo '{"packageManager": "yarn@1.0.2"}' >package.json; corepack install`, test: "(cd /; corepack yarn); corepack yarn",
		},
		// Debian's Chromium substitutes for the download.
		"playwright": {
			variables: `NODE_PATH=$(dirname $(command -v playwright-core))/..`,
			prepare: `browser=$(node -p 'require("playwright-core").chromium.executablePath()'); mkdir -p $(dirname $browser); ln -s $(command -v chromium) $browser
				echo 'const browser = await (await import("node:module")).createRequire(import.meta.url)("playwright-core").chromium.launch({
					channel: "chromium", timeout: 0, args: ["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"]});
				const page = await browser.newPage(); await page.setContent("<p>dep extra", {timeout: 0}); console.log(await page.textContent("p")); await browser.close()' >main.mjs`,
			install: "true", test: "node main.mjs",
		},
		"mise": {
			variables: "MISE_USE_VERSIONS_HOST=0 MISE_TRUSTED_CONFIG_PATHS=$PWD", prepare: plugin + "mise plugins install tool file://$HOME/plugin; mise install",
			install: "mise install tool@1.0.2", test: "mise exec -- tool; mise exec tool@1.0.2 -- tool",
		},
		"fnm": {
			variables: "FNM_NODE_DIST_MIRROR=$REGISTRY", prepare: "fnm install 1.0.1",
			install: "fnm install 1.0.2", test: `eval "$(fnm env --shell bash)"; node; fnm exec --using 1.0.2 node`,
		},
		"husky": {
			prepare: node + `echo '{"scripts": {"prepare": "husky"}}' >package.json; mkdir .husky; echo 'node main.js' >.husky/pre-commit; npm install dep; husky`,
			install: `npm pkg set dependencies.extra=1; npm install`,
		},
		"maven": {
			prepare: pom + `mkdir ~/.m2; echo "<settings><mirrors><mirror><id>own</id><mirrorOf>*</mirrorOf><url>$REGISTRY</url></mirror></mirrors></settings>" >~/.m2/settings.xml
				pom dep; mvn -B -q validate`,
			install: pom + "mvn -B -q -o validate; pom extra; mvn -B -q validate", test: "mvn -B -q -o validate >&2; echo dep extra",
		},
		"gradle": {
			prepare: `echo "repositories { maven { url '$REGISTRY' } }; configurations { own }; dependencies { own 'g:dep:1@txt' }
				task show { doLast { configurations.own.each { print it.text } } }" >build.gradle; gradle --no-daemon -q show`,
			install: `echo "dependencies { own 'g:extra:1@txt' }" >>build.gradle`, test: "gradle --no-daemon -q show",
		},
		"java attach": {
			prepare: `echo 'public class Main { public static void main(String[] arguments) throws Exception {
				java.nio.file.Files.writeString(java.nio.file.Files.createTempDirectory("a").resolve("f"), "");
				com.sun.tools.attach.VirtualMachine.attach("" + ProcessHandle.current().pid()).detach(); System.out.println("dep extra"); } }' >Main.java`,
			install: "javac -d target Main.java", test: "java -Djdk.attach.allowAttachSelf -cp target Main",
		},
		"pre-commit": {
			prepare: `git init -q ~/hooks; echo '[{id: own, name: own, entry: echo dep extra, language: system, verbose: true, pass_filenames: false, always_run: true}]' \
				>~/hooks/.pre-commit-hooks.yaml; git -C ~/hooks add .; git -C ~/hooks commit -qm first; git -C ~/hooks tag v1
				echo 'repos: [{repo: ../home/hooks, rev: v1, hooks: [{id: own}]}]' >.pre-commit-config.yaml; git add .; pre-commit install-hooks`,
			install: "true", test: "pre-commit run | grep ^dep",
		},
		// On the host, which has no TMPDIR, a shell hook would load the .envrc.
		"direnv": {prepare: `echo 'export NAMES="dep extra"' >.envrc; direnv allow`, install: `[ "$TMPDIR" ] || eval "$(direnv export bash)"`, test: "echo $NAMES"},
	}
}

// run returns what must be equal on the host, for which backend is empty, and under each backend.
func (c projectCase) run(t *testing.T, registry *httptest.Server, backend string) string {
	env := belaytest.New(t, belaytest.Unprivileged)
	// The JVM takes the home directory from the user database.
	env.Environ = append(env.Environ, "REGISTRY="+registry.URL, "MAVEN_OPTS=-Duser.home="+env.Home, "GRADLE_OPTS=-Duser.home="+env.Home, "DENO_NO_UPDATE_CHECK=1")
	if c.variables != "" {
		env.Environ = append(env.Environ, strings.Fields(env.RunShell(`printf '%s\n' `+c.variables))...)
	}
	env.WriteFile(".gitignore", "node_modules\n.venv\ntarget\n.gradle\n.yarn\n__pycache__\n")
	env.RunShell("git init -q; " + c.prepare)
	env.WriteFile(".git/hooks/pre-commit", "#!/bin/bash -e\n"+c.test+"\n")
	env.RunShell("chmod +x .git/hooks/pre-commit")
	script := fmt.Sprintf("set -e; { %s; } >&2; git add -A; git commit -qm change 2>&1; git rev-parse HEAD^{tree}; git status --short", c.install)

	var result belaytest.Result
	if backend == "" {
		result = env.Run(env.Command("bash", "-c", script))
		result.Stdout = strings.ReplaceAll(result.Stdout, "\x1b[0m", "") // Debian's Maven prints it, and belay removes escape sequences
	} else {
		port := registry.Listener.Addr().(*net.TCPAddr).Port
		env.WriteFile(env.Config, fmt.Sprintf("sandbox.backend = %q\nenv.login_shell = false\nallow.ports = [%d]\n", backend, port))
		before := env.Digest(env.Home)
		outcome := runScript(env.CLI(), script).AssertField("data.blocked", "[]").AssertField("data.exit_code", "0")
		result = belaytest.Result{Stdout: outcome.Get("data.stdout"), Stderr: outcome.Get("data.stderr")}
		if backend == "landlock" && c.emptyDirs != "" {
			env.RunShell("rmdir " + c.emptyDirs)
		}
		belaytest.AssertSameTree(t, before, env.Digest(env.Home))
	}
	if result.ExitCode != 0 || !strings.Contains(strings.Join(strings.Fields(result.Stdout), " "), "dep extra") {
		t.Fatalf("backend %q: expected exit code 0 and the output of both packages, actual %+v", backend, result)
	}
	env.RunShell(c.takeTurn)
	warnings := regexp.MustCompile(`(?i)\bwarn.*`).FindAllString(strings.ReplaceAll(result.Stderr, env.Dir, ""), -1)
	return result.Stdout + strings.Join(warnings, "\n")
}

// TestProjectsProduceTheHostsResult installs, builds, tests and commits with a hook, with no approval.
func TestProjectsProduceTheHostsResult(t *testing.T) {
	t.Parallel()
	publisher := belaytest.New(t)
	registry := httptest.NewServer(http.FileServer(http.Dir(publisher.Workspace)))
	t.Cleanup(registry.Close)
	publisher.RunShell("REGISTRY=" + registry.URL + "; " + publishPackages)
	for name, c := range listProjectCases() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			expected := c.run(t, registry, "")
			for _, backend := range []string{"namespaces", "landlock"} {
				t.Run(backend, func(t *testing.T) {
					if actual := c.run(t, registry, backend); actual != expected {
						t.Errorf("in the sandbox:\n%s\non the host:\n%s", actual, expected)
					}
				})
			}
		})
	}
}
