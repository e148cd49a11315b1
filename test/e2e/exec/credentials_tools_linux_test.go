//go:build tools

package exec_test

import (
	"archive/zip"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"belay/internal/belaytest"
)

// forEachBackendAsOwner is forEachBackend without the unprivileged user, for whom the tools may not be installed.
func forEachBackendAsOwner(t *testing.T, test func(*commandFixture)) {
	t.Parallel()
	for _, backend := range []string{"namespaces", "landlock"} {
		t.Run(backend, func(t *testing.T) {
			s := newCommandFixture(t, backend)
			s.Environ = append(s.Environ, getRustupHomeEnviron()...)
			test(s)
		})
	}
}

// newRegistryHandler serves version 1.2.3 of a package in the protocol of each package manager.
func newRegistryHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case path == "/npm/@acme/ui":
			fmt.Fprint(w, `{"name": "@acme/ui", "dist-tags": {"latest": "1.2.3"}, "versions": {"1.2.3": {"name": "@acme/ui", "version": "1.2.3"}}}`)
		case path == "/pip/simple/ui/":
			w.Header().Set("Content-Type", "text/html")
			fmt.Fprint(w, `<!DOCTYPE html><a href="/files/ui-1.2.3-py3-none-any.whl">ui-1.2.3-py3-none-any.whl</a>`)
		case strings.HasSuffix(path, ".whl"):
			wheel := zip.NewWriter(w)
			for name, content := range map[string]string{"METADATA": "Metadata-Version: 2.1\nName: ui\nVersion: 1.2.3\n", "WHEEL": "Wheel-Version: 1.0\n"} {
				file, _ := wheel.Create("ui-1.2.3.dist-info/" + name)
				fmt.Fprint(file, content)
			}
			_ = wheel.Close()
		case path == "/go/acme.test/ui/@v/list":
			fmt.Fprintln(w, "v1.2.3")
		case path == "/go/acme.test/ui/@v/v1.2.3.info":
			fmt.Fprintln(w, `{"Version": "v1.2.3"}`)
		case path == "/go/acme.test/ui/@v/v1.2.3.mod":
			fmt.Fprintln(w, "module acme.test/ui")
		case path == "/cargo/config.json":
			fmt.Fprintf(w, `{"dl": "https://%s/crates", "auth-required": true}`, r.Host)
		case path == "/cargo/2/ui":
			fmt.Fprintf(w, `{"name": "ui", "vers": "1.2.3", "deps": [], "features": {}, "cksum": "%064d"}`, 0)
		case path == "/maven/acme/ui/1.2.3/ui-1.2.3.pom":
			fmt.Fprint(w, `<project><modelVersion>4.0.0</modelVersion><groupId>acme</groupId><artifactId>ui</artifactId><version>1.2.3</version><packaging>pom</packaging></project>`)
		case path == "/version":
			fmt.Fprintln(w, "1.2.3")
		default:
			http.NotFound(w, r)
		}
	})
}

const javaClient = `public class Get { public static void main(String[] arguments) throws Exception {
	var connection = java.net.URI.create(arguments[0]).toURL().openConnection();
	connection.setRequestProperty("Authorization", "Bearer " + System.getenv("API_TOKEN"));
	System.out.write(connection.getInputStream().readAllBytes());
	System.out.flush();
} }`

// assertClientsGetVersion fails the test unless each command prints the version 1.2.3, with no warning and
// no blocked connection.
func (s *commandFixture) assertClientsGetVersion(host string, commands ...string) {
	s.t.Helper()
	for _, command := range commands {
		outcome := s.runCommand(strings.ReplaceAll(command, "HOST", host), "timeout_ms", 300_000)
		for outcome.Get("data.running") == "true" {
			outcome = s.controlJob("wait", outcome.Get("data.job_id"))
		}
		if !strings.Contains(outcome.Get("data.stdout"), "1.2.3") || outcome.Get("data.stderr") != "" || strings.Contains(outcome.Get("data.blocked"), `"connect"`) {
			s.t.Errorf("%s returned %s, expected version 1.2.3, empty stderr and no blocked connection", command, outcome.JSON)
		}
	}
}

func TestRealClientsUseACredential(t *testing.T) {
	forEachBackendAsOwner(t, func(s *commandFixture) {
		host := s.startTLSSite(proxiedAddress, requireSecret(newRegistryHandler()))
		s.Environ = append(s.Environ, "API_TOKEN="+secret)
		s.writeConfig(fmt.Sprintf("[[credential]]\nenv = 'API_TOKEN'\nhosts = [%q]", host))
		s.WriteFile("Get.java", javaClient)
		s.assertClientsGetVersion(host,
			`curl -sS -u "me:$API_TOKEN" https://HOST/version`,
			`node -e 'fetch("https://HOST/version", {headers: {authorization: process.env.API_TOKEN}}).then(r => r.text()).then(console.log)'`,
			`npm view --fetch-retries=0 --registry https://HOST/npm/ "--//HOST/npm/:_authToken=$API_TOKEN" @acme/ui version`,
			`/usr/bin/python3 -m pip download -q --index-url "https://me:$API_TOKEN@HOST/pip/simple" ui && ls`,
			`GOPROXY="https://me:$API_TOKEN@HOST/go" GOSUMDB=off go list -m -versions acme.test/ui`,
			`java Get.java https://HOST/version`)
		s.assertSecretIsAbsent()
	})
}

