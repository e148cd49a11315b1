package call

import (
	"encoding/hex"
	"errors"
	"io"

	"github.com/zeebo/blake3"

	"belay/api"
)

// ReceiveUpload copies the data of c, a call of UploadFile, to w, and returns its BLAKE3 hash in hex.
// It fails unless the stream ends after exactly the size in the request.
func ReceiveUpload(c *Call, w io.Writer) (digest string, err error) {
	message := c.Request.(*api.UploadFileRequest)
	size, received, hash := message.GetSize(), int64(0), blake3.New()
	w = io.MultiWriter(hash, w)
	for err == nil {
		received += int64(len(message.GetData()))
		if received > size {
			return "", api.Errorf(api.InvalidArgument, "the upload is longer than its size of %d bytes, so nothing was changed", size)
		}
		if _, err := w.Write(message.GetData()); err != nil {
			return "", err
		}
		message = new(api.UploadFileRequest)
		err = c.Stream.Receive(message)
	}
	switch {
	case !errors.Is(err, io.EOF):
		return "", err
	case received < size:
		return "", api.Errorf(api.InvalidArgument, "the upload ended after %d of %d bytes, so nothing was changed", received, size)
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}
