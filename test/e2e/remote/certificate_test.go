package remote_test

import (
	"os"
	"path/filepath"
	"testing"

	"belay/internal/auth"
	"belay/internal/belaytest"
)

// serveWithNewHostname restarts a self-signed daemon with an additional --host. It returns the
// server and the path of a copy of cert.pem from before the restart.
func serveWithNewHostname(t *testing.T, env *belaytest.Env) (server *belaytest.Server, trusted string) {
	t.Helper()
	first := env.Serve("--tls-self-signed", env.Workspace)
	trusted = filepath.Join(env.Dir, "trusted.pem")
	env.WriteFile(trusted, env.ReadFile(auth.CertificateFile(env.State)))
	belaytest.AssertExit(t, env.RunCLI("stop"), 0)
	<-first.Exited
	return env.Serve("--tls-self-signed", "--host", "belay.example", env.Workspace), trusted
}

func TestCertificateCopyStaysValidAfterNewHostnameOrDeletion(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	server, trusted := serveWithNewHostname(t, env)
	stat := func(server *belaytest.Server) belaytest.Result {
		return belaytest.RunRemoteCLI(env, []string{"BELAY_SERVER=https://" + server.Address, "BELAY_TOKEN=" + server.Token, "BELAY_CA_CERT=" + trusted}, "stat", ".")
	}
	belaytest.AssertExit(t, stat(server), 0)
	if env.ReadFile(auth.CertificateFile(env.State)) == env.ReadFile(trusted) {
		t.Error("cert.pem is unchanged, expected a constraint for the new host name")
	}

	belaytest.AssertExit(t, env.RunCLI("stop"), 0)
	<-server.Exited
	env.Must(os.Remove(auth.CertificateFile(env.State)))
	belaytest.AssertExit(t, stat(env.Serve("--tls-self-signed", env.Workspace)), 0)

	untrusted := belaytest.New(t)
	belaytest.AssertExit(t, stat(untrusted.Serve("--tls-self-signed", untrusted.Workspace)), 1, "not trusted")
}
