package store

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"belay/internal/disk"
)

const (
	packHeader       = "PACK\x00\x00\x00\x02" // then the number of objects
	packHeaderSize   = int64(len(packHeader) + 4)
	packPrefix       = "pack-belay-"
	activePackPrefix = "draft-"
)

// An activePack is a pack that is still being appended to. Its file has complete
// entries after the space for the header, so one sync makes a new object durable, and
// the entries can be scanned after a crash. Git sees it only once it is sealed.
type activePack struct {
	file      *disk.File
	sizeBytes int64
	objects   map[ID]location
	// syncedBytes is the number of durable bytes. At zero, the directory entry is not durable
	// either.
	syncedBytes int64
	// basePath is set once the file is renamed to its final name.
	basePath string
}

func openActivePack(path string) (*activePack, error) {
	file, err := disk.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	return &activePack{file: file, sizeBytes: packHeaderSize, objects: map[ID]location{}}, nil
}

// scanEntries indexes the file's entries, and truncates it at the first invalid one.
func (d *activePack) scanEntries() error {
	for {
		k, data, length, err := decodeEntry(d.file, d.sizeBytes)
		if _, failed := errors.AsType[*fs.PathError](err); failed {
			return err
		} else if err != nil {
			return d.file.Truncate(d.sizeBytes)
		}
		crc := crc32.NewIEEE()
		if _, err := io.Copy(crc, io.NewSectionReader(d.file, d.sizeBytes, length)); err != nil {
			return err
		}
		d.objects[hashObject(k, data)] = location{uint32(d.sizeBytes), crc.Sum32()}
		d.sizeBytes += length
	}
}

func (d *activePack) add(id ID, entry []byte, crc uint32) error {
	if _, err := d.file.WriteAt(entry, d.sizeBytes); err != nil {
		_ = d.file.Truncate(d.sizeBytes) // only frees space: the next entry overwrites these bytes
		return err
	}
	d.objects[id] = location{uint32(d.sizeBytes), crc}
	d.sizeBytes += int64(len(entry))
	return nil
}

// finish writes the pack's header, checksum and index, and returns its final path
// without the extension. Until the rename, the file remains a valid active pack, since
// the checksum does not parse as an entry.
func (d *activePack) finish() (stem string, err error) {
	header := binary.BigEndian.AppendUint32([]byte(packHeader), uint32(len(d.objects)))
	if _, err := d.file.WriteAt(header, 0); err != nil {
		return "", err
	}
	hash := sha256.New()
	if _, err := io.CopyBuffer(hash, io.NewSectionReader(d.file, 0, d.sizeBytes), make([]byte, min(d.sizeBytes, 1<<20))); err != nil {
		return "", err
	}
	sum := hash.Sum(nil)
	if _, err := d.file.WriteAt(sum, d.sizeBytes); err != nil {
		return "", err
	}
	if err := errors.Join(d.file.Truncate(d.sizeBytes+sha256.Size), d.file.Sync()); err != nil {
		return "", err
	}
	stem = filepath.Join(filepath.Dir(d.file.Name()), fmt.Sprintf("%s%x", packPrefix, sum))
	return stem, disk.WriteFile(stem+".idx", encodeIndex(d.objects, sum), 0o600)
}
