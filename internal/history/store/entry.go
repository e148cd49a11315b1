package store

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"hash/adler32"
	"io"
	"sync"

	"github.com/klauspost/compress/zlib"
)

// A pack entry is a header with the object's kind and size, followed by a zlib stream
// of its bytes. The store never writes deltas, so an entry can be copied between packs
// without being decoded.

const (
	compressionLevel = 2
	// minCompressedBytes is the size below which initializing a compressor costs more
	// than compression saves.
	minCompressedBytes = 512
)

var (
	errMalformedEntry = errors.New("malformed pack entry")
	encoders          sync.Pool
	decoders          sync.Pool
)

type encoder struct {
	entry bytes.Buffer
	zlib  *zlib.Writer
}

// encodeEntry passes the object's entry to consume, which must not retain it.
func encodeEntry(k objectKind, data []byte, consume func(entry []byte) error) error {
	e, _ := encoders.Get().(*encoder)
	if e == nil {
		e = new(encoder)
		e.zlib, _ = zlib.NewWriterLevel(nil, compressionLevel) // fails only for a bad level
	}
	defer encoders.Put(e)
	e.entry.Reset()
	header := appendEntryHeader(e.entry.AvailableBuffer(), k, len(data))
	if len(data) < minCompressedBytes {
		return consume(appendStored(header, data))
	}
	e.entry.Write(header)
	e.zlib.Reset(&e.entry)
	_, err := e.zlib.Write(data)
	if err := errors.Join(err, e.zlib.Close()); err != nil {
		return err
	}
	return consume(e.entry.Bytes())
}

func appendEntryHeader(entry []byte, k objectKind, size int) []byte {
	first := byte(k)<<4 | byte(size&0x0f)
	if size < 0x10 {
		return append(entry, first)
	}
	return binary.AppendUvarint(append(entry, first|0x80), uint64(size>>4))
}

// appendStored appends a zlib stream of one final, uncompressed block.
func appendStored(entry, data []byte) []byte {
	entry = append(entry, 0x78, 0x01, 0x01)
	entry = binary.LittleEndian.AppendUint16(entry, uint16(len(data)))
	entry = binary.LittleEndian.AppendUint16(entry, ^uint16(len(data)))
	return binary.BigEndian.AppendUint32(append(entry, data...), adler32.Checksum(data))
}

type decoder struct {
	input *bufio.Reader
	zlib  io.ReadCloser
}

// decodeEntry reads the entry at offset, and returns its encoded length too.
func decodeEntry(pack io.ReaderAt, offset int64) (k objectKind, data []byte, length int64, err error) {
	d, _ := decoders.Get().(*decoder)
	if d == nil {
		d = &decoder{input: bufio.NewReader(nil)}
	}
	defer decoders.Put(d)
	section := io.NewSectionReader(pack, offset, 2*MaxObjectBytes)
	d.input.Reset(section)
	k, size, err := readEntryHeader(d.input)
	if err != nil {
		return 0, nil, 0, err
	}
	if d.zlib == nil {
		d.zlib, err = zlib.NewReader(d.input)
	} else {
		err = d.zlib.(zlib.Resetter).Reset(d.input, nil)
	}
	if err != nil {
		d.zlib = nil
		return 0, nil, 0, err
	}
	data = make([]byte, size+1)
	if _, err := io.ReadFull(d.zlib, data[:size]); err != nil {
		return 0, nil, 0, err
	}
	// Reading to the end of the stream verifies its checksum.
	if _, err := io.ReadFull(d.zlib, data[size:]); !errors.Is(err, io.EOF) {
		return 0, nil, 0, errors.Join(errMalformedEntry, err)
	}
	consumed, _ := section.Seek(0, io.SeekCurrent)
	return k, data[:size:size], consumed - int64(d.input.Buffered()), nil
}

func readEntryHeader(input io.ByteReader) (k objectKind, size uint64, err error) {
	first, err := input.ReadByte()
	if err != nil {
		return 0, 0, err
	}
	if first&0x80 != 0 {
		if size, err = binary.ReadUvarint(input); err != nil {
			return 0, 0, err
		}
	}
	k = objectKind(first >> 4 & 0x07)
	if k < commitKind || k > blobKind || size > MaxObjectBytes>>4 {
		return 0, 0, errMalformedEntry
	}
	return k, size<<4 | uint64(first&0x0f), nil
}
