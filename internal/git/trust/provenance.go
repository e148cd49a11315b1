package trust

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"sync"

	"belay/internal/disk"
	"belay/internal/git/refs"
)

// The log file is logHeader followed by one line per event: the event type, an object ID or "-", and
// the quoted git dir.
const (
	logHeader     = "belay commit ledger 1\n"
	eventTrusted  = "+"
	eventConfined = "-"
	eventBegin    = ">"
	eventEnd      = "<"
)

// minCompactionBytes is the minimum number of obsolete bytes for which the log is rewritten.
const minCompactionBytes = 1 << 20

// A provenance is the first recorded origin of a ref's target. Later events do not change it.
type provenance struct {
	trusted  bool
	sequence int
}

// A ProvenanceLog records which ref targets were created by confined commands. It reads a repository's
// refs immediately before and after such a command can update them.
type ProvenanceLog struct {
	path        string
	gitDirLocks sync.Map // git dir to *sync.Mutex, which is locked before mu

	mu          sync.Mutex // guards the fields below and the file
	loaded      bool
	provenances map[string]provenance
	// trusted lists the trusted object IDs of each git dir, oldest first.
	trusted map[string][]string
	// writers counts the running commands that may update the refs of each git dir.
	writers map[string]int
	// unfinished contains the git dirs that have an eventBegin without an eventEnd.
	unfinished map[string]bool
}

// NewProvenanceLog returns the log stored at path, which it reads on first use.
func NewProvenanceLog(path string) *ProvenanceLog {
	return &ProvenanceLog{path: path, provenances: map[string]provenance{}, trusted: map[string][]string{}, writers: map[string]int{}, unfinished: map[string]bool{}}
}

// Begin records that a confined command is about to modify gitDir. If it fails, the caller must deny
// the modification.
func (l *ProvenanceLog) Begin(gitDir string) error {
	tips, unlock := l.lockWithTips(gitDir)
	defer unlock()
	if err := l.recordTipsLocked(gitDir, tips, formatEvent(eventBegin, "-", gitDir)); err != nil {
		return err
	}
	l.writers[gitDir]++
	return nil
}

// End records that the command has exited. If that fails, the next scan treats every new ref target as
// confined.
func (l *ProvenanceLog) End(gitDir string) {
	tips, unlock := l.lockWithTips(gitDir)
	defer unlock()
	l.writers[gitDir]--
	_ = l.recordTipsLocked(gitDir, tips, "")
}

// lockWithTips returns the ref targets of gitDir, with mu locked. It reads them under a lock for gitDir
// alone, so that a slow disk does not block other repositories.
func (l *ProvenanceLog) lockWithTips(gitDir string) (tips []string, unlock func()) {
	stored, _ := l.gitDirLocks.LoadOrStore(gitDir, new(sync.Mutex))
	gitDirLock := stored.(*sync.Mutex)
	gitDirLock.Lock()
	tips = refs.ListTips(gitDir)
	l.mu.Lock()
	return tips, func() {
		l.mu.Unlock()
		gitDirLock.Unlock()
	}
}

// recordTipsLocked records the provenance of each new one of gitDir's tips, followed by extraEvents.
func (l *ProvenanceLog) recordTipsLocked(gitDir string, tips []string, extraEvents string) error {
	if err := l.loadLocked(); err != nil {
		return err
	}
	eventType := eventTrusted
	if l.unfinished[gitDir] {
		eventType = eventConfined
	}
	var events strings.Builder
	for _, tip := range tips {
		if _, known := l.provenances[tip]; !known {
			events.WriteString(formatEvent(eventType, tip, gitDir))
		}
	}
	if l.unfinished[gitDir] && l.writers[gitDir] == 0 {
		events.WriteString(formatEvent(eventEnd, "-", gitDir))
	}
	return l.appendEventsLocked(events.String() + extraEvents)
}

func formatEvent(eventType, object, gitDir string) string {
	return fmt.Sprintf("%s %s %q\n", eventType, object, gitDir)
}

func (l *ProvenanceLog) appendEventsLocked(events string) error {
	if events == "" {
		return nil
	}
	file, err := disk.OpenFile(l.path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = file.Write([]byte(events))
	if err = errors.Join(err, file.Close()); err != nil {
		l.loaded = false // reloading discards a partially written line
		return err
	}
	for event := range strings.Lines(events) {
		l.applyEventLocked(event)
	}
	return nil
}

// applyEventLocked applies one line, and reports whether it added a provenance.
func (l *ProvenanceLog) applyEventLocked(event string) bool {
	eventType, rest, _ := strings.Cut(event, " ")
	object, quoted, _ := strings.Cut(rest, " ")
	gitDir, err := strconv.Unquote(strings.TrimSuffix(quoted, "\n"))
	if _, known := l.provenances[object]; known || err != nil || !strings.HasSuffix(event, "\n") {
		return false
	}
	switch eventType {
	case eventBegin:
		l.unfinished[gitDir] = true
		return false
	case eventEnd:
		delete(l.unfinished, gitDir)
		return false
	case eventTrusted:
		l.trusted[gitDir] = append(l.trusted[gitDir], object)
	}
	l.provenances[object] = provenance{trusted: eventType == eventTrusted, sequence: len(l.provenances)}
	return true
}

// loadLocked reads the file once, and rewrites it if it is torn or consists mostly of the events of
// finished commands. Only a rewrite syncs.
func (l *ProvenanceLog) loadLocked() error {
	if l.loaded {
		return nil
	}
	data, _, err := disk.ReadFile(l.path, 1<<30)
	events, hasHeader := strings.CutPrefix(string(data), logHeader)
	if err == nil && !hasHeader {
		return fmt.Errorf("%s has an unsupported format: expected the header %q", l.path, logHeader)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	clear(l.provenances)
	clear(l.trusted)
	compacted := []byte(logHeader)
	for event := range strings.Lines(events) {
		if l.applyEventLocked(event) {
			compacted = append(compacted, event...)
		}
	}
	for gitDir := range l.unfinished {
		compacted = append(compacted, formatEvent(eventBegin, "-", gitDir)...)
	}
	if !strings.HasSuffix(string(data), "\n") || len(data) > 2*len(compacted)+minCompactionBytes {
		err = disk.WriteFile(l.path, compacted, 0o600)
	}
	l.loaded = err == nil
	return err
}
