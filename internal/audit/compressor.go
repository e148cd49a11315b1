package audit

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"

	"belay/internal/disk"
)

// compressTempName is the compressor's temporary file. There is one compressor, so the next run
// replaces a file left by a crash.
const compressTempName = "cooling.tmp"

// A compressor compresses the files that were neither written nor read for idleTime. It works on a
// copy without holding a lock, and publishes the copy only if the source is unchanged.
type compressor struct {
	log  *Log
	stop func()

	mu       sync.Mutex           // guards read
	lastRead map[string]time.Time // the time of the last read, by getAccessKey

	// lastProcessedNames has, for each directory, the name up to which all files are processed. Names sort by
	// age, so a sweep opens only recent files.
	lastProcessedNames map[string]string
	encoder            *zstd.Encoder
}

func startCompressor(log *Log, idleTime time.Duration) *compressor {
	c := &compressor{log: log, lastRead: map[string]time.Time{}, lastProcessedNames: map[string]string{}}
	ctx, cancel := context.WithCancel(context.Background())
	var worker sync.WaitGroup
	c.stop = func() { cancel(); worker.Wait() }
	worker.Go(func() {
		// Reads before a restart are unknown, so all files count as accessed at start-up.
		for wait := idleTime; ; wait = min(idleTime, time.Minute) {
			select {
			case <-ctx.Done():
				return
			case <-time.After(wait):
				c.sweep(ctx, time.Now().Add(-idleTime))
			}
		}
	})
	return c
}

// getAccessKey is equal for a segment's active and sealed names, and for a payload and its receipt.
func getAccessKey(name string) string {
	key, _, _ := strings.Cut(name, ".")
	return key
}

// touch records that the named file was read.
func (c *compressor) touch(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastRead[getAccessKey(name)] = time.Now()
}

// sweep compresses the files last accessed before cutoff.
func (c *compressor) sweep(ctx context.Context, cutoff time.Time) {
	c.mu.Lock()
	maps.DeleteFunc(c.lastRead, func(_ string, read time.Time) bool { return read.Before(cutoff) })
	c.mu.Unlock()
	for _, dir := range []string{c.log.dir, c.log.evidenceDir} {
		contiguous := true
		for _, name := range c.listPendingFiles(dir) {
			if ctx.Err() != nil {
				return
			}
			done, err := c.compressFile(filepath.Join(dir, name), cutoff)
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				slog.Warn("cannot compress an audit file", "name", name, "error", err)
			}
			contiguous = contiguous && done
			if contiguous {
				c.lastProcessedNames[dir] = name
			}
		}
	}
	c.encoder = nil // its tables are too large for an idle daemon
}

func (c *compressor) listPendingFiles(dir string) []string {
	entries, _ := disk.ReadDir(dir) // the next sweep tries again
	var names []string
	for _, entry := range entries {
		name := entry.Name()
		if name > c.lastProcessedNames[dir] && (strings.HasSuffix(name, sealedSuffix) || strings.HasSuffix(name, payloadSuffix)) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// compressFile compresses path if it is idle, and reports whether later sweeps can skip it. A
// corrupt file is left unchanged for inspection.
func (c *compressor) compressFile(path string, cutoff time.Time) (done bool, err error) {
	c.mu.Lock()
	_, read := c.lastRead[getAccessKey(filepath.Base(path))]
	c.mu.Unlock()
	c.log.mu.Lock()
	appending := c.log.isAppendingLocked(path)
	c.log.mu.Unlock()

	source, err := disk.Lstat(path)
	if err != nil || read || source.ModTime().After(cutoff) {
		return false, err
	}
	if isCompressed(path) {
		return !appending, nil
	}
	stored, _, err := disk.ReadFile(path, MaxFileBytes)
	if err != nil {
		return false, err
	}
	data, err := Decode(stored)
	if err != nil {
		return !appending, err
	}
	compressed, err := c.compress(data, bytes.HasPrefix(stored, []byte(objectMagic)))
	if err != nil {
		return false, err
	}
	published, err := c.publish(path, source, compressed)
	return published && !appending, err
}

// isCompressed reports whether all of the file's headers specify zstd.
func isCompressed(path string) bool {
	file, info, err := disk.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	var header [objectHeaderSize]byte
	if _, err := file.ReadAt(header[:], 0); err == nil && bytes.HasPrefix(header[:], []byte(objectMagic)) {
		return littleEndian.Uint32(header[8:]) == encodingZstd
	}
	for offset := int64(len(segmentMagic)); offset < info.Size(); offset += blockHeaderSize + int64(littleEndian.Uint32(header[:])) {
		if _, err := file.ReadAt(header[:blockHeaderSize], offset); err != nil || littleEndian.Uint32(header[8:]) != encodingZstd {
			return false
		}
	}
	return true
}

func (c *compressor) compress(data []byte, object bool) (compressed []byte, err error) {
	if c.encoder == nil {
		c.encoder, err = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBetterCompression),
			zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(true), zstd.WithZeroFrames(true))
		if err != nil {
			return nil, err
		}
	}
	if object {
		return append(encodeObjectHeader(len(data), encodingZstd), compressBytes(c.encoder, data)...), nil
	}
	return compressSegment(c.encoder, data), nil
}

// publish replaces path with compressed, unless source has been modified or removed.
func (c *compressor) publish(path string, source fs.FileInfo, compressed []byte) (published bool, err error) {
	temporary := filepath.Join(filepath.Dir(path), compressTempName)
	if err := disk.RemoveAll(temporary); err != nil {
		return false, err
	}
	if err := createSynced(temporary, compressed); err != nil {
		return false, err
	}
	if published, err = c.log.replace(path, source, temporary); !published {
		return false, errors.Join(err, disk.Remove(temporary))
	}
	return true, err
}

func (l *Log) isAppendingLocked(path string) bool {
	return l.file != nil && path == l.segmentPathLocked()
}

// replace renames temporary to path if path is still source. It holds l.mu, so no append occurs
// between the check and the rename.
func (l *Log) replace(path string, source fs.FileInfo, temporary string) (replaced bool, err error) {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	current, err := disk.Lstat(path)
	if err != nil || !disk.IsSameFile(current, source) || current.Size() != source.Size() || !current.ModTime().Equal(source.ModTime()) {
		return false, err
	}
	if l.isAppendingLocked(path) {
		l.closeSegmentLocked() // Windows does not replace an open file
		defer func() { err = errors.Join(err, l.reopenLocked()) }()
	}
	err = disk.Rename(temporary, path)
	return err == nil, err
}

// reopenLocked reopens the newest segment by name, for appending.
func (l *Log) reopenLocked() error {
	file, err := disk.OpenFile(l.segmentPathLocked(), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err != nil {
		return errors.Join(err, file.Close())
	}
	l.file, l.sizeBytes, l.nameDirty = file, info.Size(), true
	return nil
}
