package agent

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"connectrpc.com/connect/v2"
)

// getConversationPath returns the path of the file that contains the current conversation of the client process pid.
func (r *Runtime) getConversationPath(pid int) string {
	return filepath.Join(r.Dirs.State, "agents", "processes", r.Client.Name+"-"+strconv.Itoa(pid))
}

// SaveConversation makes conversation the current one of the client process pid. A hook calls it for the entry
// points to which the client does not pass that information.
func (r *Runtime) SaveConversation(pid int, conversation Conversation) error {
	content, err := json.Marshal(conversation)
	if err != nil {
		return err
	}
	// The file need not survive a crash, and a reader treats a partial one as missing.
	if err := os.MkdirAll(filepath.Dir(r.getConversationPath(pid)), 0o700); err != nil {
		return err
	}
	return os.WriteFile(r.getConversationPath(pid), content, 0o600)
}

// LoadConversation returns what SaveConversation stored, or the zero value.
func (r *Runtime) LoadConversation(pid int) Conversation {
	var conversation Conversation
	content, err := os.ReadFile(r.getConversationPath(pid))
	if err != nil || json.Unmarshal(content, &conversation) != nil {
		return Conversation{}
	}
	return conversation
}

// DeleteConversation deletes what SaveConversation stored, if it is the conversation id.
func (r *Runtime) DeleteConversation(pid int, id string) {
	if r.LoadConversation(pid).ID == id {
		_ = os.Remove(r.getConversationPath(pid)) // the next process with this pid replaces a leftover file
	}
}

// A sessionCache follows the current conversation for a long-running entry point.
type sessionCache struct {
	runtime         *Runtime
	getConversation func() Conversation
	noStart         bool

	mu           sync.Mutex // guards conversation and session
	conversation Conversation
	session      *Session
}

func (c *sessionCache) getDaemon(ctx context.Context) (*connect.Client, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if current := c.getConversation(); c.session == nil || current != c.conversation {
		session, err := c.runtime.open(ctx, current, c.noStart)
		if err != nil {
			return nil, err
		}
		c.conversation, c.session = current, session
	}
	return c.session.Daemon.RPC, nil
}
