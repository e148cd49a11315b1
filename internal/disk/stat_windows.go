package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// A fileInfo is an [fs.FileInfo] that also has the change time and file ID, which package os omits.
type fileInfo struct {
	name string
	basicInfo
	size       int64
	reparseTag uint32 // the kind of a reparse point
	volume     volume
	id         uint64
	linkCount  uint32
}

// basicInfo is FILE_BASIC_INFO.
type basicInfo struct {
	fileTimes
	attributes uint32
	_          uint32
}

type fileTimes struct{ created, accessed, written, changed windows.Filetime }

// dirEntryInfo is FILE_ID_BOTH_DIR_INFO.
type dirEntryInfo struct {
	nextOffset, _ uint32
	fileTimes
	size, _                           int64
	attributes, nameBytes, reparseTag uint32
	_                                 [13]uint16 // the 8.3 name and its length
	id                                uint64
	name                              [1]uint16
}

type volume struct {
	serialNumber uint32
	// hasInodes is true for NTFS. FAT's file IDs change on rename, and those of ReFS exceed 64 bits.
	hasInodes bool
}

func (d *fileInfo) Name() string       { return d.name }
func (d *fileInfo) Size() int64        { return d.size }
func (d *fileInfo) ModTime() time.Time { return time.Unix(0, d.written.Nanoseconds()) }
func (d *fileInfo) IsDir() bool        { return d.Mode().IsDir() }
func (d *fileInfo) Sys() any           { return &syscall.Win32FileAttributeData{FileAttributes: d.attributes} }

// Mode returns the same result as package os.
func (d *fileInfo) Mode() fs.FileMode {
	const nameSurrogateBit, socketTag, deduplicatedTag = 0x20000000, 0x80000023, 0x80000013
	mode, tag := fs.FileMode(0o666), uint32(0)
	if d.attributes&windows.FILE_ATTRIBUTE_READONLY != 0 {
		mode = 0o444
	}
	if d.attributes&windows.FILE_ATTRIBUTE_REPARSE_POINT != 0 {
		switch tag = d.reparseTag; tag {
		case windows.IO_REPARSE_TAG_SYMLINK:
			mode |= fs.ModeSymlink
		case socketTag:
			mode |= fs.ModeSocket
		case deduplicatedTag:
		default:
			mode |= fs.ModeIrregular
		}
	}
	if d.attributes&windows.FILE_ATTRIBUTE_DIRECTORY != 0 && tag&nameSurrogateBit == 0 {
		mode |= fs.ModeDir | 0o111
	}
	return mode
}

// GetInode returns the volume serial number, the file ID (on NTFS only) and the hard link count. For a
// result of [List] the link count is always 1.
func GetInode(info fs.FileInfo) (device, inode, links uint64) {
	d, ok := info.(*fileInfo)
	if !ok {
		return 0, 0, 1
	}
	if d.volume.hasInodes {
		inode = d.id
	}
	return uint64(d.volume.serialNumber), inode, uint64(d.linkCount)
}

// GetChangeTime returns the change time in info, in Unix nanoseconds, or the modification time if the
// volume does not store one.
func GetChangeTime(info fs.FileInfo) int64 {
	if d, ok := info.(*fileInfo); ok && d.changed != (windows.Filetime{}) {
		return d.changed.Nanoseconds()
	}
	return info.ModTime().UnixNano()
}

// IsSameFile is [os.SameFile] for file info returned by this package.
func IsSameFile(a, b fs.FileInfo) bool {
	x, _ := a.(*fileInfo)
	y, _ := b.(*fileInfo)
	if x == nil || y == nil {
		return os.SameFile(a, b)
	}
	return x.volume == y.volume && x.id == y.id
}

// Stat returns the file info of an open file or directory.
func Stat(file *os.File) (fs.FileInfo, error) {
	defer runtime.KeepAlive(file)
	handle := windows.Handle(file.Fd())
	if kind, _ := windows.GetFileType(handle); kind != windows.FILE_TYPE_DISK {
		return file.Stat() // a device, or a file that is closed
	}
	return statHandle(handle, file.Name())
}

