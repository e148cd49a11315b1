package refs

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
)

// The reftable format is specified in https://git-scm.com/docs/reftable.
const (
	tableMagic = "REFT"
	// footerFieldsSize is the size of what follows the copy of the header in a footer: five positions and a CRC.
	footerFieldsSize = 5*8 + 4
	logPositionField = 3
	blockHeaderSize  = 4
	maxBlockBytes    = 1<<24 - 1

	refBlock = 'r'
	logBlock = 'g'

	deletionValue = 0
	directValue   = 1 // also the type of a log entry
	peeledValue   = 2
	symbolicLink  = 3
)

var errTruncated = errors.New("a record exceeds its block")

// A Value is the state of a ref in a reftable. The zero Value is that of a missing ref.
type Value struct {
	// ID is an object ID in hexadecimal, and Peeled that of an annotated tag's target, if it is stored.
	ID, Peeled string
	// Target is set instead of ID for a symbolic ref.
	Target string
}

// A tableReader applies the records of one table to a Stack.
type tableReader struct {
	*Stack
	data       []byte // the table without its footer
	headerSize int
}

// applyTable adds the table in data to the top of s.
func (s *Stack) applyTable(data []byte) error {
	r := tableReader{Stack: s, headerSize: 24}
	idSize := 20
	switch {
	case bytes.HasPrefix(data, []byte(tableMagic+"\x01")):
	case bytes.HasPrefix(data, []byte(tableMagic+"\x02")) && len(data) >= 28 && string(data[24:28]) == "sha1":
		r.headerSize = 28
	case bytes.HasPrefix(data, []byte(tableMagic+"\x02")) && len(data) >= 28 && string(data[24:28]) == "s256":
		r.headerSize, idSize = 28, 32
	default:
		return errors.New("the header has an unknown magic number, version or hash")
	}
	footerStart := len(data) - r.headerSize - footerFieldsSize
	if footerStart < r.headerSize {
		return errors.New("the footer is missing")
	}
	footer, checksum := data[footerStart:len(data)-4], binary.BigEndian.Uint32(data[len(data)-4:])
	if !bytes.HasPrefix(footer, data[:r.headerSize]) || crc32.ChecksumIEEE(footer) != checksum {
		return errors.New("the footer does not match the header or its checksum")
	}
	r.data, s.idSize = data[:footerStart], idSize
	s.maxUpdateIndex = max(s.maxUpdateIndex, binary.BigEndian.Uint64(data[16:]))
	if err := r.readRefBlocks(); err != nil || s.Logs == nil {
		return err
	}
	return r.readLogBlocks(binary.BigEndian.Uint64(footer[r.headerSize+8*logPositionField:]))
}

// readBlockHeader returns the offset of the first record of the block at start, and the block's length,
// which for the first block includes the file header. ok is false if no block of blockType is there.
func (r tableReader) readBlockHeader(start int, blockType byte) (recordsOffset, length int, ok bool) {
	offset := max(start, r.headerSize)
	if offset+blockHeaderSize > len(r.data) || r.data[offset] != blockType {
		return 0, 0, false
	}
	return offset + blockHeaderSize, int(binary.BigEndian.Uint32(r.data[offset:]) & maxBlockBytes), true
}

func (r tableReader) readRefBlocks() error {
	for start := 0; ; {
		offset, length, ok := r.readBlockHeader(start, refBlock)
		if !ok {
			return nil
		}
		if start+length < offset || start+length > len(r.data) {
			return fmt.Errorf("the ref block at %d has the invalid length %d", start, length)
		}
		if err := r.readRecords(r.data[offset:start+length], r.readRef); err != nil {
			return err
		}
		start = len(r.data) - len(bytes.TrimLeft(r.data[start+length:], "\x00")) // skip the padding
	}
}

