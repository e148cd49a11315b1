package execserver

import (
	"path/filepath"
	"strings"

	"belay/internal/agent"
)

// A sandboxContext is the permission profile that Codex would enforce for a request. It is nil for a request that
// Codex would run unconfined. See WireFileSystemSandboxContext in codex-rs/file-system/src/lib.rs.
type sandboxContext struct {
	Permissions struct {
		FileSystem struct {
			// Type is "restricted" if Entries apply.
			Type    string            `json:"type"`
			Entries []permissionEntry `json:"entries"`
		} `json:"file_system"`
	} `json:"permissions"`
	// Cwd is the directory of the conversation, which the model cannot choose.
	Cwd            fileURI   `json:"cwd"`
	WorkspaceRoots []fileURI `json:"workspaceRoots"`
}

type permissionEntry struct {
	// Access is read, write or deny.
	Access string `json:"access"`
	// Exactly one field of Path is set.
	Path struct {
		Path    fileURI `json:"path"`
		Pattern string  `json:"pattern"`
		Special struct {
			Kind    string `json:"kind"`
			Subpath string `json:"subpath"`
		} `json:"value"`
	} `json:"path"`
}

// getRestrictions returns the parts of the profile that belay adds to its own policy: read-only mode, and the
// paths that the user has denied.
func (c *sandboxContext) getRestrictions() (agent.Restrictions, error) {
	if c == nil || c.Permissions.FileSystem.Type != "restricted" {
		return agent.Restrictions{}, nil
	}
	restrictions := agent.Restrictions{ReadOnly: true}
	var denied []string
	for _, entry := range c.Permissions.FileSystem.Entries {
		switch kind := entry.Path.Special.Kind; {
		case entry.Access == "deny" || entry.Access == "none":
			denied = append(denied, c.listPatterns(entry)...)
		case entry.Access == "write" && kind != "tmpdir" && kind != "slash_tmp":
			restrictions.ReadOnly = false
		}
	}
	for _, pattern := range denied {
		if strings.Contains(pattern, ",") {
			return restrictions, newInvalidRequest("belay cannot enforce the denied path %q of Codex's permission profile, because it contains a comma", pattern)
		}
	}
	restrictions.DenyRead = strings.Join(denied, ",")
	return restrictions, nil
}

// listPatterns returns the absolute paths or globs that entry names.
func (c *sandboxContext) listPatterns(entry permissionEntry) (patterns []string) {
	switch path := entry.Path; {
	case path.Path != "":
		return []string{string(path.Path)}
	case filepath.IsAbs(path.Pattern):
		return []string{path.Pattern}
	case path.Pattern != "":
		return []string{filepath.Join(string(c.Cwd), path.Pattern)}
	case path.Special.Kind == "project_roots":
		for _, root := range c.WorkspaceRoots {
			patterns = append(patterns, filepath.Join(string(root), path.Special.Subpath))
		}
	}
	return patterns
}
