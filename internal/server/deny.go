package server

import (
	"net/http"
	"strings"

	"connectrpc.com/connect/v2/connecthttp"

	"belay/api"
	"belay/internal/audit"
	"belay/internal/schema"
)

// denyRequest responds with denial to a request that does not reach the
// interceptors, and writes its audit record. clientID may be empty.
func (s *Server) denyRequest(w http.ResponseWriter, r *http.Request, clientID string, denial *api.Error) {
	isRPC := strings.HasPrefix(r.URL.Path, "/"+api.ExecutorName+"/") || strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc")
	if isRPC {
		body, _ := ProtoCodec.Encode(denial) // an api.Error always encodes
		s.auditDenial(r, clientID, denial, ProtoCodec, body)
		_ = connecthttp.NewErrorWriter().Write(w, r, schema.RPCError(denial))
		return
	}
	body := append(schema.NewOutcome(nil, denial).JSON(), '\n')
	s.auditDenial(r, clientID, denial, JSONCodec, body)
	status := http.StatusForbidden
	if api.CodeOf(denial) == api.Unauthenticated {
		status = http.StatusUnauthorized
		w.Header().Set("WWW-Authenticate", `Bearer realm="belay"`)
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(body)
}

func (s *Server) auditDenial(r *http.Request, clientID string, denial *api.Error, codec Codec, body []byte) {
	log := s.options.Audit
	_, entry := log.Begin(r.Context(), ProtoCodec.Encode)
	record, _ := entry.End()
	RecordPeer(r.Context(), record, getPeer(r))
	record.Client, record.Rpc, record.ReplyCodec = clientID, "HTTP", string(codec)
	record.Arguments = map[string]string{"url": audit.Text(r.URL.Path)}
	audit.DescribeFailure(record, denial)
	audit.SetResponseDigest(record, body)
	if log.Append(record) != nil {
		log.Postpone(record)
	}
	s.options.Metrics.ObserveCall(record, 0, 0)
}
