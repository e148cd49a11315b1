package search

import (
	"bytes"
	"encoding/binary"

	"belay/internal/match"
)

// The index is a bit-sliced signature file, as in BitFunnel. Files are split into chunks of
// complete lines. A chunk's signature has one bit per byte value in it and one hashed bit per
// 3-gram and 4-gram. A chunk can contain a string only if its signature has all the string's bits.
const (
	hashLog       = 13
	hashedBits    = 1 << hashLog
	signatureBits = hashedBits + 256

	// A chunk ends at maxSetBits or maxChunkBytes. Denser signatures use less memory but give more
	// false positives.
	maxSetBits    = hashedBits * 42 / 100
	maxChunkBytes = 64 << 10
	// A file with fewer than minSetBits shares its chunk with the next file, so that many small
	// files cost no more than one file of their total size.
	minSetBits = hashedBits * 15 / 100
	// hashStepSize is the approximate number of bytes hashed between two counts of the set bits.
	hashStepSize = 768
)

// caseFoldBit is ORed into each byte before hashing. It folds ASCII case, and some other bytes.
const caseFoldBit = 0x20

// computeGramBit returns the signature bit for the first n bytes of the little-endian word.
func computeGramBit(word uint32, n int) uint32 {
	return (word | caseFoldBit*0x01010101) * (0x9e3779b1 << (8 * (4 - n))) >> (32 - hashLog)
}

func computeByteBit(b byte) uint32 { return hashedBits + uint32(b) }

// A segment stores the signatures of a batch of files, bit-sliced: row i has bit i of every chunk,
// so a query reads only the rows of its terms.
type segment struct {
	memory       []byte   // the rows, followed by the copies of small files
	rowWords     int      // the length of a row in uint64 words
	chunkOffsets []uint32 // each chunk's offset in its file; unused for a file's first chunk

	// catalog.mu guards the fields below.
	liveChunks, totalChunks int      // the chunks that entries reference now, and did initially
	queryID                 uint64   // the catalog.queryID for which candidates was computed
	candidates              []uint64 // bitmap of the chunks that may match
}

// A location is a file's position in the index.
type location struct {
	segment    *segment // nil if the file is not indexed
	data       []byte   // the mapped or copied content; nil if the file must be read
	mapped     bool
	firstChunk uint32
	chunkCount uint32
	processed  bool // the indexer has indexed or skipped this version
	decoded    bool // the chunks index decoded text, so their offsets are not file offsets
}

// A segmentBuilder computes the signatures of one segment.
type segmentBuilder struct {
	signature    [signatureBits]byte    // the current chunk's signature, one byte per bit
	planes       []*[signatureBits]byte // the finished signatures, eight per plane
	chunkOffsets []uint32
	copies       []byte
	buffer       []byte
	reader       reader
}

func newSegmentBuilder() *segmentBuilder { return &segmentBuilder{chunkOffsets: []uint32{0}} }

// addText indexes the text of one file.
func (s *segmentBuilder) addText(text []byte) location {
	first := len(s.chunkOffsets) - 1
	setBitCount := 0
	for start, end := 0, 0; end < len(text); {
		if setBitCount >= maxSetBits || end-start >= maxChunkBytes {
			s.finishChunk(end)
			start = end
		}
		next := match.FindLineEnd(text, min(end+hashStepSize, len(text)))
		s.hashGrams(text[end:next])
		end, setBitCount = next, bytes.Count(s.signature[:], []byte{1})
	}
	result := location{firstChunk: uint32(first), chunkCount: uint32(len(s.chunkOffsets) - first)}
	if setBitCount >= minSetBits {
		s.finishChunk(0)
	}
	return result
}

func (s *segmentBuilder) hashGrams(text []byte) {
	signature := &s.signature
	for ; len(text) >= 8; text = text[4:] {
		words := binary.LittleEndian.Uint64(text)
		setGramBits(signature, uint32(words))
		setGramBits(signature, uint32(words>>8))
		setGramBits(signature, uint32(words>>16))
		setGramBits(signature, uint32(words>>24))
	}
	var tail [8 + 3]byte
	for i := range copy(tail[:], text) {
		setGramBits(signature, binary.LittleEndian.Uint32(tail[i:]))
	}
}

func setGramBits(signature *[signatureBits]byte, word uint32) {
	signature[computeGramBit(word, 4)], signature[computeGramBit(word, 3)], signature[computeByteBit(byte(word))] = 1, 1, 1
}

// finishChunk ends the current chunk. The next one starts at nextOffset.
func (s *segmentBuilder) finishChunk(nextOffset int) {
	chunk := len(s.chunkOffsets) - 1
	if chunk%8 == 0 {
		s.planes = append(s.planes, new([signatureBits]byte))
	}
	plane, shift := s.planes[chunk/8], chunk%8
	for i := 0; i < signatureBits; i += 8 {
		binary.LittleEndian.PutUint64(plane[i:], binary.LittleEndian.Uint64(plane[i:])|binary.LittleEndian.Uint64(s.signature[i:])<<shift)
	}
	clear(s.signature[:])
	s.chunkOffsets = append(s.chunkOffsets, uint32(nextOffset))
}

// buildSegment transposes the planes into rows.
func (s *segmentBuilder) buildSegment() (*segment, error) {
	s.finishChunk(0)
	words := (len(s.planes) + 7) / 8
	rows, err := allocate(signatureBits*words*8 + len(s.copies))
	if err != nil {
		return nil, err
	}
	copy(rows[len(rows)-len(s.copies):], s.copies)
	for len(s.planes) < words*8 {
		s.planes = append(s.planes, new([signatureBits]byte))
	}
	for word := range words {
		p := [8]*[signatureBits]byte(s.planes[word*8:])
		for bit := range signatureBits {
			*(*[8]byte)(rows[(bit*words+word)*8:]) = [8]byte{p[0][bit], p[1][bit], p[2][bit], p[3][bit], p[4][bit], p[5][bit], p[6][bit], p[7][bit]}
		}
	}
	return &segment{memory: rows, rowWords: words, chunkOffsets: s.chunkOffsets, candidates: make([]uint64, words)}, nil
}
