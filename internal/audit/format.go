package audit

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/klauspost/compress/zstd"
)

// A segment is its magic, then blocks: stored length, original length and
// encoding, then the body. An object is its magic, encoding and original
// length, then the body. All numbers are little-endian uint32.
const (
	segmentMagic = "LENSZLG2"
	objectMagic  = "LENSOBJ2"

	blockHeaderSize  = 12
	objectHeaderSize = 16

	encodingRaw  = 0
	encodingZstd = 1

	maxBlockBytes          = 4 << 20
	maxDecodedSegmentBytes = 256 << 20

	// MaxObjectBytes is the size of the largest response that can be stored as evidence.
	MaxObjectBytes = 64 << 20
	// MaxFileBytes is the size of the largest file that [Decode] accepts.
	MaxFileBytes = maxDecodedSegmentBytes + 1<<20
)

// errTornWrite reports a torn write at the end of a segment.
var errTornWrite = errors.New("the last write is incomplete")

var littleEndian = binary.LittleEndian

// Decode returns the original bytes of a segment or an object, compressed or not. For a corrupt
// segment it returns the bytes before the corruption, and an error.
func Decode(stored []byte) ([]byte, error) {
	if bytes.HasPrefix(stored, []byte(objectMagic)) {
		return decodeObject(stored)
	}
	return decodeSegment(stored)
}

func decodeSegment(stored []byte) (lines []byte, err error) {
	rest, ok := bytes.CutPrefix(stored, []byte(segmentMagic))
	switch {
	case !ok && bytes.HasPrefix([]byte(segmentMagic), trimHole(stored)):
		return nil, errTornWrite
	case !ok:
		return nil, fmt.Errorf("the file starts with %q, not with %s or %s", stored[:min(8, len(stored))], segmentMagic, objectMagic)
	}
	var decoder decompressor
	defer decoder.close()
	lines = make([]byte, 0, len(rest))
	for len(rest) > 0 {
		written := len(trimHole(rest))
		if written < blockHeaderSize {
			return lines, errTornWrite
		}
		size, original, encoding := littleEndian.Uint32(rest), littleEndian.Uint32(rest[4:]), littleEndian.Uint32(rest[8:])
		switch {
		case original == 0 || original > maxBlockBytes || encoding == encodingRaw && size != original:
			return lines, fmt.Errorf("the block at byte %d has invalid lengths", len(stored)-len(rest))
		case len(lines)+int(original) > maxDecodedSegmentBytes:
			return lines, fmt.Errorf("the segment exceeds the limit of %d MiB", maxDecodedSegmentBytes>>20)
		case encoding == encodingRaw && int(size) > written-blockHeaderSize:
			return lines, errTornWrite
		case int64(size) > int64(len(rest)-blockHeaderSize):
			return lines, fmt.Errorf("the block at byte %d extends past the end of the file", len(stored)-len(rest))
		}
		body, err := decoder.decode(rest[blockHeaderSize:][:size], encoding, int(original))
		if err != nil {
			return lines, fmt.Errorf("the block at byte %d: %w", len(stored)-len(rest), err)
		}
		lines, rest = append(lines, body...), rest[blockHeaderSize+int(size):]
	}
	return lines, nil
}

// trimHole removes the zeros that a power failure leaves where a file's size was updated but its
// data was not written. JSON contains no zero byte.
func trimHole(stored []byte) []byte { return bytes.TrimRight(stored, "\x00") }

func putBlockHeader(header []byte, size, original int, encoding uint32) {
	littleEndian.PutUint32(header, uint32(size))
	littleEndian.PutUint32(header[4:], uint32(original))
	littleEndian.PutUint32(header[8:], encoding)
}

// compressSegment returns the stored form of lines with every block compressed.
func compressSegment(encoder *zstd.Encoder, lines []byte) []byte {
	stored := []byte(segmentMagic)
	for block := range slices.Chunk(lines, maxBlockBytes) {
		var header [blockHeaderSize]byte
		body := compressBytes(encoder, block)
		putBlockHeader(header[:], len(body), len(block), encodingZstd)
		stored = append(append(stored, header[:]...), body...)
	}
	return stored
}

func encodeObjectHeader(original int, encoding uint32) []byte {
	return littleEndian.AppendUint32(littleEndian.AppendUint32([]byte(objectMagic), encoding), uint32(original))
}

func decodeObject(stored []byte) ([]byte, error) {
	if len(stored) < objectHeaderSize || !bytes.HasPrefix(stored, []byte(objectMagic)) {
		return nil, fmt.Errorf("the file lacks the header of a %s object", objectMagic)
	}
	encoding, original := littleEndian.Uint32(stored[8:]), littleEndian.Uint32(stored[12:])
	if original > MaxObjectBytes {
		return nil, fmt.Errorf("the object has %d bytes, more than the limit of %d MiB", original, MaxObjectBytes>>20)
	}
	var decoder decompressor
	defer decoder.close()
	return decoder.decode(stored[objectHeaderSize:], encoding, int(original))
}

// zstd's checksum covers the decoded bytes, which some bits of a frame do not affect. To detect a
// change to any stored byte, a skippable frame follows with the CRC-32 of the first frame. Other
// decoders ignore it.
const (
	skippableMagic = 0x184D2A50
	crcFrameSize   = 12
)

func encodeCRCFrame(frame []byte) []byte {
	header := littleEndian.AppendUint32(littleEndian.AppendUint32(nil, skippableMagic), crc32.Size)
	return littleEndian.AppendUint32(header, crc32.ChecksumIEEE(frame))
}

func compressBytes(encoder *zstd.Encoder, data []byte) []byte {
	frame := encoder.EncodeAll(data, nil)
	return append(frame, encodeCRCFrame(frame)...)
}

// verifyCRCFrame accepts a body with no CRC frame, because other writers add none.
func verifyCRCFrame(body []byte) error {
	if len(body) < crcFrameSize {
		return nil
	}
	frame, last := body[:len(body)-crcFrameSize], body[len(body)-crcFrameSize:]
	hasCRC := littleEndian.Uint32(last)&^0xF == skippableMagic && littleEndian.Uint32(last[4:]) == crc32.Size
	if hasCRC && !bytes.Equal(last, encodeCRCFrame(frame)) {
		return errors.New("the compressed bytes do not match their checksum")
	}
	return nil
}

// A decompressor creates its zstd decoder on first use.
type decompressor struct{ decoder *zstd.Decoder }

func (d *decompressor) decode(body []byte, encoding uint32, original int) (data []byte, err error) {
	switch encoding {
	case encodingRaw:
		data = body
	case encodingZstd:
		data, err = d.decompress(body, original)
	default:
		err = fmt.Errorf("encoding %d is unknown", encoding)
	}
	if err == nil && len(data) != original {
		err = fmt.Errorf("the body has %d bytes, and its header specifies %d", len(data), original)
	}
	return data, err
}

func (d *decompressor) decompress(body []byte, original int) (data []byte, err error) {
	if err := verifyCRCFrame(body); err != nil {
		return nil, err
	}
	if d.decoder == nil {
		// The capacity limit rejects a frame that decodes to more than its header declares.
		d.decoder, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true))
		if err != nil {
			return nil, err
		}
	}
	return d.decoder.DecodeAll(body, make([]byte, 0, original))
}

func (d *decompressor) close() {
	if d.decoder != nil {
		d.decoder.Close()
	}
}
