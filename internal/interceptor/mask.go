package interceptor

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/call"
	"belay/internal/environ"
	"belay/internal/secret"
)

// maskSecrets overwrites known secrets in every response that a model may get. A script's own calls are
// exempt, because it may write back what it read.
func (ch *Chain) maskSecrets(ctx context.Context, c *call.Call, next Handler) error {
	if c.Session == nil || c.Parent != nil {
		return next(ctx, c)
	}
	if _, isDownload := c.Request.(*api.DownloadFileRequest); (isDownload || c.IsInteractive()) && !c.Header.Has(api.HeaderMask) {
		return next(ctx, c) // a program needs the exact bytes, or the owner reads it
	}
	if request, ok := c.Request.(interface{ GetEnvironment() [][]byte }); ok && c.Client.IsOwner() {
		ch.Commands.RecordSecrets(c, environ.Parse(call.DecodeStrings(request.GetEnvironment())))
	}
	if c.Operation.GetHoldsSession() {
		return next(ctx, c) // it has no content, and its workspace may be closed
	}
	if err := ch.rejectMask(c); err != nil {
		return err
	}
	var stream *maskedStream
	if c.Operation.Method.IsStreamingServer() {
		stream = &maskedStream{ServerStream: c.Stream, loadMasker: func() *secret.Masker { return ch.Commands.LoadMasker(c) }, pending: map[string]*pendingOutput{}}
		c.Stream = stream
	}
	err := next(ctx, c)
	if stream != nil {
		stream.flushOutput()
	}
	masker := ch.Commands.LoadMasker(c)
	if masker == nil {
		return err
	}
	if c.Response != nil {
		var maskErr error
		c.Response, maskErr = maskMessage(masker, c.Response)
		err = cmp.Or(maskErr, err)
	}
	if failure, ok := errors.AsType[*api.Error](err); ok {
		masked, maskErr := maskMessage(masker, failure)
		if maskErr != nil {
			return maskErr
		}
		if masked != proto.Message(failure) {
			return masked.(*api.Error)
		}
	}
	return err
}

// rejectMask fails a call that could write a mask from an earlier response in place of its secret.
func (ch *Chain) rejectMask(c *call.Call) error {
	if c.ID == "" {
		return nil
	}
	request, err := proto.Marshal(c.Request)
	if err != nil || !bytes.Contains(request, []byte(secret.MaskLabel)) {
		return err
	}
	if masker := ch.Commands.LoadMasker(c); masker == nil || !masker.MatchesMask(request) {
		return nil
	}
	return api.Errorf(api.InvalidArgument, "the arguments contain %s, which replaces a secret in belay's responses; writing it would lose the real value", secret.MaskLabel).
		Next("Change only the text around it, with an edit or sed.")
}

// maskMessage returns message, or a masked copy if it contains a secret. Masking preserves lengths,
// so it can work on the wire format, which covers every field and nested Any.
func maskMessage(masker *secret.Masker, message proto.Message) (proto.Message, error) {
	original, err := proto.Marshal(message)
	if err != nil {
		return nil, err
	}
	encoded := bytes.Clone(original)
	masker.MaskInto(encoded, original)
	if bytes.Equal(encoded, original) {
		return message, nil
	}
	masked := message.ProtoReflect().New().Interface()
	if err := proto.Unmarshal(encoded, masked); err != nil {
		return nil, err
	}
	return masked, nil
}

// A maskedStream masks the messages of a server stream.
type maskedStream struct {
	connect.ServerStream

	loadMasker func() *secret.Masker
	pending    map[string]*pendingOutput // by the name of a command's output stream
	download   secret.StreamMasker
}

// pendingOutput is the end of a command's output so far, if it could be the start of a secret.
type pendingOutput struct {
	secret.StreamMasker

	offset int64
}

func (s *maskedStream) Send(message any) error {
	masker := s.loadMasker()
	if chunk, _ := message.(*api.StreamCommandResponse); len(chunk.GetData()) > 0 {
		return s.maskOutput(masker, chunk)
	}
	if chunk, _ := message.(*api.DownloadFileResponse); len(chunk.GetData()) > 0 {
		return s.sendFileData(s.download.Mask(masker, chunk.GetData()))
	}
	if masker == nil {
		return s.ServerStream.Send(message)
	}
	masked, err := maskMessage(masker, message.(proto.Message))
	if err != nil {
		return err
	}
	return s.ServerStream.Send(masked)
}

func (s *maskedStream) maskOutput(masker *secret.Masker, chunk *api.StreamCommandResponse) error {
	name := chunk.GetStream()
	output := s.pending[name]
	if output == nil {
		output = &pendingOutput{offset: chunk.GetOffset()}
		s.pending[name] = output
	}
	if output.offset+int64(output.CountPending()) != chunk.GetOffset() { // output in between was dropped
		if err := s.sendOutput(name, output.Flush()); err != nil {
			return err
		}
		output.offset = chunk.GetOffset()
	}
	return s.sendOutput(name, output.Mask(masker, chunk.GetData()))
}

func (s *maskedStream) sendOutput(name string, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	output := s.pending[name]
	chunk := &api.StreamCommandResponse{Stream: name, Offset: output.offset, Data: data}
	output.offset += int64(len(data))
	return s.ServerStream.Send(chunk)
}

func (s *maskedStream) sendFileData(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	return s.ServerStream.Send(&api.DownloadFileResponse{Data: data})
}

// flushOutput ignores errors: if the caller has disconnected, the end of the call reports it.
func (s *maskedStream) flushOutput() {
	for _, name := range slices.Sorted(maps.Keys(s.pending)) {
		_ = s.sendOutput(name, s.pending[name].Flush())
	}
	_ = s.sendFileData(s.download.Flush())
}
