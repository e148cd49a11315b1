package history

import (
	"cmp"
	"encoding/binary"
	"errors"
	"iter"
	"os"
	"slices"
	"sort"
	"sync"

	"belay/api"
	"belay/internal/disk"
)

// A catalog is a file with one row for each flushed call, sorted by sequence number.
// It is derived from the refs, and is rebuilt if it is missing. The file name contains
// the format version. Writers hold archive.mu.
type catalog struct {
	path string
	mu   sync.RWMutex // write-locked while the file at path is replaced
}

// withFile calls fn with the open file and its number of complete rows.
func (c *catalog) withFile(fn func(file *disk.File, rows int) error) error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	file, err := disk.OpenFile(c.path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return fn(file, int(info.Size()/rowSize))
}

// findOffset returns the offset of the first row whose number is at least sequence.
func findOffset(file *disk.File, rows int, sequence int64) (offset int64, err error) {
	number := make([]byte, 8)
	index := sort.Search(rows, func(index int) bool {
		if err == nil {
			_, err = file.ReadAt(number, int64(index)*rowSize)
		}
		return int64(binary.LittleEndian.Uint64(number)) >= sequence
	})
	return int64(index) * rowSize, err
}

func encodeRows(rows []row) []byte {
	data := make([]byte, 0, len(rows)*rowSize)
	for i := range rows {
		data = rows[i].appendTo(data)
	}
	return data
}

func (c *catalog) replace(rows []row) error {
	slices.SortFunc(rows, func(a, b row) int { return cmp.Compare(a.sequence, b.sequence) })
	c.mu.Lock()
	defer c.mu.Unlock()
	return disk.WriteFile(c.path, encodeRows(rows), 0o600)
}

// append writes rows durably, overwriting any left by a failed attempt.
func (c *catalog) append(added []row) error {
	return c.withFile(func(file *disk.File, rows int) error {
		offset, err := findOffset(file, rows, added[0].sequence)
		if err == nil {
			_, err = file.WriteAt(encodeRows(added), offset)
		}
		if err != nil {
			return err
		}
		return file.SyncData()
	})
}

// repair truncates the catalog at the first torn row, and returns the sequence number
// of the last remaining row. Only rows numbered first or higher can be torn, since the
// journal retains a call until its row is durable.
func (c *catalog) repair(first int64) (last int64, err error) {
	err = c.withFile(func(file *disk.File, rows int) error {
		validCount, data := rows, make([]byte, rowSize)
		for index := rows - 1; index >= 0; index-- {
			if _, err := file.ReadAt(data, int64(index)*rowSize); err != nil {
				return err
			}
			r, valid := decodeRow(data)
			if !valid {
				validCount, last = index, 0
			} else if last = max(last, r.sequence); r.sequence < first {
				break
			}
		}
		if validCount == rows && last < first {
			return nil
		}
		return errors.Join(file.Truncate(int64(validCount)*rowSize), file.SyncData())
	})
	return last, err
}

// iterateRowsBefore yields the rows numbered below sequence, newest first. It is unlocked
// between chunks, so the catalog may grow or be pruned concurrently.
func (c *catalog) iterateRowsBefore(sequence int64) iter.Seq2[row, error] {
	return func(yield func(row, error) bool) {
		var buffer []byte
		for count := 64; ; count = min(4*count, 4096) {
			buffer = slices.Grow(buffer[:0], count*rowSize)
			data, err := c.readBefore(sequence, buffer[:count*rowSize])
			if err != nil {
				yield(row{}, err)
			}
			if err != nil || len(data) == 0 {
				return
			}
			for end := len(data); end > 0; end -= rowSize {
				r, valid := decodeRow(data[end-rowSize : end])
				if !valid || r.sequence >= sequence {
					yield(row{}, api.Errorf(api.CorruptState, "the history catalog %s is corrupt", c.path).
						Next("Ask the owner to run `belay stop` and remove that file; belay then rebuilds it."))
					return
				}
				sequence = r.sequence
				if !yield(r, nil) {
					return
				}
			}
		}
	}
}

func (c *catalog) readBefore(sequence int64, buffer []byte) (data []byte, err error) {
	err = c.withFile(func(file *disk.File, rows int) error {
		end, err := findOffset(file, rows, sequence)
		if data = buffer[:min(int64(len(buffer)), end)]; err == nil {
			_, err = file.ReadAt(data, end-int64(len(data)))
		}
		return err
	})
	return data, err
}
