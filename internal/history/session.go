package history

import (
	"regexp"
	"sync"
	"time"

	"belay/api"
)

// maxCountedCalls limits the records that are read to count the files of one session.
const maxCountedCalls = 1000

// A sessionHash identifies a session by the hashes in a row.
type sessionHash struct{ client, session uint64 }

func (r *row) sessionHash() sessionHash { return sessionHash{r.client, r.session} }

func (h Header) sessionHash() sessionHash {
	return sessionHash{hashName(h.Client), hashName(h.Session)}
}

// A SessionSummary describes the recorded calls of one session.
type SessionSummary struct {
	Client, Session string
	// Title is the label of the oldest checkpoint that has one, and LastCheckpoint is the newest
	// checkpoint, or nil.
	Title          string
	LastCheckpoint *Record
	// CallCount excludes checkpoints and the calls that scripts made.
	CallCount, CheckpointCount int
	// StartTime and EndTime are the times at which the first and the last call began.
	StartTime, EndTime time.Time
	// ChangedFiles contains the changed paths that are neither directories nor ignored, except
	// for undone changes. If Truncated is set, it lacks those of older calls.
	ChangedFiles map[string]bool
	Truncated    bool

	countedCalls int
}

// ListSessions returns up to limit sessions in scope, the most recently active first, and whether
// there are more.
func (t Timeline) ListSessions(scope Scope, limit int) (sessions []*SessionSummary, more bool, err error) {
	byHash := map[sessionHash]*SessionSummary{}
	needsRecord := func(r *row) bool {
		if r.flags&flagUnlisted != 0 {
			return false
		}
		summary := byHash[r.sessionHash()]
		isNew := summary == nil
		if isNew && len(sessions) == limit {
			more = true
			return false
		} else if isNew {
			summary = &SessionSummary{ChangedFiles: map[string]bool{}}
			byHash[r.sessionHash()], sessions = summary, append(sessions, summary)
		}
		return summary.addRow(r) || isNew
	}
	w := t.history.finder.newTraversal()
	for record, err := range w.iterateRecords(scope, needsRecord) {
		if err != nil {
			return nil, false, err
		}
		summary := byHash[record.sessionHash()]
		summary.addRecord(record)
		if record.Undo == nil {
			summary.addChangedFiles(w.listActiveSteps(record))
		}
	}
	return sessions, more, nil
}

// addRow counts a call, and reports whether its record must be passed to addRecord.
func (s *SessionSummary) addRow(r *row) bool {
	start := time.Unix(r.time, 0)
	if s.StartTime.IsZero() || start.Before(s.StartTime) {
		s.StartTime = start
	}
	if start.After(s.EndTime) {
		s.EndTime = start
	}
	if r.flags&flagCheckpoint != 0 {
		s.CheckpointCount++
		return true
	}
	if r.parent == 0 {
		s.CallCount++
	}
	if r.flags&(flagChanges|flagUndo) != flagChanges {
		return false
	}
	s.countedCalls++
	s.Truncated = s.countedCalls > maxCountedCalls
	return !s.Truncated
}

func (s *SessionSummary) addRecord(record *Record) {
	s.Client, s.Session = record.Client, record.Session
	if record.IsCheckpoint() && s.LastCheckpoint == nil {
		s.LastCheckpoint = record
	}
	if record.IsCheckpoint() && record.Summary != "" {
		s.Title = record.Summary
	}
}

func (s *SessionSummary) addChangedFiles(steps []activeStep) {
	for _, step := range steps {
		for _, change := range step.Changes {
			if !change.Ignored && change.Before != change.After && (change.Before.HasBlob() || change.After.HasBlob() || change.IsMove()) {
				s.ChangedFiles[change.Path] = true
			}
		}
	}
}

// ResolveSession returns the ID of the session in scope that has this ID or else this
// [SessionName]. It returns name if there is none.
func (t Timeline) ResolveSession(scope Scope, name string) (string, error) {
	scope.OneSession, scope.Session = true, name
	if !t.history.IsEmpty(scope) {
		return name, nil
	}
	scope.OneSession = false
	seen, inScope := map[uint64]bool{}, scope.newRowFilter()
	id := name
	for record, err := range t.history.finder.iterateRecords(new(int64), func(r *row) bool { return inScope(r) && !seen[r.session] }) {
		if err != nil {
			return "", err
		}
		seen[hashName(record.Session)] = true
		if AbbreviateSessionID(record.Session) != name {
			continue
		}
		if id != name {
			return "", api.Errorf(api.InvalidArgument, "session %q is ambiguous: it abbreviates %q and %q", name, id, record.Session).Next("Pass the full id.")
		}
		id = record.Session
	}
	return id, nil
}

// uuidPattern matches a UUID, and captures its last eight digits. The first are a timestamp in version 7.
var uuidPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{4}([[:xdigit:]]{8})`)
})

// AbbreviateSessionID returns a session's ID with each UUID abbreviated.
func AbbreviateSessionID(id string) string { return uuidPattern().ReplaceAllString(id, "$1") }
