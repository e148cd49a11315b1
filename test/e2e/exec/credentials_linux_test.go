package exec_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"belay/api"
	"belay/client"
	"belay/internal/belaytest"
)

const (
	secret = "s3cret-" + belaytest.SecretMarker
	// proxiedAddress is a loopback address that NO_PROXY does not list.
	proxiedAddress = "127.0.0.2"
)

// startTLSSite serves handler on address with a certificate that the owner trusts, and returns its host and port.
// A test can start several, if they all use the same address.
func (s *commandFixture) startTLSSite(address string, handler http.Handler) string {
	base := s.Home + "/site"
	if !belaytest.Exists(base + ".crt") {
		belaytest.WriteCertificate(s.Env, "site")
		s.Environ = append(s.Environ, "SSL_CERT_FILE="+base+".crt")
	}
	certificate, err := tls.LoadX509KeyPair(base+".crt", base+".key")
	s.Must(err)
	listener, err := net.Listen("tcp", address+":0")
	s.Must(err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)}}
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.StartTLS()
	s.t.Cleanup(server.Close)
	return listener.Addr().String()
}

// requireSecret responds with 401 unless the request has the secret as its token or its password.
func requireSecret(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password == secret || strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ") == secret {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		http.Error(w, "unauthorized", http.StatusUnauthorized)
	})
}

// newGitHandler creates the repository /repo.git with one commit, and returns its HTTP server.
func (s *commandFixture) newGitHandler() http.Handler {
	git, err := exec.LookPath("git")
	s.Must(err)
	root := s.Dir + "/remote"
	s.WriteFile(root+"/source/README", "remote\n")
	s.RunShell("cd " + root + "/source && git init -qb main && git add . && git -c user.name=t -c user.email=t@example.com commit -qm first && git clone -q --bare . ../repo.git")
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Stderr: io.Discard, Env: []string{
		"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=t", "GIT_CONFIG_GLOBAL=" + root + "/config",
	}}
	s.WriteFile(root+"/config", "[safe]\ndirectory = *\n")
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.TransferEncoding = nil // package cgi rejects a chunked body, which Git's backend reads until EOF
		backend.ServeHTTP(w, r)
	})
}

// assertSecretIsAbsent fails the test if the secret is in what a command can read, or in the audit.
func (s *commandFixture) assertSecretIsAbsent() {
	s.t.Helper()
	search := s.runCommand(`env | grep s3cret; git config --list | grep s3cret; grep -rsl 'PRIVATE KEY\|s3cret' . "$TMPDIR"/.belay; grep -sl s3cret ~/.npmrc "$npm_config_userconfig"; true`)
	search.AssertField("data.stdout", "")
	if _, text := belaytest.ReadAuditRecords(s.Env, "run"); strings.Contains(text, secret) {
		s.t.Error("the audit contains the secret")
	}
}

func TestCredentialIsSubstitutedOnlyForItsHosts(t *testing.T) {
	forEachBackend(t, func(s *commandFixture) {
		git := requireSecret(s.newGitHandler())
		named, other := s.startTLSSite(proxiedAddress, git), s.startTLSSite(proxiedAddress, git)
		local := s.startTLSSite("127.0.0.1", git)
		s.Environ = append(s.Environ, "FORGE_TOKEN="+secret)
		s.writeConfig(fmt.Sprintf("allow.hosts = [%q]\n[[credential]]\nenv = 'FORGE_TOKEN'\nhosts = [%q, %q]", other, named, local))

		listRefs := func(host string) string {
			return "git ls-remote https://me:$FORGE_TOKEN@" + host + "/repo.git main | cut -f 2"
		}
		s.assertStdout(listRefs(named), "refs/heads/main\n")
		s.assertStdout(listRefs(local), "refs/heads/main\n")
		s.assertRunText(Args{"command": listRefs(other)}, "Authentication failed")
		s.assertSecretIsAbsent()
		records, _ := belaytest.ReadAuditRecords(s.Env, "credential")
		if len(records) == 0 || records[0].GetArguments()["credential"] != "FORGE_TOKEN" || records[0].GetArguments()["host"] != named {
			s.t.Errorf("the audit has the uses %v, expected FORGE_TOKEN at %s", records, named)
		}
	})
}

