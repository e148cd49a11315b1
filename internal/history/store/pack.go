package store

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"sort"

	"belay/internal/disk"
)

// The layout of version 2 of Git's pack index, with SHA-256 ids: a header, 256
// cumulative counts by first byte, then a column each of sorted ids, CRCs and
// offsets, then the checksums of the pack and of the index.
const (
	indexHeader  = "\xfftOc\x00\x00\x00\x02"
	fanoutOffset = len(indexHeader)
	idsOffset    = fanoutOffset + 256*4
	indexRowSize = sha256.Size + 4 + 4
)

// A location is the offset of an object in a pack, with the CRC-32 of its entry.
// maxPackBytes keeps offsets within 31 bits.
type location struct {
	offset uint32
	crc    uint32
}

// A pack is a sealed pack file and its index. Neither ever changes.
type pack struct {
	basePath    string // the path of both files, without the extension
	file        *os.File
	sizeBytes   int64
	index       []byte // memory-mapped, so that opening takes constant time
	objectCount int
}

func openPack(stem string) (*pack, error) {
	indexFile, indexInfo, err := disk.Open(stem + ".idx")
	if err != nil {
		return nil, err
	}
	defer indexFile.Close()
	file, info, err := disk.Open(stem + ".pack")
	if err != nil {
		return nil, err
	}
	p := &pack{basePath: stem, file: file, sizeBytes: info.Size()}
	if p.index, err = mapFile(indexFile, indexInfo.Size()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	if !p.readHeader() {
		return nil, errors.Join(fmt.Errorf("%w: %s.idx is not a pack index", ErrCorrupt, stem), p.close())
	}
	return p, nil
}

func (p *pack) readHeader() bool {
	if len(p.index) < idsOffset || !bytes.HasPrefix(p.index, []byte(indexHeader)) {
		return false
	}
	for first := range 256 {
		if p.countThrough(first) < p.objectCount {
			return false
		}
		p.objectCount = p.countThrough(first)
	}
	return len(p.index) == idsOffset+p.objectCount*indexRowSize+2*sha256.Size
}

func (p *pack) close() error { return errors.Join(unmapFile(p.index), p.file.Close()) }

// countThrough returns how many ids start with a byte up to first.
func (p *pack) countThrough(first int) int {
	if first < 0 {
		return 0
	}
	return int(binary.BigEndian.Uint32(p.index[fanoutOffset+4*first:]))
}

func (p *pack) idAt(row int) []byte { return p.index[idsOffset+row*sha256.Size:][:sha256.Size] }

func (p *pack) locationAt(row int) location {
	crcs := p.index[idsOffset+p.objectCount*sha256.Size:]
	return location{offset: binary.BigEndian.Uint32(crcs[4*(p.objectCount+row):]), crc: binary.BigEndian.Uint32(crcs[4*row:])}
}

func (p *pack) findObject(id ID) (location, bool) {
	low, high := p.countThrough(int(id[0])-1), p.countThrough(int(id[0]))
	index, found := sort.Find(high-low, func(i int) int { return bytes.Compare(id[:], p.idAt(low+i)) })
	if !found {
		return location{}, false
	}
	return p.locationAt(low + index), true
}

// An extent is the byte range of one object in a pack.
type extent struct {
	id ID
	location
	length int64
}

// listExtents lists the pack's objects by offset.
func (p *pack) listExtents() []extent {
	extents := make([]extent, p.objectCount)
	for row := range extents {
		extents[row] = extent{id: ID(p.idAt(row)), location: p.locationAt(row)}
	}
	slices.SortFunc(extents, func(a, b extent) int { return cmp.Compare(a.offset, b.offset) })
	end := p.sizeBytes - sha256.Size
	for i, e := range slices.Backward(extents) {
		extents[i].length, end = max(end-int64(e.offset), 0), int64(e.offset)
	}
	return extents
}

func encodeIndex(objects map[ID]location, packSum []byte) []byte {
	ids := slices.SortedFunc(maps.Keys(objects), func(a, b ID) int { return bytes.Compare(a[:], b[:]) })
	index := append(make([]byte, 0, idsOffset+len(ids)*indexRowSize+2*sha256.Size), indexHeader...)
	for first := range math.MaxUint8 + 1 {
		through := sort.Search(len(ids), func(i int) bool { return int(ids[i][0]) > first })
		index = binary.BigEndian.AppendUint32(index, uint32(through))
	}
	for _, id := range ids {
		index = append(index, id[:]...)
	}
	for _, id := range ids {
		index = binary.BigEndian.AppendUint32(index, objects[id].crc)
	}
	for _, id := range ids {
		index = binary.BigEndian.AppendUint32(index, objects[id].offset)
	}
	index = append(index, packSum...)
	sum := sha256.Sum256(index)
	return append(index, sum[:]...)
}
