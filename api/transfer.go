package api

import (
	"context"
	"errors"
	"io"
)

// TransferChunkBytes is the size of the data in one message of an upload or a download.
const TransferChunkBytes = 256 << 10

// SendUpload calls UploadFile with the arguments in req and the next req.Size bytes of content.
func SendUpload(ctx context.Context, client ExecutorClient, req *UploadFileRequest, content io.Reader) (*UploadFileResponse, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := client.UploadFile(ctx)
	if err != nil {
		return nil, err
	}
	buffer := make([]byte, min(max(req.GetSize(), 0), TransferChunkBytes))
	err = stream.Send(req)
	for remaining := req.GetSize(); err == nil && remaining > 0; remaining -= int64(len(buffer)) {
		buffer = buffer[:min(remaining, int64(len(buffer)))]
		if _, err := io.ReadFull(content, buffer); err != nil {
			return nil, Errorf(InvalidArgument, "cannot read the %d bytes to upload, so nothing was changed: %v", req.GetSize(), err)
		}
		err = stream.Send(&UploadFileRequest{Data: buffer})
	}
	// io.EOF means that the daemon has already responded.
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return stream.CloseAndReceive()
}

// ReceiveDownload calls DownloadFile. It passes the file's description to open, and copies the
// file's bytes to the writer that open returns.
func ReceiveDownload(ctx context.Context, client ExecutorClient, req *DownloadFileRequest, open func(*DownloadFileResponse) (io.Writer, error)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := client.DownloadFile(ctx, req)
	if err != nil {
		return err
	}
	message, err := stream.Receive()
	if err != nil {
		return err
	}
	remaining := message.GetSize()
	w, err := open(message)
	for err == nil {
		if message, err = stream.Receive(); err == nil {
			remaining -= int64(len(message.GetData()))
			_, err = w.Write(message.GetData())
		}
	}
	if errors.Is(err, io.EOF) && remaining == 0 {
		return nil
	}
	return err
}
