//go:build tools

package remote_test

import (
	"slices"
	"testing"

	"belay/internal/auth"
	"belay/internal/belaytest"
)

func TestGrpcurlOverTLS(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile("f", "hello\n")
	env.WritePolicy(env.PolicyEntry("ci", belaytest.Grants{".": "read"}))
	server := env.Serve("--tls-self-signed", env.Workspace)
	grpcurl := func(method string, flags ...string) belaytest.Result {
		return env.Run(env.Command("grpcurl", slices.Concat([]string{"-cacert", auth.CertificateFile(env.State)}, flags, []string{server.Address, method})...))
	}
	read := []string{"-H", "belay-workspace: " + env.Workspace, "-d", `{"path":"f"}`}
	belaytest.AssertExit(t, grpcurl("list"), 0, "belay.v1.Executor", "grpc.health.v1.Health")
	belaytest.AssertExit(t, grpcurl("grpc.health.v1.Health/Check"), 0, "SERVING")
	belaytest.AssertExit(t, grpcurl("belay.v1.Executor/Identity"), 0, `"belay"`)
	belaytest.AssertExit(t, grpcurl("belay.v1.Executor/ReadFile", read...), 64+16, "belay pair approve")
	belaytest.AssertExit(t, grpcurl("belay.v1.Executor/ReadFile", append(read, "-H", "authorization: Bearer "+belaytest.Token("ci"))...), 0, `hello\n`)
}
