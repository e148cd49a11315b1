package server

import (
	"io"
	"net/http"
	"strconv"
	"strings"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/schema"
)

// A fileHandler serves UploadFile and DownloadFile as plain PUT and GET requests, whose bodies are
// the file's bytes. The RPCs' interceptors authenticate and audit each request.
type fileHandler struct{ rpc *connect.Server }

func (h fileHandler) serveUpload(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength < 0 {
		writeOutcome(w, schema.NewOutcome(nil, api.Errorf(api.InvalidArgument, "an upload needs the header Content-Length")))
		return
	}
	query := r.URL.Query()
	req := &api.UploadFileRequest{
		Path: api.EncodePath(query.Get("path")), Size: r.ContentLength, CallId: query.Get("call_id"),
		ExpectedRevision: query.Get("expected_revision"), Executable: query.Get("executable") == "true",
	}
	for name := range query {
		if name == "data" || name == "size" || req.ProtoReflect().Descriptor().Fields().ByTextName(name) == nil {
			writeOutcome(w, schema.NewOutcome(nil, api.Errorf(api.InvalidArgument, "unknown query parameter %.40q", name)))
			return
		}
	}
	stream := &bodyStream{request: req, body: r.Body, buffer: make([]byte, min(req.GetSize(), api.TransferChunkBytes))}
	err := h.callRPC(r, api.ExecutorUploadFileProcedure, stream)
	writeOutcome(w, schema.NewOutcome(stream.response, err))
}

func (h fileHandler) serveDownload(w http.ResponseWriter, r *http.Request) {
	stream := &bodyStream{request: &api.DownloadFileRequest{Path: api.EncodePath(r.URL.Query().Get("path"))}, writer: w}
	// After the headers, a body shorter than Content-Length is what reports the error.
	if err := h.callRPC(r, api.ExecutorDownloadFileProcedure, stream); err != nil && stream.response == nil {
		writeOutcome(w, schema.NewOutcome(nil, err))
	}
}

// callRPC calls procedure with the credentials and belay headers of r.
func (h fileHandler) callRPC(r *http.Request, procedure string, stream connect.ServerStream) error {
	info := new(connect.CallInfo)
	for name, values := range r.Header {
		if name = strings.ToLower(name); name == api.HeaderAuthorization || strings.HasPrefix(name, "belay-") {
			info.RequestHeader().SetValues(name, values)
		}
	}
	return h.rpc.Call(r.Context(), procedure, info, stream)
}

// A bodyStream is the stream of a transfer whose data is an HTTP body. It neither encodes nor copies the data.
type bodyStream struct {
	request  proto.Message // nil once it is received
	response proto.Message // the first message that was sent

	body   io.Reader // of an upload
	buffer []byte    // the data of the last message received
	writer http.ResponseWriter
}

func (s *bodyStream) Receive(message any) error {
	if s.request != nil {
		proto.Merge(message.(proto.Message), s.request)
		s.request = nil
		return nil
	}
	// The handler reports a body that ends early, whatever the cause.
	length, _ := io.ReadFull(s.body, s.buffer)
	if length == 0 {
		return io.EOF
	}
	message.(*api.UploadFileRequest).Data = s.buffer[:length]
	return nil
}

func (*bodyStream) SendHeaders() error { return nil }

func (s *bodyStream) Send(message any) error {
	download, isDownload := message.(*api.DownloadFileResponse)
	if s.response != nil {
		_, err := s.writer.Write(download.GetData())
		if err != nil {
			return api.Errorf(api.Canceled, "the client disconnected: %v", err)
		}
		return nil
	}
	s.response = message.(proto.Message)
	if isDownload {
		s.writer.Header().Set("Content-Type", "application/octet-stream")
		s.writer.Header().Set("X-Content-Type-Options", "nosniff")
		s.writer.Header().Set("Content-Length", strconv.FormatInt(download.GetSize(), 10))
	}
	return nil
}

// writeOutcome writes the JSON envelope, with the HTTP status that is closest to its error.
func writeOutcome(w http.ResponseWriter, outcome schema.Outcome) {
	w.Header().Set("Content-Type", "application/json")
	if outcome.Error != nil {
		w.WriteHeader(getHTTPStatus(api.Code(outcome.Error.GetCode()).Info().RPC))
	}
	_, _ = w.Write(outcome.JSON()) // the client has disconnected
}

// getHTTPStatus maps code as the Connect protocol does.
func getHTTPStatus(code connect.Code) int {
	switch code {
	case connect.CodeInvalidArgument, connect.CodeFailedPrecondition:
		return http.StatusBadRequest
	case connect.CodeUnauthenticated:
		return http.StatusUnauthorized
	case connect.CodePermissionDenied:
		return http.StatusForbidden
	case connect.CodeNotFound:
		return http.StatusNotFound
	case connect.CodeAborted, connect.CodeAlreadyExists:
		return http.StatusConflict
	case connect.CodeResourceExhausted:
		return http.StatusTooManyRequests
	case connect.CodeUnavailable:
		return http.StatusServiceUnavailable
	default:
		return http.StatusInternalServerError
	}
}
