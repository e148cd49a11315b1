package refs

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
)

// EncodeTable returns the file name and content of a table that, appended to s, sets the refs and
// log entries in the two maps. A zero value deletes its key. At least one map must not be empty.
func (s *Stack) EncodeTable(refs map[string]Value, logs map[string]string) (name string, table []byte, err error) {
	updateIndex := s.maxUpdateIndex + 1
	version, hashID := byte(1), ""
	if s.idSize == 32 {
		version, hashID = 2, "s256"
	}
	header := append([]byte(tableMagic), version, 0, 0, 0) // a block size of 0 means that blocks are not padded
	header = binary.BigEndian.AppendUint64(header, updateIndex)
	header = binary.BigEndian.AppendUint64(header, updateIndex)
	header = append(header, hashID...)

	// Each section is one block, which needs no index.
	table = slices.Clone(header)
	var positions [5]uint64
	sharedHeaderSize := len(header)
	if len(refs) > 0 {
		blockHeader, body, err := encodeBlock(refBlock, sharedHeaderSize, encodeRefs(refs))
		if err != nil {
			return "", nil, err
		}
		table, sharedHeaderSize = slices.Concat(table, blockHeader, body), 0
	}
	if len(logs) > 0 {
		blockHeader, body, err := encodeBlock(logBlock, sharedHeaderSize, encodeLogs(logs))
		if err != nil {
			return "", nil, err
		}
		positions[logPositionField] = uint64(len(table) - sharedHeaderSize)
		var compressed bytes.Buffer
		deflater := zlib.NewWriter(&compressed)
		_, err = deflater.Write(body)
		if err = errors.Join(err, deflater.Close()); err != nil {
			return "", nil, err
		}
		table = slices.Concat(table, blockHeader, compressed.Bytes())
	}
	name = fmt.Sprintf("0x%012x-0x%012x-%08x.ref", updateIndex, updateIndex, crc32.ChecksumIEEE(table))

	footer := header
	for _, position := range positions {
		footer = binary.BigEndian.AppendUint64(footer, position)
	}
	return name, binary.BigEndian.AppendUint32(append(table, footer...), crc32.ChecksumIEEE(footer)), nil
}

// encodeBlock returns the header of a block, and its records followed by one restart point.
// sharedHeaderSize is the size of the file header for the first block, and otherwise 0.
func encodeBlock(blockType byte, sharedHeaderSize int, records []byte) (header, body []byte, err error) {
	firstRecord := sharedHeaderSize + blockHeaderSize
	body = append(slices.Clip(records), 0, 0, byte(firstRecord), 0, 1)
	length := firstRecord + len(body)
	if length > maxBlockBytes {
		return nil, nil, fmt.Errorf("the records need %d bytes, and a reftable block has at most %d", length, maxBlockBytes)
	}
	return binary.BigEndian.AppendUint32(nil, uint32(blockType)<<24|uint32(length)), body, nil
}

func encodeRefs(refs map[string]Value) (records []byte) {
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		value := refs[name]
		data, _ := hex.DecodeString(value.ID + value.Peeled) // readRef has encoded them
		valueType := uint64(deletionValue)
		switch {
		case value.Target != "":
			valueType, data = symbolicLink, append(appendVarint(nil, uint64(len(value.Target))), value.Target...)
		case value.Peeled != "":
			valueType = peeledValue
		case value.ID != "":
			valueType = directValue
		}
		const updateIndexDelta = 0
		records = append(append(appendKey(records, name, valueType), updateIndexDelta), data...)
	}
	return records
}

func encodeLogs(logs map[string]string) (records []byte) {
	for _, key := range slices.Sorted(maps.Keys(logs)) {
		valueType := uint64(directValue)
		if logs[key] == "" {
			valueType = deletionValue
		}
		records = append(appendKey(records, key, valueType), logs[key]...)
	}
	return records
}

// appendKey appends the start of a record, without prefix compression.
func appendKey(records []byte, key string, valueType uint64) []byte {
	return append(appendVarint(append(records, 0), uint64(len(key))<<3|valueType), key...)
}

func appendVarint(data []byte, value uint64) []byte {
	encoded := []byte{byte(value & 0x7f)}
	for value >>= 7; value > 0; value >>= 7 {
		value--
		encoded = append(encoded, 0x80|byte(value&0x7f))
	}
	slices.Reverse(encoded)
	return append(data, encoded...)
}
