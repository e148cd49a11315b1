package toolchain

// An access is how a sandboxed command may use a location. The zero value is read-only.
type access int

const (
	// installationMarker locations are readable, and writable through a private layer if they exist.
	installationMarker access = iota + 1
	// cache locations are like installations, but the sandbox supplies an empty one if the host has none.
	cache
)

// A location is a file or directory of a toolchain.
type location struct {
	// path is the default. It starts with ~ or with a key of listBaseDirs.
	path string
	// variables, separated by spaces, override path.
	variables string
	// marker is a glob that must match in a directory that one of variables names. An agent can write files from
	// which a client loads variables, so a variable alone must not expose a directory.
	marker string
	access access
	// shared, if not nil, lists the only entries of the host's directory that commands see.
	shared []string
	// redirect applies where no layer can be mounted on the location.
	redirect *Redirect
}

// listLocations returns the table of toolchains. A comment names the tools of the entries below it, and any source.
func listLocations() []location {
	nodePrograms, noEntries := []string{"node", "npm", "npx", "pnpm", "yarn", "bun"}, []string{}
	return []location{
		// Caches can contain secrets, so that of an unlisted tool starts empty.
		{path: "{cache}", access: cache, shared: noEntries, redirect: &Redirect{Name: "xdg", Variable: "XDG_CACHE_HOME"}},

		// go help environment
		{path: "~/go", variables: "GOPATH", access: cache, shared: []string{"pkg/mod", "pkg/sumdb", "bin"}, redirect: &Redirect{Name: "go", Variable: "GOPATH", ProgramDir: "bin"}},
		{path: "{gopath}/pkg/mod", variables: "GOMODCACHE", marker: "cache/download", access: cache, redirect: &Redirect{Name: "go/pkg/mod", Variable: "GOMODCACHE"}},
		{path: "{cache}/go-build", variables: "GOCACHE", marker: "trim.txt", access: cache, redirect: &Redirect{Name: "go-build", Variable: "GOCACHE"}},
		{variables: "GOROOT", marker: "src/runtime"},
		{path: "~/sdk", marker: "go1*"},

		// The Cargo Book, "Cargo Home"; the rustup book, "Environment variables"
		{path: "~/.cargo", variables: "CARGO_HOME", access: cache, shared: []string{"bin", "registry", "git", "env"}, redirect: &Redirect{
			Name: "cargo", Variable: "CARGO_HOME", ProgramDir: "bin", programs: []string{"cargo"}, projectFile: "Cargo.toml",
			linkFiles: []string{"registry/cache", "registry/index/*/.git/objects", "git/db/*/objects"}, copyFiles: []string{"registry/index", "git/db"},
			configs: []string{"config", "config.toml"},
		}},
		{path: "~/.rustup", variables: "RUSTUP_HOME", marker: "toolchains", access: installationMarker, redirect: &Redirect{
			Name: "rustup", Variable: "RUSTUP_HOME", onDemand: true, programs: []string{"rustup"}, linkDirs: []string{"toolchains/*"}, copyFiles: []string{"settings.toml"},
		}},

		// npm help folders. _logs can contain tokens.
		{path: "~/.npm", variables: "npm_config_cache NPM_CONFIG_CACHE", access: cache, shared: []string{"_cacache", "_npx", "_prebuilds"}, redirect: &Redirect{
			Name: "npm", Variable: "npm_config_cache", programs: []string{"npm", "npx"}, projectFile: "package-lock.json",
			linkFiles: []string{"_cacache/content-v2"}, copyFiles: []string{"_cacache/index-v5"},
		}},
		{path: "{cache}/node-gyp", access: cache, redirect: &Redirect{Name: "xdg/node-gyp", programs: nodePrograms, projectFile: "package.json", linkDirs: []string{"*"}}},
		// pnpm
		{path: "{pnpm}", variables: "PNPM_HOME", marker: "store/v*", access: cache},
		{path: "{pnpm}/store", variables: "pnpm_config_store_dir PNPM_CONFIG_STORE_DIR npm_config_store_dir", marker: "v*/files", access: cache, redirect: &Redirect{
			Name: "pnpm", Variable: "pnpm_config_store_dir", programs: []string{"pnpm"},
			unpacked: true, linkFiles: []string{"*/files"}, copyFiles: []string{"*/index", "*/index.db"},
		}},
		{path: "{cache}/pnpm", access: cache, redirect: &Redirect{
			Name: "xdg/pnpm", programs: []string{"pnpm"}, projectFile: "pnpm-lock.yaml", linkFiles: []string{"metadata*", "v*/metadata*"},
		}},
		{path: "{state}/pnpm", access: cache, shared: noEntries, redirect: &Redirect{Name: "pnpm-state", Variable: "pnpm_config_state_dir"}},
		// Yarn 1 and 4
		{path: "{cache}/yarn", variables: "YARN_CACHE_FOLDER", marker: "v6", access: cache, redirect: &Redirect{
			Name: "xdg/yarn", programs: []string{"yarn"}, linkDirs: []string{"v*/npm-*"},
		}},
		{path: "{config}/yarn/global"},
		{path: "~/.yarn", access: cache},
		{path: "{data}/yarn", access: cache},
		{path: "~/.yarn/berry", variables: "YARN_GLOBAL_FOLDER", marker: "cache/*.zip", access: cache, redirect: &Redirect{
			Name: "yarn", Variable: "YARN_GLOBAL_FOLDER", programs: []string{"yarn"}, linkFiles: []string{"cache"}, copyFiles: []string{"metadata"},
		}},
		// Bun
		{path: "~/.bun", variables: "BUN_INSTALL", access: cache, shared: []string{"bin", "install"}},
		{path: "{bun}/install/cache", variables: "BUN_INSTALL_CACHE_DIR", marker: "*@@@*", access: cache, redirect: &Redirect{Name: "bun", Variable: "BUN_INSTALL_CACHE_DIR"}},
		// Deno. The other entries are programs' localStorage and databases.
		{path: "{cache}/deno", variables: "DENO_DIR", access: cache, shared: []string{"deps", "remote", "npm", "gen"}, redirect: &Redirect{
			Name: "deno", Variable: "DENO_DIR", programs: []string{"deno"}, copyFiles: []string{"remote", "npm"}, // Deno rejects a symlinked package
		}},
		{path: "~/.deno/bin"},
		// Corepack's README, "Environment Variables"
		{path: "{cache}/node/corepack", variables: "COREPACK_HOME", marker: "v1", access: cache, redirect: &Redirect{
			Name: "corepack", Variable: "COREPACK_HOME", programs: nodePrograms, projectFile: "package.json", linkDirs: []string{"v1/*/*"}, copyFiles: []string{"lastKnownGood.json"},
		}},
		// Playwright, Puppeteer and Cypress
		{path: "{cache}/ms-playwright", variables: "PLAYWRIGHT_BROWSERS_PATH", marker: "*/INSTALLATION_COMPLETE", access: cache, redirect: &Redirect{
			Name: "playwright", Variable: "PLAYWRIGHT_BROWSERS_PATH", linkDirs: []string{"*-[0-9]*"},
		}},
		{path: "~/.cache/puppeteer", variables: "PUPPETEER_CACHE_DIR", marker: "chrome*", access: cache, redirect: &Redirect{
			Name: "puppeteer", Variable: "PUPPETEER_CACHE_DIR", linkDirs: []string{"*/*"},
		}},
		{path: "{cache}/Cypress", variables: "CYPRESS_CACHE_FOLDER", marker: "*/Cypress", access: cache, redirect: &Redirect{Name: "xdg/Cypress", linkDirs: []string{"*"}}},

		// pip, "Caching"; Python, pipx and virtualenv
		{path: "{cache}/pip", variables: "PIP_CACHE_DIR", marker: "http*", access: cache, redirect: &Redirect{
			Name: "pip", Variable: "PIP_CACHE_DIR", programs: []string{"pip", "pip3"}, projectFile: "requirements.txt", linkFiles: []string{"http*", "wheels"},
		}},
		{path: "~/.local/lib"},
		{path: "~/.local/include"},
		{path: "~/Library/Python"},
		{path: "{data}/pipx", variables: "PIPX_HOME", marker: "venvs"},
		{path: "~/.local/pipx"},
		{path: "~/.virtualenvs", variables: "WORKON_HOME", marker: "*/pyvenv.cfg"},
		{path: "{data}/virtualenvs"},
		{path: "{data}/virtualenv", access: cache, redirect: &Redirect{Name: "virtualenv", Variable: "VIRTUALENV_OVERRIDE_APP_DATA"}},
		{variables: "VIRTUAL_ENV", marker: "pyvenv.cfg"},
		// uv, "Storage"
		{path: "{cache}/uv", variables: "UV_CACHE_DIR", marker: "*-v[0-9]*", access: cache, redirect: &Redirect{
			Name: "uv", Variable: "UV_CACHE_DIR", programs: []string{"uv", "uvx"},
			unpacked: true, linkFiles: []string{"archive-v*"}, copyFiles: []string{"wheels-v*", "simple-v*"},
		}},
		{path: "{data}/uv/python", variables: "UV_PYTHON_INSTALL_DIR", marker: "cpython-*", access: cache},
		{path: "{data}/uv/tools", variables: "UV_TOOL_DIR", marker: "*/uv-receipt.toml", access: cache},
		// Poetry
		{path: "{cache}/pypoetry", variables: "POETRY_CACHE_DIR", marker: "virtualenvs", access: cache, redirect: &Redirect{
			Name: "poetry", Variable: "POETRY_CACHE_DIR", programs: []string{"poetry"}, projectFile: "poetry.lock", virtualenvDir: "virtualenvs",
			linkDirs: []string{"virtualenvs/*-py*"}, linkFiles: []string{"artifacts"}, copyFiles: []string{"virtualenvs/envs.toml"},
		}},
		{path: "{data}/pypoetry", variables: "POETRY_HOME", marker: "venv"},
		// conda and mamba
		{path: "~/.conda", access: cache, shared: []string{"pkgs", "envs"}},
		{path: "~/.mamba", access: cache, shared: []string{"pkgs", "envs"}},
		{path: "~/.conda/pkgs", variables: "CONDA_PKGS_DIRS", marker: "urls.txt", access: cache, redirect: &Redirect{Name: "conda", Variable: "CONDA_PKGS_DIRS"}},
		{path: "{data}/mamba", variables: "MAMBA_ROOT_PREFIX", marker: "pkgs", access: cache},
		{path: "~/micromamba", access: installationMarker},
		{path: "~/miniforge3", access: installationMarker},
		{path: "~/miniconda3", access: installationMarker},
		{path: "~/anaconda3", access: installationMarker},
		{variables: "CONDA_PREFIX", marker: "conda-meta"},
		// pre-commit
		{path: "{cache}/pre-commit", variables: "PRE_COMMIT_HOME", marker: "db.db", access: cache, redirect: &Redirect{
			Name: "pre-commit", Variable: "PRE_COMMIT_HOME", copyFiles: []string{"db.db"},
		}},

		// Maven and its wrapper
		{path: "~/.m2/repository", access: cache, redirect: &Redirect{
			Name: "maven", Variable: "MAVEN_OPTS", Option: "-Dmaven.repo.local=", programs: []string{"mvn", "mvnw"}, linkFiles: []string{"*"},
			skipNames: []string{"_remote.repositories", "*.lastUpdated", "resolver-status.properties"}, copyNames: []string{"maven-metadata*", "*-SNAPSHOT*"},
		}},
		{path: "~/.m2/wrapper", access: cache, redirect: &Redirect{Name: "maven-wrapper", Variable: "MAVEN_USER_HOME"}},
		// Gradle. The daemon's logs contain its environment.
		{path: "~/.gradle", variables: "GRADLE_USER_HOME", access: cache, shared: []string{"caches", "wrapper", "jdks"}, redirect: &Redirect{
			Name: "gradle", Variable: "GRADLE_USER_HOME", programs: []string{"gradle", "gradlew"}, configs: []string{"gradle.properties"},
			linkFiles: []string{"caches/modules-2/files-*", "wrapper/dists"}, copyFiles: []string{"caches/modules-2/metadata-*"}, skipNames: []string{"*.lck", "*.lock"},
		}},
		{variables: "JAVA_HOME", marker: "release"},
		{path: "~/.jdks"},
		{path: "~/Android/Sdk", variables: "ANDROID_HOME", marker: "platform-tools"},

		// Version managers
		{path: "~/.nvm", variables: "NVM_DIR", marker: "nvm.sh", access: installationMarker},
		{path: "{data}/fnm", variables: "FNM_DIR", marker: "node-versions", access: installationMarker, redirect: &Redirect{
			Name: "fnm", Variable: "FNM_DIR", onDemand: true, programs: []string{"fnm"}, linkDirs: []string{"node-versions/v*", "aliases/*"},
		}},
		{path: "~/.volta", variables: "VOLTA_HOME", marker: "tools/image", access: installationMarker},
		{path: "~/.pyenv", variables: "PYENV_ROOT", marker: "shims", access: installationMarker},
		{path: "~/.rbenv", variables: "RBENV_ROOT", marker: "shims", access: installationMarker},
		{path: "~/.asdf", variables: "ASDF_DATA_DIR", marker: "shims", access: installationMarker},
		{path: "~/.sdkman", variables: "SDKMAN_DIR", marker: "candidates", access: installationMarker},
		// mise, "Directory Structure". Its state lists the trusted configuration files.
		{path: "{data}/mise", variables: "MISE_DATA_DIR", marker: "installs", access: installationMarker, redirect: &Redirect{
			Name: "mise", Variable: "MISE_DATA_DIR", ProgramDir: "shims", onDemand: true, programs: []string{"mise"},
			linkDirs: []string{"installs/*/*", "plugins/*"}, copyFiles: []string{"installs/.mise*", "migrations"}, copyNames: []string{".mise*"},
		}},
		{path: "{state}/mise", variables: "MISE_STATE_DIR", marker: "*-configs", access: installationMarker, redirect: &Redirect{
			Name: "mise-state", Variable: "MISE_STATE_DIR", copyFiles: []string{"trusted-configs", "ignored-configs"},
		}},

		// NuGet, Dart and RubyGems
		{path: "~/.nuget/packages", variables: "NUGET_PACKAGES", marker: "*/*/*.nuspec", access: installationMarker},
		{path: "~/.pub-cache/hosted", access: installationMarker},
		{path: "~/.gem/ruby", variables: "GEM_HOME", marker: "specifications", access: installationMarker},
		{path: "{data}/gem/ruby", access: installationMarker},
		{variables: "FLUTTER_ROOT", marker: "bin/flutter"},

		// Files without secrets that tools read from the home directory
		{path: "{config}/git/ignore"}, {path: "{config}/git/attributes"},
		{path: "~/.terminfo"}, {path: "~/.inputrc"}, {path: "~/.fonts"}, {path: "{data}/fonts"}, {path: "~/.editorconfig"},
		{path: "~/.tool-versions"}, {path: "~/.nvmrc"}, {path: "~/.node-version"}, {path: "~/.python-version"},

		// husky, "How To": the startup file of hooks
		{path: "{config}/husky/init.sh"},

		// direnv(1): the allowed files, and the functions that they may call
		{path: "{data}/direnv/allow"}, {path: "{config}/direnv/direnvrc"}, {path: "{config}/direnv/lib"}, {path: "{config}/direnv/direnv.toml"},

		// The certificate bundles of OpenSSL, Node.js, curl, Git, Requests and pip
		{variables: "SSL_CERT_FILE", marker: certificateMarker}, {variables: "NODE_EXTRA_CA_CERTS", marker: certificateMarker},
		{variables: "CURL_CA_BUNDLE", marker: certificateMarker}, {variables: "GIT_SSL_CAINFO", marker: certificateMarker},
		{variables: "REQUESTS_CA_BUNDLE", marker: certificateMarker}, {variables: "PIP_CERT", marker: certificateMarker},
	}
}

