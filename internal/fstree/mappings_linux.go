package fstree

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"belay/internal/pathutil"
)

// A write through a shared mapping generates no inotify event until the file is closed, and need not
// change its timestamps. The mappings of running processes are therefore read from /proc.

// maxOpenStatms limits the descriptors of /proc/PID/statm that stay open. Opening and closing one costs twice
// as much as reading it.
const maxOpenStatms = 512

// A process is the cached /proc/PID/maps of one process.
type process struct {
	// pageCount is the size of the mappings other than heap and stack, or 0 if they are not readable.
	// The file is read again only if it changes.
	pageCount int64
	paths     []string // of the shared, writable mappings
	statmFD   int      // -1 if it is not open
	listing   uint64   // the last processTable.listing that had the process
}

// processes is shared by all trees.
var processes = processTable{byPID: map[string]*process{}}

type processTable struct {
	mu             sync.Mutex // guards the fields below
	byPID          map[string]*process
	listing        uint64 // the number of times that /proc was listed
	openStatmCount int
}

// listMappedFiles returns the files below root that a process has mapped shared and writable.
func listMappedFiles(root string) []string { return processes.listMappedFiles(root) }

func (t *processTable) listMappedFiles(root string) (paths []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.listing++
	for _, pid := range listPIDs() {
		p := t.byPID[pid]
		isNew := p == nil
		if isNew {
			p = &process{statmFD: -1}
			t.byPID[pid] = p
		}
		p.listing = t.listing
		if !isNew && p.pageCount == 0 {
			continue
		}
		// Replacing one mapping with another can leave pageCount unchanged.
		if pageCount := t.readPageCountLocked(p, pid); pageCount != p.pageCount || len(p.listWithin(root)) > 0 {
			p.pageCount, p.paths = readMappings(pid, pageCount)
		}
		if p.pageCount == 0 || t.openStatmCount > maxOpenStatms {
			t.closeStatmLocked(p)
		}
		paths = append(paths, p.listWithin(root)...)
	}
	for pid, p := range t.byPID {
		if p.listing != t.listing {
			t.closeStatmLocked(p)
			delete(t.byPID, pid)
		}
	}
	return paths
}

func listPIDs() []string {
	proc, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	defer proc.Close()
	names, _ := proc.Readdirnames(-1) // use the names read before an error
	return slices.DeleteFunc(names, func(name string) bool { return name[0] < '0' || name[0] > '9' })
}

func (p *process) listWithin(root string) (paths []string) {
	for _, path := range p.paths {
		if pathutil.Within(path, root) {
			paths = append(paths, path)
		}
	}
	return paths
}

func (t *processTable) closeStatmLocked(p *process) {
	if p.statmFD >= 0 {
		_ = unix.Close(p.statmFD)
		p.statmFD = -1
		t.openStatmCount--
	}
}

// readPageCountLocked returns the field size minus the field data of proc_pid_statm(5), or 0.
func (t *processTable) readPageCountLocked(p *process, pid string) int64 {
	var buffer [160]byte
	length, err := unix.Pread(p.statmFD, buffer[:], 0)
	if err != nil { // it is not open, or the process has exited and another may have its PID
		t.closeStatmLocked(p)
		fd, err := unix.Open("/proc/"+pid+"/statm", unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return 0
		}
		p.statmFD = fd
		t.openStatmCount++
		length, _ = unix.Pread(fd, buffer[:], 0)
	}
	const sizeField, dataField = 0, 5
	var fields [dataField + 1]int64
	index := 0
	for _, c := range buffer[:max(length, 0)] {
		if c == ' ' {
			index++
		} else if index <= dataField {
			fields[index] = 10*fields[index] + int64(c-'0')
		}
	}
	return fields[sizeField] - fields[dataField]
}

// readMappings parses proc_pid_maps(5), whose lines are "address perms offset dev inode pathname".
// It returns pageCount, or 0 if the file is not readable.
func readMappings(pid string, pageCount int64) (_ int64, paths []string) {
	text, err := os.ReadFile("/proc/" + pid + "/maps")
	if err != nil {
		return 0, nil
	}
	for line := range bytes.Lines(text) {
		_, fields, _ := bytes.Cut(line, []byte(" "))
		if start := bytes.IndexByte(fields, '/'); start > len("rw-s") && fields[1] == 'w' && fields[3] == 's' {
			paths = append(paths, strings.ReplaceAll(strings.TrimSuffix(string(fields[start:]), "\n"), `\012`, "\n"))
		}
	}
	return pageCount, paths
}
