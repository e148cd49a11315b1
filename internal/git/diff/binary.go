package diff

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"
	"fmt"
	"slices"
)

// writeBinaryPatch appends both versions as literal hunks, in the format of `git diff --binary`. Git
// applies such a patch only if its index line has the complete IDs of both blobs.
func (w *Writer) writeBinaryPatch(before, after Blob) {
	fmt.Fprintf(w, "index %x..%x\nGIT binary patch\n", before.hashSHA1(), after.hashSHA1())
	w.writeLiteral(after.Data)
	w.writeLiteral(before.Data)
}

func (b Blob) hashSHA1() []byte {
	if b.Mode == 0 {
		return make([]byte, sha1.Size)
	}
	hash := sha1.New()
	fmt.Fprintf(hash, "blob %d\x00", len(b.Data))
	hash.Write(b.Data)
	return hash.Sum(nil)
}

// writeLiteral appends data, compressed and in base 85. Each line starts with its decoded length.
func (w *Writer) writeLiteral(data []byte) {
	const (
		lengths = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
		digits  = "0123456789" + lengths + "!#$%&()*+-;<=>?@^_`{|}~"
	)
	var compressed bytes.Buffer
	compressor := zlib.NewWriter(&compressed)
	_, _ = compressor.Write(data) // a bytes.Buffer cannot fail
	_ = compressor.Close()
	fmt.Fprintf(w, "literal %d\n", len(data))
	for line := range slices.Chunk(compressed.Bytes(), len(lengths)) {
		w.WriteByte(lengths[len(line)-1])
		for group := range slices.Chunk(line, 4) {
			var padded [4]byte
			var encoded [5]byte
			copy(padded[:], group)
			value := binary.BigEndian.Uint32(padded[:])
			for i := range slices.Backward(encoded[:]) {
				encoded[i], value = digits[value%85], value/85
			}
			w.Write(encoded[:])
		}
		w.WriteByte('\n')
	}
	w.WriteByte('\n')
}