// certificateMarker is the marker of a file that contains PEM certificates and no key.
const certificateMarker = "-----BEGIN CERTIFICATE-----"

// A baseDir is a directory that the paths of several locations start with.
type baseDir struct {
	variable string
	// path is the default, and darwinPath an alternative that some tools use on macOS.
	path, darwinPath string
}

func listBaseDirs() map[string]baseDir {
	return map[string]baseDir{
		"{cache}":  {"XDG_CACHE_HOME", "~/.cache", "~/Library/Caches"},
		"{config}": {"XDG_CONFIG_HOME", "~/.config", "~/Library/Application Support"},
		"{data}":   {"XDG_DATA_HOME", "~/.local/share", "~/Library/Application Support"},
		"{state}":  {"XDG_STATE_HOME", "~/.local/state", ""},
		"{gopath}": {"GOPATH", "~/go", ""},
		"{cargo}":  {"CARGO_HOME", "~/.cargo", ""},
		"{gradle}": {"GRADLE_USER_HOME", "~/.gradle", ""},
		"{pnpm}":   {"PNPM_HOME", "{data}/pnpm", "~/Library/pnpm"},
		"{bun}":    {"BUN_INSTALL", "~/.bun", ""},
	}
}

// A configLocation is a configuration file that tools need and that can contain secrets.
type configLocation struct {
	path string
	// variables override path. The file that one names must have a name that contains nameHint.
	variables, nameHint string
	sanitize            func(content []byte) []byte
}

