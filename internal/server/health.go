package server

import (
	"context"
	"io"
	"net/http"

	"connectrpc.com/connect/v2"

	"belay/api"
	"belay/internal/server/health"
)

// healthPath serves probes that do not support gRPC over TLS, such as those of Kubernetes.
const healthPath = "/healthz"

// A healthHandler reports only whether the daemon accepts calls. Probes need no
// token and are not audited.
type healthHandler struct{ stopping context.Context }

func (h healthHandler) getStatus(service string) *health.HealthCheckResponse {
	switch {
	case service != "" && service != api.ExecutorName:
		return &health.HealthCheckResponse{Status: health.HealthCheckResponse_SERVICE_UNKNOWN}
	case h.stopping.Err() != nil:
		return &health.HealthCheckResponse{Status: health.HealthCheckResponse_NOT_SERVING}
	}
	return &health.HealthCheckResponse{Status: health.HealthCheckResponse_SERVING}
}

func (h healthHandler) Check(_ context.Context, req *health.HealthCheckRequest) (*health.HealthCheckResponse, error) {
	response := h.getStatus(req.GetService())
	if response.GetStatus() == health.HealthCheckResponse_SERVICE_UNKNOWN {
		return nil, connect.NewError(connect.CodeNotFound, "the only service is "+api.ExecutorName)
	}
	return response, nil
}

// Watch returns when the daemon begins to stop, so that it does not delay shutdown.
func (h healthHandler) Watch(ctx context.Context, req *health.HealthCheckRequest, stream health.HealthWatchServerStream) error {
	if err := stream.Send(h.getStatus(req.GetService())); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-h.stopping.Done():
		return stream.Send(h.getStatus(req.GetService()))
	}
}

func (h healthHandler) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	if h.stopping.Err() != nil {
		http.Error(w, "stopping", http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ok\n")
}
