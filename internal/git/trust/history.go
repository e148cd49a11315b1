package trust

import (
	"bytes"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"belay/internal/git/object"
)

// maxCommits bounds the search. Content that exists only in an older commit needs approval.
const maxCommits = 1000

// A History is the set of trusted commits of one repository, which it reads lazily.
type History struct {
	objects       object.Database
	getProvenance func(object string) (provenance, bool)
	queue         []queuedObject
	visited       map[string]bool
	// commits contains the IDs read so far.
	commits []string
	// entries caches lookups by commit and path.
	entries map[[2]string]object.Entry
}

// A queuedObject is an object to read, with the sequence number of the trusted provenance through
// which it was reached.
type queuedObject struct {
	object          string
	trustedSequence int
}

// OpenHistory returns the commits in commonDir that were trusted in any of gitDirs, and their ancestors.
func (l *ProvenanceLog) OpenHistory(commonDir string, gitDirs []string) *History {
	h := &History{
		objects:       object.Open(commonDir),
		getProvenance: l.getProvenance,
		visited:       map[string]bool{},
		entries:       map[[2]string]object.Entry{},
	}
	for _, gitDir := range gitDirs {
		h.queue = append(h.queue, l.listTrustedTips(gitDir)...)
	}
	return h
}

// listTrustedTips returns the current tips of gitDir first, then former tips from newest to oldest.
func (l *ProvenanceLog) listTrustedTips(gitDir string) (trusted []queuedObject) {
	tips, unlock := l.lockWithTips(gitDir)
	defer unlock()
	if l.recordTipsLocked(gitDir, tips, "") != nil {
		return nil
	}
	former := slices.Clone(l.trusted[gitDir])
	slices.Reverse(former)
	for _, tip := range slices.Concat(tips, former[:min(len(former), maxCommits/4)]) {
		if m := l.provenances[tip]; m.trusted {
			trusted = append(trusted, queuedObject{tip, m.sequence})
		}
	}
	return trusted
}

func (l *ProvenanceLog) getProvenance(object string) (provenance, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	m, ok := l.provenances[object]
	return m, ok
}

// Tracks reports whether a trusted commit has a file, symlink or directory at the slash-separated
// path.
func (h *History) Tracks(path string) bool {
	return h.matchAnyCommit(path, func(e object.Entry) bool { return e.ID != "" })
}

// TracksDir reports whether a trusted commit has a directory at path. A submodule is not one.
func (h *History) TracksDir(path string) bool {
	const treeMode = 0o40000
	return h.matchAnyCommit(path, func(e object.Entry) bool { return e.Mode == treeMode })
}

// Lacks reports whether a trusted commit has no entry at path.
func (h *History) Lacks(path string) bool {
	return h.matchAnyCommit(path, func(e object.Entry) bool { return e.ID == "" })
}

// ContainsFile reports whether a trusted commit has a file or symlink with this mode and content at
// path, allowing for the CRLF conversion of a checkout.
func (h *History) ContainsFile(path string, mode fs.FileMode, content []byte) bool {
	expectedMode := uint32(0o100644)
	if mode.Type() == fs.ModeSymlink {
		expectedMode = 0o120000
	} else if mode&0o100 != 0 {
		expectedMode = 0o100755
	}
	converted := bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n"))
	tried := map[string]bool{}
	return h.matchAnyCommit(path, func(e object.Entry) bool {
		if e.Mode != expectedMode || tried[e.ID] {
			return false
		}
		tried[e.ID] = true
		return object.HasID(e.ID, "blob", content) || object.HasID(e.ID, "blob", converted)
	})
}

// matchAnyCommit reports whether accept is true for the entry at path in some commit. A missing path
// is the zero Entry.
func (h *History) matchAnyCommit(path string, accept func(object.Entry) bool) bool {
	for i := 0; i < len(h.commits) || h.readCommit(); i++ {
		if entry, ok := h.lookupEntry(h.commits[i], path); ok && accept(entry) {
			return true
		}
	}
	return false
}

// lookupEntry returns the entry at path in commit. It looks up the first component separately, so that
// one cached miss covers every path below a missing directory.
func (h *History) lookupEntry(commit, path string) (entry object.Entry, ok bool) {
	if top, _, deeper := strings.Cut(path, "/"); deeper {
		if entry, ok = h.lookupEntry(commit, top); entry.ID == "" {
			return entry, ok
		}
	}
	key := [2]string{commit, path}
	if entry, ok = h.entries[key]; !ok {
		var err error
		if entry, err = h.objects.Lookup(commit, path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return entry, false
		}
		h.entries[key] = entry
	}
	return entry, true
}

// readCommit appends one commit to h.commits, breadth first. It does not traverse an object that a
// confined command had created before the path to it became trusted.
func (h *History) readCommit() bool {
	for len(h.queue) > 0 && len(h.commits) < maxCommits {
		next := h.queue[0]
		h.queue = h.queue[1:]
		m, recorded := h.getProvenance(next.object)
		if h.visited[next.object] || recorded && !m.trusted && m.sequence < next.trustedSequence {
			continue
		}
		h.visited[next.object] = true
		if m.trusted {
			next.trustedSequence = min(next.trustedSequence, m.sequence)
		}
		kind, data, err := h.objects.Read(next.object)
		if err != nil {
			continue // in another repository, or beyond the boundary of a shallow clone
		}
		for _, id := range object.ParseParents(data) {
			h.queue = append(h.queue, queuedObject{id, next.trustedSequence})
		}
		if kind == "commit" {
			h.commits = append(h.commits, next.object)
			return true
		}
	}
	return false
}
