package fstree

import (
	"io/fs"
	"time"

	"belay/internal/disk"
)

// A FileStat is the stat data that distinguishes versions of an entry. For a directory only Mode and
// Inode are set, because the other fields change with its contents.
type FileStat struct {
	Size     int64
	Modified int64 // nanoseconds since the epoch
	Changed  int64 // ctime, which changes with every other field; equals Modified where unsupported
	Inode    uint64
	Mode     fs.FileMode
}

// NewFileStat returns the FileStat for the result of an lstat.
func NewFileStat(info fs.FileInfo) FileStat {
	_, inode, _ := disk.GetInode(info)
	if info.IsDir() {
		return FileStat{Inode: inode, Mode: info.Mode()}
	}
	return FileStat{info.Size(), info.ModTime().UnixNano(), disk.GetChangeTime(info), inode, info.Mode()}
}

// IsRacy reports whether s was so recent at readTime that a later write could fall in the same tick of
// the file system's clock and leave s unchanged.
func (s FileStat) IsRacy(readTime time.Time) bool {
	tick := 50 * time.Millisecond
	if s.Changed%int64(10*time.Millisecond) == 0 {
		tick = 3 * time.Second // FAT timestamps have a resolution of two seconds
	}
	return s.Changed > readTime.Add(-tick).UnixNano()
}
