package history

import (
	"time"

	"belay/api"
	"belay/internal/authz"
	"belay/internal/call"
	"belay/internal/config"
	"belay/internal/history"
	"belay/internal/policy"
)

// resolveScope returns the records that c may read, limited to the named session if name is not
// empty. That session must have a recorded call, unless it is a model's own.
func resolveScope(c *call.Call, h *history.History, name string) (scope history.Scope, err error) {
	scope = c.HistoryScope()
	if name == "" {
		return scope, nil
	}
	id, err := h.Timeline().ResolveSession(scope, name)
	scope.OneSession, scope.Session = true, id
	isModelSession := c.IsFromModel() && id == c.Session.Key.ID
	if err == nil && !isModelSession && h.IsEmpty(scope) {
		return scope, api.Errorf(api.NoHistory, "no call of session %q is recorded in this workspace", name).Next("%s", newAdvisor(c).suggestSessions())
	}
	return scope, err
}

// resolveReference returns the range that starts at reference. A call or checkpoint ID selects
// the rest of its session, and an age selects all of scope.
func resolveReference(c *call.Call, h *history.History, scope history.Scope, reference string) (history.Range, error) {
	id, err := expandCallID(c, h, reference)
	if err != nil {
		return history.Range{}, err
	}
	if selected, found, err := h.Timeline().FindRangeFrom(scope, id); found || err != nil {
		return selected, err
	}
	if age, ok := config.ParseAge(reference); ok {
		return h.Timeline().FindRangeAfter(scope, time.Now().Add(-age))
	}
	location := "this workspace"
	if scope.OneSession {
		location = "session " + history.AbbreviateSessionID(scope.Session)
	}
	return history.Range{}, api.Errorf(api.NoHistory, "%q is neither a call or checkpoint of %s, nor an age such as 10m", reference, location).
		Next("%s", newAdvisor(c).suggestHistory())
}

// expandCallID expands an id prefix for an interactive caller. Programs and
// models have complete ids, so theirs are never treated as prefixes.
func expandCallID(c *call.Call, h *history.History, id string) (string, error) {
	if !c.IsInteractive() || !c.HistoryScope().AllClients {
		return id, nil
	}
	return h.ExpandID(id)
}

// resolvePaths returns the real paths of the filters in a request. History records a symbolic link
// itself, so a final one is not followed. Access is checked for each selected change.
func resolvePaths(c *call.Call, names []string) (paths []string, err error) {
	paths = make([]string, len(names))
	for i, name := range names {
		if name == "" {
			return nil, api.Errorf(api.InvalidArgument, "path[%d] is empty", i)
		}
		if paths[i], err = authz.ResolvePath(c, policy.List, name, false); err != nil {
			return nil, err
		}
	}
	return paths, nil
}