func lstatNative(path string) (fs.FileInfo, error) {
	name, err := toVerbatimPath(path)
	if err != nil {
		return nil, &fs.PathError{Op: "lstat", Path: path, Err: err}
	}
	// An access mask of 0 cannot conflict with another process's handle.
	handle, err := windows.CreateFile(name, 0, windows.FILE_SHARE_READ|windows.FILE_SHARE_WRITE|windows.FILE_SHARE_DELETE, nil,
		windows.OPEN_EXISTING, windows.FILE_FLAG_BACKUP_SEMANTICS|windows.FILE_FLAG_OPEN_REPARSE_POINT, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, &fs.PathError{Op: "lstat", Path: path, Err: err}
	} else if err != nil {
		return os.Lstat(path) // it supports some files that cannot be opened
	}
	defer handleCloser(handle).Close()
	return statHandle(handle, path)
}

func statHandle(handle windows.Handle, path string) (fs.FileInfo, error) {
	d := &fileInfo{name: filepath.Base(path)}
	var file windows.ByHandleFileInformation
	var reparse struct{ _, tag uint32 } // FILE_ATTRIBUTE_TAG_INFO
	err := windows.GetFileInformationByHandle(handle, &file)
	if err == nil {
		err = queryFileInfo(handle, windows.FileBasicInfo, &d.basicInfo)
	}
	if err == nil && d.attributes&windows.FILE_ATTRIBUTE_REPARSE_POINT != 0 {
		err = queryFileInfo(handle, windows.FileAttributeTagInfo, &reparse)
	}
	if err != nil {
		return nil, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	d.size = int64(file.FileSizeHigh)<<32 | int64(file.FileSizeLow)
	d.id = uint64(file.FileIndexHigh)<<32 | uint64(file.FileIndexLow)
	d.reparseTag, d.linkCount, d.volume = reparse.tag, file.NumberOfLinks, getVolume(handle, file.VolumeSerialNumber)
	return d, nil
}

func queryFileInfo[T any](handle windows.Handle, class uint32, result *T) error {
	return windows.GetFileInformationByHandleEx(handle, class, (*byte)(unsafe.Pointer(result)), uint32(unsafe.Sizeof(*result)))
}

// volumes caches each volume by serial number.
var volumes sync.Map

func getVolume(handle windows.Handle, serial uint32) volume {
	known, ok := volumes.Load(serial)
	if !ok {
		var system [windows.MAX_PATH + 1]uint16
		err := windows.GetVolumeInformationByHandle(handle, nil, 0, nil, nil, nil, &system[0], uint32(len(system)))
		known, _ = volumes.LoadOrStore(serial, volume{serial, err == nil && windows.UTF16ToString(system[:]) == "NTFS"})
	}
	return known.(volume)
}

// List returns the file info of each entry in dir, in unspecified order. dir must be an unread result
// of [OpenDir].
func List(dir *os.File) (infos []fs.FileInfo, err error) {
	defer runtime.KeepAlive(dir)
	self, err := Stat(dir)
	if err != nil {
		return nil, err
	}
	parent, ok := self.(*fileInfo)
	if !ok || !parent.IsDir() {
		return nil, &fs.PathError{Op: "list", Path: dir.Name(), Err: ErrNotDir}
	}
	buffer := new([2048]uint64) // uint64, because the records must be 8-byte aligned
	for {
		err := queryFileInfo(windows.Handle(dir.Fd()), windows.FileIdBothDirectoryInfo, buffer)
		switch {
		case errors.Is(err, windows.ERROR_NO_MORE_FILES), errors.Is(err, windows.ERROR_FILE_NOT_FOUND): // ERROR_FILE_NOT_FOUND is returned for an empty drive
			return infos, nil
		case err != nil && infos == nil:
			return dir.Readdir(-1) // some file systems do not return file IDs
		case err != nil:
			return nil, &fs.PathError{Op: "list", Path: dir.Name(), Err: err}
		}
		for entry := (*dirEntryInfo)(unsafe.Pointer(buffer)); ; entry = (*dirEntryInfo)(unsafe.Add(unsafe.Pointer(entry), entry.nextOffset)) {
			if name := syscall.UTF16ToString(unsafe.Slice(&entry.name[0], entry.nameBytes/2)); name != "." && name != ".." {
				infos = append(infos, &fileInfo{name, basicInfo{fileTimes: entry.fileTimes, attributes: entry.attributes}, entry.size, entry.reparseTag, parent.volume, entry.id, 1})
			}
			if entry.nextOffset == 0 {
				break
			}
		}
	}
}