func TestPairedClientGetsNoCredential(t *testing.T) {
	s := newCommandFixture(t, "auto")
	_, port := belaytest.StartSite(t)
	s.Environ = append(s.Environ, "FORGE_TOKEN="+secret)
	s.writeConfig(fmt.Sprintf("policy = %q\n[[credential]]\nenv = 'FORGE_TOKEN'\nhosts = ['127.0.0.1:%s']", s.PolicyFile(), port))
	s.WritePolicy(s.PolicyEntry("guest", belaytest.Grants{".": belaytest.AllPermissions}))
	call := s.NewCaller(s.Serve(s.Workspace).GRPC(belaytest.NewAuthHeaders("guest")...))
	outcome := call("run", Args{"command": belaytest.FetchFunctions + "echo $FORGE_TOKEN; proxied http://127.0.0.1:" + port + " >&2"})
	outcome.AssertField("data.stdout", "\n").AssertField("data.blocked.0.access", "connect")
}

func TestGitUsesTheOwnersHelperAndPushNeedsApproval(t *testing.T) {
	forEachBackend(t, func(s *commandFixture) {
		host := s.startTLSSite(proxiedAddress, requireSecret(s.newGitHandler()))
		s.WriteFile(s.Home+"/.git-credentials", "https://me:"+secret+"@"+host+"\n")
		s.WriteFile(s.Home+"/.gitconfig", "[credential]\nhelper = store\n[user]\nname = t\nemail = t@example.com\n")
		// No approval lets a sandboxed command write to the state directory, so only the host could create the marker.
		s.RunShell(`git init -q && git remote add origin https://` + host + `/repo.git && git config credential.helper '!touch ` + s.State + `/ran; :'`)

		// The host is approved while the command runs, so its authority is not known at the start.
		call, owner := s.GRPC(api.HeaderCanAsk, "1"), s.Client("owner")
		fetched := make(chan belaytest.Outcome)
		go func() { fetched <- call("run", Args{"command": "git fetch -q origin && git checkout -q main"}) }()
		s.resolveApproval(s.waitForApprovalRequest(owner), "approve", "workspace")
		(<-fetched).AssertField("data.exit_code", "0")

		// The pack exceeds http.postBuffer, so Git streams it.
		s.assertStdout("head -c 100000 /dev/urandom >data && git add data && git commit -qm data", "")
		push := "git -c http.postBuffer=65536 push -q origin main main:topic"
		pending := s.runCommand(push).AssertField("data.blocked.0.access", "push")
		pending.AssertField("data.blocked.0.target", "https://"+host+"/repo.git: update refs/heads/main, create refs/heads/topic")
		s.assertStdout("git ls-remote origin topic", "")
		s.resolveApproval(pending.Get("data.blocked.0.approval_id"), "approve", "once")
		s.assertStdout(push, "")
		s.assertStdout("git ls-remote origin topic | cut -f 2", "refs/heads/topic\n")
		s.runCommand("git push origin :topic").AssertField("data.blocked.0.target", "https://"+host+"/repo.git: delete refs/heads/topic")

		s.assertSecretIsAbsent()
		if belaytest.Exists(s.State + "/ran") {
			s.t.Error("the workspace's credential helper ran on the host")
		}
	})
}

func TestPushNeedsApprovalWithoutAStoredSecret(t *testing.T) {
	forEachBackend(t, func(s *commandFixture) {
		host := s.startTLSSite(proxiedAddress, s.newGitHandler())
		s.Environ = append(s.Environ, "GIT_SSL_CAINFO="+s.Home+"/site.crt")
		s.writeConfig(fmt.Sprintf("allow.hosts = [%q]", host))
		s.WriteFile("release", "git -C clone push -q origin main:topic")
		// A fetch is not intercepted, so it succeeds with only the server's own certificate.
		s.WriteFile("site.crt", s.ReadFile(s.Home+"/site.crt"))
		s.assertStdout("GIT_SSL_CAINFO=site.crt git clone -q https://"+host+"/repo.git clone", "")

		pending := s.runCommand("sh release").AssertField("data.blocked.0.target", "https://"+host+"/repo.git: create refs/heads/topic")
		s.assertStdout("git -C clone ls-remote origin topic", "")
		s.resolveApproval(pending.Get("data.blocked.0.approval_id"), "approve", "once")
		s.assertStdout("sh release", "")
		s.assertStdout("git -C clone ls-remote origin topic | cut -f 2", "refs/heads/topic\n")

		s.WriteFile(s.Home+"/.gitconfig", "[http]\nsslVerify = false\n")
		s.assertRunText(Args{"command": "git -C clone push origin :topic"}, "cannot be shown to the owner", "host: true")
		s.assertStdout("git -C clone ls-remote origin topic | cut -f 2", "refs/heads/topic\n")
	})
}