func listConfigLocations() []configLocation {
	return []configLocation{
		{"~/.gitconfig", "GIT_CONFIG_GLOBAL", "git", sanitizeGitConfig},
		{"{config}/git/config", "", "", sanitizeGitConfig},
		{"~/.npmrc", "npm_config_userconfig NPM_CONFIG_USERCONFIG", "npmrc", sanitizeLines},
		{"{config}/pnpm/rc", "", "", sanitizeLines},
		{"{config}/pnpm/config.yaml", "", "", sanitizeLines},
		{"~/.yarnrc", "", "", sanitizeYarnrc},
		{"~/.yarnrc.yml", "", "", sanitizeLines},
		{"~/.bunfig.toml", "", "", sanitizeTOML},
		{"{config}/pip/pip.conf", "PIP_CONFIG_FILE", "pip", sanitizeLines},
		{"~/.pip/pip.conf", "", "", sanitizeLines},
		{"{config}/uv/uv.toml", "UV_CONFIG_FILE", "uv.toml", sanitizeTOML},
		{"{config}/pypoetry/config.toml", "", "", sanitizeTOML},
		{"~/.condarc", "CONDARC", "condarc", sanitizeLines},
		{"~/.mambarc", "", "", sanitizeLines},
		{"{config}/go/env", "GOENV", "go", sanitizeGoEnv},
		{"{cargo}/config.toml", "", "", sanitizeTOML},
		{"{cargo}/config", "", "", sanitizeTOML},
		{"~/.m2/settings.xml", "", "", sanitizeXML},
		{"~/.m2/toolchains.xml", "", "", sanitizeXML},
		{"{gradle}/gradle.properties", "", "", sanitizeGradleProperties},
		{"{config}/mise/config.toml", "", "", sanitizeTOML},
		{"{config}/jj/config.toml", "", "", sanitizeTOML},
		{"~/.jjconfig.toml", "", "", sanitizeTOML},
	}
}
