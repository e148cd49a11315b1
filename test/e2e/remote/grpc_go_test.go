package remote_test

import (
	"crypto/tls"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"belay/api"
	"belay/internal/auth"
	"belay/internal/belaytest"
)

func TestGRPCGoClientOverTLS(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile("f", "hello\n")
	env.WritePolicy(env.PolicyEntry("ci", belaytest.Grants{".": "read"}))
	server := env.Serve("--tls-self-signed", env.Workspace)
	authorities, err := auth.LoadCertPool(auth.CertificateFile(env.State))
	env.Must(err)
	conn, err := grpc.NewClient("passthrough:///"+server.Address, grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: authorities})))
	env.Must(err)
	defer conn.Close()

	read, response := &api.ReadFileRequest{Path: "f"}, new(api.ReadFileResponse)
	if err := conn.Invoke(t.Context(), api.ExecutorReadFileProcedure, read, response); status.Code(err) != codes.Unauthenticated {
		t.Errorf("ReadFile error without a token = %v, expected Unauthenticated", err)
	}
	ctx := metadata.AppendToOutgoingContext(t.Context(), belaytest.NewAuthHeaders("ci", api.HeaderWorkspace, env.Workspace)...)
	if err := conn.Invoke(ctx, api.ExecutorReadFileProcedure, read, response); err != nil || response.GetText() != "hello\n" {
		t.Errorf("ReadFile = %v, %v; expected the text \"hello\\n\"", response, err)
	}
	denial := status.Convert(conn.Invoke(ctx, api.ExecutorWriteFileProcedure, &api.WriteFileRequest{Path: "g", Content: new("")}, new(api.WriteFileResponse)))
	if details := denial.Details(); denial.Code() != codes.PermissionDenied || len(details) != 1 || details[0].(*api.Error).GetCode() != "POLICY_DENIED" {
		t.Errorf("a write returned %v with %v, expected PermissionDenied with one POLICY_DENIED detail", denial, details)
	}

	probe := health.NewHealthClient(conn)
	if _, err := probe.Check(t.Context(), &health.HealthCheckRequest{Service: "other"}); status.Code(err) != codes.NotFound {
		t.Errorf("health Check error for an unknown service = %v, expected NotFound", err)
	}
	watch, err := probe.Watch(t.Context(), &health.HealthCheckRequest{Service: api.ExecutorName})
	env.Must(err)
	for _, expected := range []health.HealthCheckResponse_ServingStatus{health.HealthCheckResponse_SERVING, health.HealthCheckResponse_NOT_SERVING} {
		if actual, err := watch.Recv(); actual.GetStatus() != expected {
			t.Errorf("the watch returned %v, %v; expected %v", actual, err, expected)
		}
		belaytest.AssertExit(t, env.RunCLI("stop"), 0)
	}
}
