package history

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"hash/fnv"
	"slices"

	"belay/internal/history/fstx"
	"belay/internal/history/store"
)

const (
	rowSize = 128
	// maxFilterChanges is the maximum number of changes for which a row's Bloom filter is selective.
	maxFilterChanges = 40
)

var crcTable = crc32.MakeTable(crc32.Castagnoli)

// The flags of a row.
const (
	flagChanges = 1 << iota // the call has changes to undo
	flagUndo
	flagUnlisted
	flagCheckpoint
)

// A row summarizes one call, so that a query can skip it without reading its record.
// Names are hashed, so a match must be confirmed against the record.
type row struct {
	sequence                    int64
	time                        int64 // Unix seconds
	id, client, session, parent uint64
	commit                      store.ID
	// paths is a Bloom filter of the changed paths and their ancestors.
	paths [43]byte
	flags byte
}

func hashName(name string) uint64 {
	if name == "" {
		return 0
	}
	hash := fnv.New64a()
	hash.Write([]byte(name))
	return hash.Sum64()
}

func newRow(record *Record, paths pathCodec) row {
	r := row{
		sequence: record.Sequence, time: record.Time.Unix(),
		id: hashName(record.ID), client: hashName(record.Client), session: hashName(record.Session), parent: hashName(record.Parent),
	}
	if record.Undo != nil {
		r.flags |= flagUndo
	}
	if record.Unlisted {
		r.flags |= flagUnlisted
	}
	if record.IsCheckpoint() {
		r.flags |= flagCheckpoint
	}
	for _, step := range record.Steps {
		if step.hasChanges() {
			r.flags |= flagChanges
		}
		// Moving a directory changes paths that the record does not list.
		if len(step.Changes) > maxFilterChanges || slices.ContainsFunc(step.Changes, Change.IsMove) {
			copy(r.paths[:], bytes.Repeat([]byte{0xff}, len(r.paths)))
			continue
		}
		for _, change := range step.Changes {
			r.addPath(paths.encode(change.Path))
			for dir := range fstx.IterateAncestors(change.Path) {
				r.addPath(paths.encode(dir))
				if dir == paths.root {
					break
				}
			}
		}
	}
	return r
}

func (r *row) computePathBits(hash uint64) (bits [4]uint64) {
	for i := range bits {
		bits[i], hash = hash%uint64(8*len(r.paths)), hash/uint64(8*len(r.paths))
	}
	return bits
}

func (r *row) addPath(stored string) {
	for _, bit := range r.computePathBits(hashName(stored)) {
		r.paths[bit/8] |= 1 << (bit % 8)
	}
}

func (r *row) mayContainPath(pathHash uint64) bool {
	for _, bit := range r.computePathBits(pathHash) {
		if r.paths[bit/8]&(1<<(bit%8)) == 0 {
			return false
		}
	}
	return true
}

func (r *row) appendTo(data []byte) []byte {
	start := len(data)
	for _, number := range [...]uint64{uint64(r.sequence), uint64(r.time), r.id, r.client, r.session, r.parent} {
		data = binary.LittleEndian.AppendUint64(data, number)
	}
	data = append(append(append(data, r.commit[:]...), r.paths[:]...), r.flags)
	return binary.LittleEndian.AppendUint32(data, crc32.Checksum(data[start:], crcTable))
}

func decodeRow(data []byte) (r row, valid bool) {
	number := func(i int) uint64 { return binary.LittleEndian.Uint64(data[8*i:]) }
	r = row{sequence: int64(number(0)), time: int64(number(1)), id: number(2), client: number(3), session: number(4), parent: number(5)}
	rest := data[6*8:]
	rest = rest[copy(r.commit[:], rest):]
	rest = rest[copy(r.paths[:], rest):]
	r.flags = rest[0]
	return r, binary.LittleEndian.Uint32(rest[1:]) == crc32.Checksum(data[:rowSize-4], crcTable)
}