func TestSSHFailureSuggestsTheHost(t *testing.T) {
	s := newCommandFixture(t, "auto")
	s.WriteFile("ssh", "#!/bin/sh\necho 'ssh: Could not resolve hostname forge.invalid: Temporary failure in name resolution' >&2; exit 255\n")
	s.Must(os.Chmod(s.Path("ssh"), 0o755))
	s.assertRunText(Args{"command": "GIT_SSH=./ssh git ls-remote git@forge.invalid:repo.git"}, "blocked connect forge.invalid", "host: true")
}

func TestSignerSignsOnlyGitObjectsWithTheOwnersKey(t *testing.T) {
	forEachBackend(t, func(s *commandFixture) {
		s.WriteFile(s.Home+"/.gnupg/sign", "#!/bin/sh\ncat >/dev/null; printf -- '-----BEGIN PGP SIGNATURE-----\\nby %s\\n-----END PGP SIGNATURE-----\\n' $3\n")
		s.Must(os.Chmod(s.Home+"/.gnupg/sign", 0o755))
		s.WriteFile(s.Home+"/.gitconfig", "[user]\nname = t\nemail = t@example.com\nsigningKey = ABCD\n[commit]\ngpgSign = true\n[gpg]\nprogram = "+s.Home+"/.gnupg/sign\n")
		s.RunShell("git init -q && git config gpg.program /bin/false")

		s.assertStdout("git commit -q --allow-empty -m 'sujet é' && git tag -sm release v1 && git cat-file -p HEAD | grep -c 'by ABCD' && git cat-file -p v1 | grep -c 'by ABCD'", "1\n1\n")
		s.assertRunText(Args{"command": "git commit --allow-empty -m other -SEF01"}, "blocked sign", "user.signingKey", "host: true")
		s.assertRunText(Args{"command": `echo 'I owe you' | "$(git config gpg.program)" --status-fd=2 -bsau ABCD`}, "only Git commits and tags")
		if records, _ := belaytest.ReadAuditRecords(s.Env, "sign"); len(records) != 2 {
			s.t.Errorf("the audit has %d signatures, expected 2", len(records))
		}
	})
}

func TestOnlyTheJVMReadsPatchedProxySettings(t *testing.T) {
	forEachBackend(t, func(s *commandFixture) {
		s.WriteFile("jdk/conf/net.properties", "original\n")
		s.assertStdout(`cp "$(command -v bash)" jdk/java && jdk/java -c 'echo "$(<jdk/conf/net.properties)"' | grep -c "^original\|^https.proxyPort=${HTTP_PROXY##*:}$"; cat jdk/conf/net.properties`, "2\noriginal\n")
	})
}

func TestProxyIdentifiesAClientWithoutPassword(t *testing.T) {
	forEachBackend(t, func(s *commandFixture) {
		port := startEchoServer(s.t)
		s.writeConfig(`allow.hosts = ["127.0.0.1:` + port + `"]`)
		s.assertStdout(belaytest.FetchFunctions+`get "${HTTP_PROXY##*:}" http://127.0.0.1:`+port+"/a", "served /a\n")
	})
}

func TestProxyOnTheHostsLoopbackRejectsOtherProcesses(t *testing.T) {
	s := newCommandFixture(t, "landlock")
	port := startEchoServer(t)
	s.writeConfig(`allow.hosts = ["127.0.0.1:` + port + `"]`)
	id := s.startJob(`echo "${HTTP_PROXY##*:}" >port; echo ready; sleep 600`)
	s.controlJob("wait", id, "until", "ready")
	if actual := s.RunShell(belaytest.FetchFunctions + "get $(<port) http://127.0.0.1:" + port); !strings.Contains(actual, "authentication required") {
		t.Errorf("a process outside the sandbox received %q, expected \"authentication required\"", actual)
	}
}

func TestRefusedConnectionToAPublishedPortIsNotBlocked(t *testing.T) {
	s := newCommandFixture(t, "namespaces")
	free, err := net.Listen("tcp", "127.0.0.1:0")
	s.Must(err)
	s.Must(free.Close())
	port := free.Addr().(*net.TCPAddr).Port
	s.controlJob("wait", s.startJob("echo ready; sleep 600", "ports", []int{port}), "until", "ready")
	s.runCommand("exec 9<>/dev/tcp/127.0.0.1/"+strconv.Itoa(port)).AssertField("data.exit_code", "1").AssertField("data.blocked", "[]")
}

// waitForApprovalRequest returns the id of the request on which a command waits.
func (s *commandFixture) waitForApprovalRequest(owner *client.Client) (id string) {
	s.WaitUntil("the approval request", func() bool {
		response, _ := owner.ListApprovals(s.t.Context(), &api.ListApprovalsRequest{})
		for _, request := range response.GetApprovals() {
			if request.GetHeld() {
				id = request.GetId()
			}
		}
		return id != ""
	})
	return id
}
