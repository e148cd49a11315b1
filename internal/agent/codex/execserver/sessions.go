package execserver

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"belay/internal/agent"
	"belay/internal/pathutil"
)

// OwnerVariable passes the ownerPID of [NewSessions] to hooks and MCP servers.
const OwnerVariable = "CODEX_BELAY_OWNER"

// Sessions maps requests to belay sessions.
//
// One Codex process can have many conversations, in several projects, and a request for a file does not name its
// conversation. Codex's hooks do, so each hook saves its conversation in a directory that the server reads.
type Sessions struct {
	runtime  *agent.Runtime
	ownerPID int
	dir      string

	mu     sync.Mutex // guards opened
	opened map[agent.Conversation]*agent.Session
}

// A savedConversation is the content of a file in Sessions.dir.
type savedConversation struct {
	ID       string    `json:"id"`
	Dir      string    `json:"dir"`
	Attended bool      `json:"attended"`
	SavedAt  time.Time `json:"saved_at"`
}

// NewSessions returns the sessions of one Codex process. ownerPID is its process ID, or that of its launcher.
func NewSessions(runtime *agent.Runtime, ownerPID int) *Sessions {
	dir := filepath.Join(runtime.Dirs.State, "agents", "processes", "codex-"+strconv.Itoa(ownerPID))
	return &Sessions{runtime: runtime, ownerPID: ownerPID, dir: dir, opened: map[agent.Conversation]*agent.Session{}}
}

// Save makes conversation the most recently active one.
func (s *Sessions) Save(conversation agent.Conversation) error {
	content, err := json.Marshal(savedConversation{conversation.ID, conversation.Dir, conversation.Attended, time.Now()})
	if err != nil {
		return err
	}
	return agent.WriteStateFile(s.dir, filepath.Base(conversation.ID)+".json", content)
}

// DeleteAll deletes what Save stored.
func (s *Sessions) DeleteAll() error { return os.RemoveAll(s.dir) }

// Find returns the saved conversation id. If there is none, it returns the most recently active conversation
// whose directory contains path, or else the most recently active of all.
func (s *Sessions) Find(id, path string) agent.Conversation {
	saved := s.loadAll()
	index := slices.IndexFunc(saved, func(c savedConversation) bool { return c.ID == id })
	if index < 0 {
		index = slices.IndexFunc(saved, func(c savedConversation) bool { return pathutil.Within(path, c.Dir) })
	}
	if len(saved) == 0 {
		return agent.Conversation{}
	}
	found := saved[max(index, 0)]
	return agent.Conversation{ID: found.ID, Dir: found.Dir, Attended: found.Attended}
}

// loadAll returns the saved conversations, the most recently active first.
func (s *Sessions) loadAll() (saved []savedConversation) {
	entries, _ := os.ReadDir(s.dir) // does not exist before the first prompt
	for _, entry := range entries {
		var conversation savedConversation
		content, err := os.ReadFile(filepath.Join(s.dir, entry.Name()))
		if err == nil && json.Unmarshal(content, &conversation) == nil {
			saved = append(saved, conversation)
		}
	}
	slices.SortFunc(saved, func(a, b savedConversation) int { return b.SavedAt.Compare(a.SavedAt) })
	return saved
}

// open returns the session for a request about path. conversationID may be empty.
func (s *Sessions) open(ctx context.Context, conversationID, path string, sandbox *sandboxContext) (*agent.Session, error) {
	if sandbox != nil {
		path = string(sandbox.Cwd)
	}
	conversation := s.Find(conversationID, path)
	if sandbox != nil {
		conversation.Dir = path
	}
	var err error
	if conversation.Restrictions, err = sandbox.getRestrictions(); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if session := s.opened[conversation]; session != nil {
		return session, nil
	}
	session, err := s.runtime.Open(ctx, conversation)
	if err == nil {
		s.opened[conversation] = session
	}
	return session, err
}
