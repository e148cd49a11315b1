package refs

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"belay/internal/disk"
)

const (
	// maxStackBytes bounds the bytes that are read and decoded for one Stack.
	maxStackBytes = 512 << 20
	// recordOverheadBytes estimates the memory that a record needs in addition to its key.
	recordOverheadBytes = 128
	// maxLoadAttempts bounds the retries after Git has replaced tables while they were being read.
	maxLoadAttempts = 3
)

// TableList is the path, relative to a git dir, of the file that names the tables of its Stack.
const TableList = "reftable/tables.list"

// A Stack is the merged content of the reftables of one git dir.
type Stack struct {
	Refs map[string]Value
	// Logs maps the key of each reflog entry to its encoded data. It is nil unless it was requested.
	Logs map[string]string

	idSize         int
	maxUpdateIndex uint64
	usedBytes      int
}

// ParseTableList returns the file names in the content of a TableList, oldest first.
func ParseTableList(list []byte) (names []string) {
	for name := range strings.FieldsSeq(string(list)) {
		names = append(names, filepath.Base(name))
	}
	return names
}

// ReadStack merges the tables that list names. readTable returns the content of one, or nil.
func ReadStack(list []byte, readTable func(name string) []byte, withLogs bool) (*Stack, error) {
	s := &Stack{Refs: map[string]Value{}}
	if withLogs {
		s.Logs = map[string]string{}
	}
	for _, name := range ParseTableList(list) {
		table := readTable(name)
		err := s.reserveBytes(len(table))
		if err == nil {
			err = s.applyTable(table)
		}
		if err != nil {
			return nil, fmt.Errorf("read the reftable %q: %w", name, err)
		}
	}
	return s, nil
}

func (s *Stack) reserveBytes(count int) error {
	s.usedBytes += count
	if s.usedBytes > maxStackBytes {
		return fmt.Errorf("the tables need more than %d MiB", maxStackBytes>>20)
	}
	return nil
}

// LoadStack returns the refs in the reftables of gitDir, without logs.
func LoadStack(gitDir string) (s *Stack, err error) {
	listPath := filepath.Join(gitDir, TableList)
	readTable := func(name string) []byte {
		table, _, _ := disk.ReadFile(filepath.Join(filepath.Dir(listPath), name), maxStackBytes) // ReadStack rejects nil
		return table
	}
	for range maxLoadAttempts {
		list, _, readErr := disk.ReadFile(listPath, maxPackedRefsBytes)
		if readErr != nil {
			return nil, readErr
		}
		if s, err = ReadStack(list, readTable, false); err == nil {
			break
		}
	}
	return s, err
}

// ListIDs returns the object IDs of the refs, including peeled ones.
func (s *Stack) ListIDs() (ids []string) {
	for _, value := range s.Refs {
		for _, id := range [...]string{value.ID, value.Peeled} {
			if id != "" {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

// UsesReftable reports whether head, the content of a git dir's HEAD file, is the stub that Git writes
// in a repository with the reftable backend.
func UsesReftable(head []byte) bool {
	target, _ := ParseSymbolic(head)
	return target == "refs/heads/.invalid"
}

// resolveInStacks is Resolve for the reftable backend. A linked worktree has its own stack, for HEAD
// and the other refs that it does not share.
func resolveInStacks(gitDir, commonDir, name string) (id string, err error) {
	shared, err := LoadStack(commonDir)
	if err != nil {
		return "", err
	}
	local := shared
	if gitDir != commonDir {
		if local, err = LoadStack(gitDir); err != nil {
			return "", err
		}
	}
	for range maxSymbolicDepth {
		value, found := local.Refs[name]
		if !found {
			value = shared.Refs[name]
		}
		if value.ID != "" {
			return value.ID, nil
		}
		if value.Target == "" {
			break
		}
		name = value.Target
	}
	return "", fmt.Errorf("resolve ref %q: %w", name, fs.ErrNotExist)
}
