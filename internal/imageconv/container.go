package imageconv

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
)

const exifPrefix = "Exif\x00\x00"

// findEXIF returns up to 64 KiB of file's EXIF data, or nil. JPEG, PNG and WebP are all sequences
// of chunks whose headers give their type and length.
func findEXIF(file io.ReaderAt, format string) []byte {
	readAt := func(offset, length int64) []byte {
		data := make([]byte, min(length, 1<<16))
		n, _ := file.ReadAt(data, offset)
		return data[:n]
	}
	const maxChunks = 1 << 16
	offset := map[string]int64{"jpeg": 2, "png": 8, "webp": 12}[format]
	for range maxChunks {
		header := readAt(offset, 10)
		if offset == 0 || len(header) < 10 {
			break
		}
		switch format {
		case "jpeg":
			const app1, startOfScan = 0xe1, 0xda
			length := int64(binary.BigEndian.Uint16(header[2:]))
			if header[0] != 0xff || header[1] == startOfScan {
				return nil
			}
			if header[1] == app1 && bytes.HasPrefix(header[4:], []byte(exifPrefix)) {
				return readAt(offset+4, length)
			}
			offset += 2 + length
		case "png":
			length := int64(binary.BigEndian.Uint32(header))
			if string(header[4:8]) == "eXIf" {
				return readAt(offset+8, length)
			}
			offset += 8 + length + 4
		case "webp":
			length := int64(binary.LittleEndian.Uint32(header[4:]))
			if string(header[:4]) == "EXIF" {
				return readAt(offset+8, length)
			}
			offset += 8 + length + length%2
		}
	}
	return nil
}

// countFrames counts a GIF's frames, up to two, and reports whether the trailer follows a single
// frame. It decodes none, because decoding all frames could take gigabytes.
func countFrames(file io.Reader) (frames int, complete bool) {
	r := bufio.NewReader(file)
	skipAndReadByte := func(skip int) int { // returns 0 at EOF
		_, _ = r.Discard(skip)
		b, _ := r.ReadByte()
		return int(b)
	}
	paletteSize := func(flags int) int { return flags >> 7 * 3 << (flags&7 + 1) }
	const extension, frame, trailer = '!', ',', ';'
	for kind := skipAndReadByte(2 + paletteSize(skipAndReadByte(10))); frames < 2; kind = skipAndReadByte(0) {
		skip := 1 // an extension's label, or a frame's code size
		switch kind {
		case frame:
			frames, skip = frames+1, skip+paletteSize(skipAndReadByte(8))
		case extension:
		default:
			return frames, kind == trailer
		}
		for length := skipAndReadByte(skip); length > 0; {
			length = skipAndReadByte(length)
		}
	}
	return frames, false
}