func (r tableReader) readLogBlocks(position uint64) error {
	for start := int(min(position, uint64(len(r.data)))); ; {
		offset, length, ok := r.readBlockHeader(start, logBlock)
		if !ok {
			return nil
		}
		if start+length < offset {
			return fmt.Errorf("the log block at %d has the invalid length %d", start, length)
		}
		if err := r.reserveBytes(length); err != nil {
			return err
		}
		// zlib reads no further than the end of its stream from an io.ByteReader.
		compressed := bytes.NewReader(r.data[offset:])
		inflater, err := zlib.NewReader(compressed)
		if err != nil {
			return err
		}
		block, err := io.ReadAll(io.LimitReader(inflater, int64(length)))
		if err != nil {
			return err
		}
		if len(block) != start+length-offset {
			return fmt.Errorf("the log block at %d does not inflate to its length %d", start, length)
		}
		if err := r.readRecords(block, r.readLog); err != nil {
			return err
		}
		start = len(r.data) - compressed.Len()
	}
}

// readRecords calls readValue for each record of block, with the cursor at the record's value.
func (r tableReader) readRecords(block []byte, readValue func(c *cursor, key string, valueType uint64)) error {
	if len(block) < 2 {
		return errTruncated
	}
	end := len(block) - 2 - 3*int(binary.BigEndian.Uint16(block[len(block)-2:]))
	if end < 0 {
		return errTruncated
	}
	c, key := &cursor{remaining: block[:end]}, ""
	for len(c.remaining) > 0 && c.err == nil {
		prefixLength := c.readVarint()
		lengthAndType := c.readVarint()
		if prefixLength > uint64(len(key)) {
			return fmt.Errorf("a record's prefix length %d exceeds the previous key's length %d", prefixLength, len(key))
		}
		key = key[:prefixLength] + string(c.readBytes(lengthAndType>>3))
		if err := r.reserveBytes(len(key) + recordOverheadBytes); err != nil {
			return err
		}
		readValue(c, key, lengthAndType&7)
	}
	return c.err
}

func (r tableReader) readRef(c *cursor, name string, valueType uint64) {
	c.readVarint() // the update index
	readID := func() string { return hex.EncodeToString(c.readBytes(uint64(r.idSize))) }
	switch valueType {
	case deletionValue:
		delete(r.Refs, name)
	case directValue:
		r.Refs[name] = Value{ID: readID()}
	case peeledValue:
		r.Refs[name] = Value{ID: readID(), Peeled: readID()}
	case symbolicLink:
		r.Refs[name] = Value{Target: string(c.readBytes(c.readVarint()))}
	default:
		c.err = fmt.Errorf("the ref %q has the unknown value type %d", name, valueType)
	}
}

func (r tableReader) readLog(c *cursor, key string, valueType uint64) {
	switch valueType {
	case deletionValue:
		delete(r.Logs, key)
	case directValue:
		entry := c.remaining
		c.readBytes(uint64(2 * r.idSize))
		c.readBytes(c.readVarint()) // name
		c.readBytes(c.readVarint()) // email
		c.readVarint()              // time
		c.readBytes(2)              // time zone
		c.readBytes(c.readVarint()) // message
		r.Logs[key] = string(entry[:len(entry)-len(c.remaining)])
	default:
		c.err = fmt.Errorf("a log record has the unknown type %d", valueType)
	}
}

// A cursor decodes the fields of records. After an error it returns zero values.
type cursor struct {
	remaining []byte
	err       error
}

func (c *cursor) readBytes(count uint64) []byte {
	if count > uint64(len(c.remaining)) {
		c.remaining, c.err = nil, errTruncated
		return nil
	}
	field := c.remaining[:count]
	c.remaining = c.remaining[count:]
	return field
}

// readVarint decodes the encoding that packs use for delta offsets.
func (c *cursor) readVarint() (value uint64) {
	for {
		next := c.readBytes(1)
		if next == nil {
			return 0
		}
		value |= uint64(next[0] & 0x7f)
		if next[0] < 0x80 {
			return value
		}
		value = (value + 1) << 7
	}
}
