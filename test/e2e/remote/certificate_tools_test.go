//go:build tools

package remote_test

import (
	"testing"

	"belay/internal/auth"
	"belay/internal/belaytest"
)

func TestOtherProgramsTrustACopyOfTheCertificate(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	server, trusted := serveWithNewHostname(t, env)
	belaytest.AssertExit(t, env.Run(env.Command("grpcurl", "-cacert", trusted, "-servername", "localhost", server.Address, "list")), 0, "belay.v1.Executor")
	// The added name needs the current authority. Exit code 60 is a failed verification.
	for authority, exitCode := range map[string]int{trusted: 60, auth.CertificateFile(env.State): 0} {
		belaytest.AssertExit(t, env.Run(env.Command("curl", "-fsS", "--cacert", authority, "--connect-to", "::"+server.Address, "https://belay.example/healthz")), exitCode)
	}
	env.Environ = append(env.Environ, "NODE_EXTRA_CA_CERTS="+trusted)
	belaytest.AssertExit(t, env.Run(env.Command("node", "-e", "fetch(process.argv[1]).then(r => console.log(r.status))", "https://"+server.Address+"/healthz")), 0, "200")
}
