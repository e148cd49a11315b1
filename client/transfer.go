package client

import (
	"bytes"
	"context"
	"io"

	"connectrpc.com/connect/v2/connectproto"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/schema"
)

// Upload replaces the file at req.Path with the first req.Size bytes of content, in constant memory.
// If the connection breaks, it starts again under the same call id.
func (c *Client) Upload(ctx context.Context, req *api.UploadFileRequest, content io.ReaderAt) (resp *api.UploadFileResponse, err error) {
	req = proto.CloneOf(req)
	err = c.options.retryCall(ctx, schema.EnsureCallID(req), func() (err error) {
		resp, err = api.SendUpload(ctx, c.ExecutorClient, req, io.NewSectionReader(content, 0, req.GetSize()))
		return err
	})
	return resp, err
}

// Download copies the bytes of the file at path to w, in constant memory. After an error, w may
// have received some of them.
func (c *Client) Download(ctx context.Context, path string, w io.Writer) error {
	return c.DownloadTo(ctx, path, func(*api.DownloadFileResponse) (io.Writer, error) { return w, nil })
}

// DownloadTo is like Download, but it gets the writer from open, to which it passes the file's description.
func (c *Client) DownloadTo(ctx context.Context, path string, open func(*api.DownloadFileResponse) (io.Writer, error)) error {
	ctx = context.WithValue(ctx, chunkBufferKey{}, new(bytes.Buffer))
	return convertError(api.ReceiveDownload(ctx, c.ExecutorClient, &api.DownloadFileRequest{Path: api.EncodePath(path)}, open))
}

// chunkBufferKey is the context key for a *bytes.Buffer that the messages of a download may share, because
// each is consumed before the next is received.
type chunkBufferKey struct{}

// A chunkCodec is the binary codec, except that it decodes a download's data without allocating.
// Collecting the chunks would take longer than receiving them.
type chunkCodec struct{ *connectproto.BinaryCodec }

func (c chunkCodec) UnmarshalRead(ctx context.Context, r io.Reader, message any) error {
	chunk, isChunk := message.(*api.DownloadFileResponse)
	if !isChunk || ctx.Value(chunkBufferKey{}) == nil {
		return c.BinaryCodec.UnmarshalRead(ctx, r, message)
	}
	buffer := ctx.Value(chunkBufferKey{}).(*bytes.Buffer)
	buffer.Reset()
	if _, err := buffer.ReadFrom(r); err != nil {
		return err
	}
	dataField := chunk.ProtoReflect().Descriptor().Fields().ByName("data").Number()
	value, startsWithData := bytes.CutPrefix(buffer.Bytes(), protowire.AppendTag(nil, dataField, protowire.BytesType))
	if data, length := protowire.ConsumeBytes(value); startsWithData && length == len(value) {
		chunk.Reset()
		chunk.Data = data
		return nil
	}
	return proto.Unmarshal(buffer.Bytes(), chunk)
}