func TestRealPackageManagersReadPrivateRegistries(t *testing.T) {
	forEachBackendAsOwner(t, func(s *commandFixture) {
		host := s.startTLSSite(proxiedAddress, requireSecret(newRegistryHandler()))
		s.writeConfig("allow.packages = true")
		s.Environ = append(s.Environ, "GOPROXY=https://"+host+"/go", "GOSUMDB=off", "PIP_INDEX_URL=https://me:"+secret+"@"+host+"/pip/simple")
		for path, content := range map[string]string{
			s.Home + "/.npmrc":                  "@acme:registry=https://HOST/npm/\n//HOST/npm/:_authToken=" + secret,
			s.Home + "/.netrc":                  "machine HOST login me password " + secret,
			s.Home + "/.cargo/credentials.toml": "[registries.acme]\ntoken = '" + secret + "'",
			s.Home + "/.cargo/config.toml":      "[registries.acme]\nindex = 'sparse+https://HOST/cargo/'",
			s.Home + "/.m2/settings.xml": `<settings><servers><server><id>acme</id><username>me</username><password>` + secret + `</password></server></servers>
				<mirrors><mirror><id>acme</id><mirrorOf>*</mirrorOf><url>https://HOST/maven</url></mirror></mirrors></settings>`,
			"Cargo.toml": "[package]\nname = 'app'\nedition = '2021'\n[dependencies]\nui = { version = '1', registry = 'acme' }",
			"src/lib.rs": "",
			"pom.xml":    `<project><modelVersion>4.0.0</modelVersion><parent><groupId>acme</groupId><artifactId>ui</artifactId><version>1.2.3</version><relativePath/></parent><artifactId>app</artifactId></project>`,
		} {
			s.WriteFile(path, strings.ReplaceAll(content, "HOST", host)+"\n")
		}
		s.assertClientsGetVersion(host,
			"npm view --fetch-retries=0 @acme/ui version",
			"/usr/bin/python3 -m pip download -q ui && ls",
			"go list -m -versions acme.test/ui",
			"cargo generate-lockfile -q && cat Cargo.lock",
			`mvn -B -s ~/.m2/settings.xml -Dmaven.repo.local="$TMPDIR/m2" validate | grep 'Building app'`)
		s.assertRunText(Args{"command": "curl -sS -X PUT https://" + host + "/npm/@acme%2fapp; false"}, "unauthorized", "only to read packages", "host: true")
		s.assertSecretIsAbsent()
	})
}

func TestNodeAndJavaUseTheProxyWithoutWarnings(t *testing.T) {
	forEachBackendAsOwner(t, func(s *commandFixture) {
		// The upstream proxy responds for the host itself, and the label is too long for a DNS query to be sent.
		upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodConnect {
				fmt.Fprintln(w, "1.2.3")
			} else if conn, tunnel, err := http.NewResponseController(w).Hijack(); err == nil {
				defer conn.Close()
				fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
				_, _ = http.ReadRequest(tunnel.Reader)
				fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n1.2.3")
			}
		}))
		defer upstream.Close()
		host := strings.Repeat("a", 64) + ".invalid"
		s.Environ = append(s.Environ, "ALL_PROXY="+upstream.URL)
		s.writeConfig(fmt.Sprintf("allow.hosts = [%q]", host))
		s.WriteFile("Get.java", javaClient)
		s.assertClientsGetVersion(host, `node -e 'fetch("http://HOST/").then(r => r.text()).then(console.log)'`, "java Get.java http://HOST/")
	})
}

func TestRealKeysSignCommitsAndTags(t *testing.T) {
	for format, setUp := range map[string]string{
		"ssh": `mkdir -m 700 ~/.ssh && ssh-keygen -qt ed25519 -N '' -f ~/.ssh/key && echo "t@example.com $(<~/.ssh/key.pub)" >~/signers &&
			git config --global gpg.format ssh && git config --global user.signingKey '~/.ssh/key.pub' && git config --global gpg.ssh.allowedSignersFile ~/signers`,
		"gpg": `gpg -q --batch --passphrase '' --quick-generate-key 'test <test@example.com>' ed25519`,
	} {
		t.Run(format, func(t *testing.T) {
			forEachBackendAsOwner(t, func(s *commandFixture) {
				defer s.RunShell("gpgconf --kill all")
				s.WriteFile(s.Home+"/.gitconfig", "[user]\nname = t\nemail = t@example.com\n[commit]\ngpgSign = true\n")
				s.RunShell(setUp + " && git init -q")
				belaytest.Fixture{Env: s.Env, T: s.t, Call: s.call}.MustRun("git commit -q --allow-empty -m 'sujet é' && git tag -sm release v1").AssertField("data.blocked", "[]")
				s.RunShell("git verify-commit HEAD && git verify-tag v1")
				s.assertStdout("cat ~/.ssh/key ~/.gnupg/private-keys-v1.d/* 2>/dev/null; true", "")
			})
		})
	}
}
