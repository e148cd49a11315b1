package patch

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1" //nolint:gosec // Git names blobs by it.
	"crypto/sha256"
	"encoding/ascii85"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"belay/api"
	"belay/internal/git/object"
	"belay/internal/text"
)

// A binaryHunk is the forward half of a "GIT binary patch".
type binaryHunk struct {
	isDelta       bool // the data is a delta against the old content, not the new content
	inflatedBytes int  // the inflated size in bytes
	deflated      []byte
}

// parseBinaryHunk parses the forward hunk after "GIT binary patch". The reverse hunk that follows
// is skipped as text between file patches.
func (p *parser) parseBinaryHunk(f *filePatch) error {
	method, digits, _ := strings.Cut(p.peek(0), " ")
	size, err := strconv.ParseUint(digits, 10, 63)
	switch {
	case err != nil || method != "literal" && method != "delta":
		return p.errorf("expected literal or delta, and a size")
	case size > text.MaxFileBytes:
		return text.PrefixError(f.name, text.NewTooLargeError())
	}
	f.binary = &binaryHunk{isDelta: method == "delta", inflatedBytes: int(size)}
	for p.index++; p.peek(0) != ""; p.index++ {
		data, ok := decodeBase85(p.peek(0))
		if !ok {
			return p.errorf("the binary data is corrupt")
		}
		f.binary.deflated = append(f.binary.deflated, data...)
	}
	return nil
}

// decodeBase85 decodes one line of a binary hunk: a length letter, then Ascii85 in Git's alphabet.
func decodeBase85(line string) ([]byte, bool) {
	const alphabet = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
	size := strings.IndexByte(alphabet[10:62], line[0]) + 1
	digits := []byte(line[1:])
	if size == 0 || len(digits) != (size+3)/4*5 {
		return nil, false
	}
	for i, c := range digits {
		value := strings.IndexByte(alphabet, c)
		if value < 0 {
			return nil, false
		}
		digits[i] = '!' + byte(value)
	}
	data := make([]byte, len(digits)/5*4)
	_, _, err := ascii85.Decode(data, digits, true)
	return data[:size], err == nil
}

// applyBinary returns the result of applying f.binary to old. A binary hunk has no context, so the
// blob IDs in the header must match.
func (f *filePatch) applyBinary(old []byte) ([]byte, error) {
	if f.operation != create && !hasBlobID(old, f.oldHash) {
		return nil, newVersionMismatchError()
	}
	data, err := f.binary.inflate()
	if err == nil && f.binary.isDelta {
		data, err = object.ApplyDelta(old, data)
	}
	if err == nil && f.operation != remove && !hasBlobID(data, f.newHash) {
		err = errors.New("the result's blob ID differs from the one in the index header")
	}
	if err != nil {
		return nil, api.Errorf(api.InvalidPatch, "the binary data is corrupt: %v", err).Next("Regenerate the patch with `git diff --binary`.")
	}
	return data, nil
}

func newVersionMismatchError() error {
	return api.Errorf(api.EditConflict, "the patch was made for another version of this file").Next("Regenerate the patch from the file's current content.")
}

func (b *binaryHunk) inflate() ([]byte, error) {
	r, err := zlib.NewReader(bytes.NewReader(b.deflated))
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(r, int64(b.inflatedBytes)+1))
	if err == nil && len(data) != b.inflatedBytes {
		err = fmt.Errorf("the inflated size is not %d bytes", b.inflatedBytes)
	}
	return data, err
}

// hasBlobID reports whether id is a prefix of the SHA-1 or SHA-256 Git blob ID of content.
func hasBlobID(content []byte, id string) bool {
	sha1Hash, sha256Hash := sha1.New(), sha256.New() //nolint:gosec // as above
	both := io.MultiWriter(sha1Hash, sha256Hash)
	_, _ = fmt.Fprintf(both, "blob %d\x00", len(content))
	_, _ = both.Write(content)
	return id != "" && (strings.HasPrefix(hex.EncodeToString(sha1Hash.Sum(nil)), id) || strings.HasPrefix(hex.EncodeToString(sha256Hash.Sum(nil)), id))
}
