package object

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"math"
	"path/filepath"
	"sort"
	"strings"

	"belay/internal/disk"
)

// The file formats are specified by gitformat-pack(5).
const (
	indexMagic     = "\xfftOc\x00\x00\x00\x02"
	indexIDsOffset = int64(len(indexMagic)) + 256*4 // the offset of the sorted IDs
	offsetDelta    = 6
	refDelta       = 7
	// maxDeltaDepth is Git's limit. maxInflatedBytes bounds the total bytes produced for one object.
	maxDeltaDepth    = 4095
	maxInflatedBytes = 4 * maxObjectBytes
)

func readPacked(objectsDir, id string) (kind string, data []byte, err error) {
	raw, _ := hex.DecodeString(id)
	entries, _ := disk.ReadDir(filepath.Join(objectsDir, "pack"))
	for _, entry := range entries {
		if stem, ok := strings.CutSuffix(entry.Name(), ".idx"); ok {
			if kind, data, err = readFromPack(filepath.Join(objectsDir, "pack", stem), raw); !errors.Is(err, fs.ErrNotExist) {
				return kind, data, err
			}
		}
	}
	return "", nil, fs.ErrNotExist
}

func readFromPack(stem string, id []byte) (kind string, data []byte, err error) {
	index, _, err := disk.Open(stem + ".idx")
	if err != nil {
		return "", nil, err
	}
	defer index.Close()
	objects, _, err := disk.Open(stem + ".pack")
	if err != nil {
		return "", nil, err
	}
	defer objects.Close()
	return pack{index, objects}.readObject(id)
}

type pack struct {
	index, objects io.ReaderAt
}

// readIndex returns n bytes of the index at offset. Bytes past the end are zero, which cannot yield an
// object with the requested hash.
func (p pack) readIndex(offset int64, n int) []byte {
	data := make([]byte, n)
	_, _ = p.index.ReadAt(data, offset)
	return data
}

// findOffset returns the offset of the object id in the pack.
func (p pack) findOffset(id []byte) (int64, error) {
	if string(p.readIndex(0, len(indexMagic))) != indexMagic {
		return 0, fs.ErrNotExist
	}
	count, size := int64(binary.BigEndian.Uint32(p.readIndex(indexIDsOffset-4, 4))), int64(len(id))
	i, found := sort.Find(int(count), func(i int) int { return bytes.Compare(id, p.readIndex(indexIDsOffset+int64(i)*size, len(id))) })
	if !found {
		return 0, fs.ErrNotExist
	}
	offsets := indexIDsOffset + count*(size+4) // after the ids and their checksums
	offset := int64(binary.BigEndian.Uint32(p.readIndex(offsets+int64(i)*4, 4)))
	if offset > math.MaxInt32 {
		offset = int64(binary.BigEndian.Uint64(p.readIndex(offsets+count*4+(offset&math.MaxInt32)*8, 8)) & math.MaxInt64)
	}
	return offset, nil
}

func (p pack) readObject(id []byte) (kind string, data []byte, err error) {
	offset, err := p.findOffset(id)
	var deltas [][]byte
	inflatedSize := 0
	for err == nil && kind == "" {
		kind, data, offset, err = p.readEntry(offset, len(id))
		if kind == "" {
			deltas = append(deltas, data)
		}
		inflatedSize += len(data)
		if len(deltas) > maxDeltaDepth || inflatedSize > maxInflatedBytes {
			err = ErrCorrupt
		}
	}
	for i := len(deltas) - 1; i >= 0 && err == nil; i-- {
		data, err = ApplyDelta(data, deltas[i])
		inflatedSize += len(data)
		if inflatedSize > maxInflatedBytes {
			err = ErrCorrupt
		}
	}
	return kind, data, err
}

// readEntry reads the pack entry at offset. For a delta, kind is empty and base is the offset of its
// base.
func (p pack) readEntry(offset int64, idSize int) (kind string, data []byte, base int64, err error) {
	reader := bufio.NewReader(io.NewSectionReader(p.objects, offset, 2*maxObjectBytes))
	first, _ := reader.Peek(1)
	if len(first) == 0 {
		return "", nil, 0, ErrCorrupt
	}
	code := first[0] >> 4 & 7
	_, err = binary.ReadUvarint(reader) // the size, which the hash check makes redundant
	switch {
	case err != nil:
	case code == offsetDelta:
		var distance int64
		distance, err = readBaseOffset(reader)
		base = offset - distance
	case code == refDelta:
		id := make([]byte, idSize)
		if _, err = io.ReadFull(reader, id); err == nil {
			base, err = p.findOffset(id)
		}
	case code >= 1 && code <= 4:
		kind = [...]string{"commit", "tree", "blob", "tag"}[code-1]
	default:
		err = ErrCorrupt
	}
	if err != nil || base < 0 {
		return "", nil, 0, ErrCorrupt
	}
	data, err = inflate(reader)
	return kind, data, base, err
}

// readBaseOffset reads the offset encoding of OFS_DELTA: a big-endian varint in which each continuation
// byte also adds one.
func readBaseOffset(reader io.ByteReader) (int64, error) {
	distance := int64(-1)
	for range 8 {
		b, err := reader.ReadByte()
		distance = (distance+1)<<7 | int64(b&0x7f)
		if err != nil || b < 0x80 {
			return distance, err
		}
	}
	return 0, ErrCorrupt
}
