package disktest

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"belay/internal/disk"
)

// sectorSize is the unit in which unsynced data is persisted or lost.
const sectorSize = 512

// A node is the persisted state of a file, directory or symlink.
type node struct {
	mode    fs.FileMode
	data    []byte // a file's content, or a symlink's target
	entries map[string]*node

	// The state in the live tree, as of the last scan.
	path string
	info fs.FileInfo
	live map[string]*node
}

// A simulatedDisk models the persisted state of a tree, with only the POSIX guarantees: syncing a file
// persists its content and mode, syncing a directory persists its entries and mode, and a rename is
// atomic.
type simulatedDisk struct {
	dir   string
	root  *node
	nodes []*node
	// openFiles prevents the reuse of inode numbers, which identify nodes.
	openFiles []*os.File
}

func newSimulatedDisk(dir string) *simulatedDisk {
	m := &simulatedDisk{dir: dir}
	m.applySync(disk.OpSyncAll, dir)
	return m
}

func (m *simulatedDisk) close() {
	for _, file := range m.openFiles {
		_ = file.Close()
	}
}

// scan returns the nodes of the live tree.
func (m *simulatedDisk) scan() (nodes []*node) {
	var visit func(path string) *node
	visit = func(path string) *node {
		info, err := os.Lstat(path)
		if err != nil {
			return nil
		}
		n := m.getNode(path, info)
		n.path, n.info, n.live = path, info, map[string]*node{}
		nodes = append(nodes, n)
		if info.IsDir() {
			entries, _ := os.ReadDir(path)
			for _, entry := range entries {
				if child := visit(filepath.Join(path, entry.Name())); child != nil {
					n.live[entry.Name()] = child
				}
			}
		}
		return n
	}
	m.root = visit(m.dir)
	return nodes
}

func (m *simulatedDisk) getNode(path string, info fs.FileInfo) *node {
	var target string
	if info.Mode()&fs.ModeSymlink != 0 {
		target, _ = os.Readlink(path)
	}
	for _, n := range m.nodes {
		if os.SameFile(n.info, info) && n.mode.Type() == info.Mode().Type() && (target == "" || target == string(n.data)) {
			return n
		}
	}
	// On Windows an open handle would block renames, and NTFS does not reuse file IDs.
	if runtime.GOOS != "windows" && (info.IsDir() || info.Mode().IsRegular()) {
		if file, err := os.Open(path); err == nil {
			m.openFiles = append(m.openFiles, file)
		}
	}
	n := &node{mode: info.Mode(), data: []byte(target), entries: map[string]*node{}, info: info}
	m.nodes = append(m.nodes, n)
	return n
}

func (m *simulatedDisk) applySync(op disk.Op, path string) {
	if op != disk.OpSync && op != disk.OpSyncDir && op != disk.OpSyncAll {
		return
	}
	nodes := m.scan()
	synced, _ := os.Lstat(path)
	for _, n := range nodes {
		if op == disk.OpSyncAll || os.SameFile(n.info, synced) {
			n.persist(nodes, func() bool { return true })
		}
	}
}

// persist copies the live state of n to its persisted state. For a file it copies only the sectors for
// which survives returns true.
func (n *node) persist(nodes []*node, survives func() bool) {
	n.mode = n.info.Mode()
	switch {
	case n.mode.IsRegular():
		current, _ := os.ReadFile(n.path)
		saved := make([]byte, len(current))
		copy(saved, n.data)
		for offset := 0; offset < len(current); offset += sectorSize {
			if survives() {
				copy(saved[offset:], current[offset:min(offset+sectorSize, len(current))])
			}
		}
		n.data = saved
	case n.mode.IsDir():
		for _, other := range nodes {
			if other != n {
				persistRenames(n, other)
				persistRenames(other, n)
			}
		}
		n.entries = maps.Clone(n.live)
	}
}

// persistRenames persists both directory entries of each rename between from and to.
func persistRenames(from, to *node) {
	for oldName, moved := range from.entries {
		for newName, candidate := range to.live {
			if candidate == moved && from.live[oldName] != moved && to.entries[newName] != moved {
				delete(from.entries, oldName)
				to.entries[newName] = moved
			}
		}
	}
}

// buildCrashImage returns the tree after a crash now, including the unsynced changes for which
// survives returns true. m must not be used afterwards.
func (m *simulatedDisk) buildCrashImage(survives func() bool) *node {
	nodes := m.scan()
	for _, n := range nodes {
		if survives() {
			n.persist(nodes, survives)
		}
	}
	return m.root
}

func (n *node) restore(path string) error {
	if info, err := os.Lstat(path); err == nil && (!info.IsDir() || !n.mode.IsDir()) {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	var err error
	switch {
	case n.mode&fs.ModeSymlink != 0:
		return os.Symlink(string(n.data), path)
	case n.mode.IsDir():
		err = n.restoreEntries(path)
	default:
		err = os.WriteFile(path, n.data, 0o600)
	}
	if err != nil {
		return err
	}
	return os.Chmod(path, n.mode)
}

func (n *node) restoreEntries(path string) error {
	_ = os.Chmod(path, 0o700) // it may not exist
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	present, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	for _, entry := range present {
		if n.entries[entry.Name()] == nil {
			if err := os.RemoveAll(filepath.Join(path, entry.Name())); err != nil {
				return err
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(n.entries)) {
		if err := n.entries[name].restore(filepath.Join(path, name)); err != nil {
			return err
		}
	}
	return nil
}
