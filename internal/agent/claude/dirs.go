package claude

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"belay/internal/pathutil"
	"belay/internal/policy"
)

// clientDirs are the real paths of Claude Code's own directories that the model is instructed to use. The rest of its
// config directory has credentials and other projects' transcripts, and stays subject to the policy.
type clientDirs struct {
	// readable is for commands and file tools.
	readable []string
	// scratchpad is writable for commands and file tools. It is empty if the conversation is unknown.
	scratchpad string
	// notes is writable for file tools.
	notes []string
}

// getConfigDir returns Claude Code's config directory.
func getConfigDir(home string) string {
	return cmp.Or(os.Getenv("CLAUDE_CONFIG_DIR"), filepath.Join(home, ".claude"))
}

// findClientDirs returns the directories of the conversation sessionID. project is Claude Code's name for the
// project's subdirectories. The last element of each path is not resolved, so that a symlink there grants nothing.
func findClientDirs(home, sessionID, project string) clientDirs {
	config, configErr := policy.RealPath(getConfigDir(home))
	temp, tempErr := policy.RealPath(getTempRoot())
	if configErr != nil || tempErr != nil || !isFileName(sessionID) || !isFileName(project) {
		return clientDirs{}
	}
	temp = filepath.Join(temp, project, sessionID)
	return clientDirs{
		readable: []string{
			temp, filepath.Join(config, "projects", project, sessionID, "tool-results"),
			filepath.Join(config, "skills"), filepath.Join(config, "plugins", "cache"), filepath.Join(config, "plugins", "marketplaces"),
		},
		scratchpad: filepath.Join(temp, "scratchpad"),
		notes:      []string{filepath.Join(config, "projects", project, "memory"), filepath.Join(config, "plans"), filepath.Join(config, "agent-memory")},
	}
}

func isFileName(name string) bool {
	return filepath.IsLocal(name) && name != "." && filepath.Base(name) == name
}

// getTempRoot returns the directory whose PROJECT/SESSION subdirectories contain the output of background tasks.
func getTempRoot() string {
	return filepath.Join(cmp.Or(os.Getenv("CLAUDE_CODE_TMPDIR"), "/tmp"), "claude-"+strconv.Itoa(os.Getuid()))
}

// findProjectName returns the PROJECT under which the conversation sessionID has its temporary directory, or "".
func findProjectName(sessionID string) string {
	projects, _ := os.ReadDir(getTempRoot()) // it does not exist before its first use
	for _, project := range projects {
		if _, err := os.Lstat(filepath.Join(getTempRoot(), project.Name(), sessionID)); err == nil {
			return project.Name()
		}
	}
	return ""
}

// allowsWrite reports whether a file tool may write the real path without belay's policy and history.
func (d clientDirs) allowsWrite(path string) bool {
	return isWithinAny(path, d.notes) || d.scratchpad != "" && pathutil.Within(path, d.scratchpad)
}

// allowsRead reports whether a file tool may read the real path without belay's policy.
func (d clientDirs) allowsRead(path string) bool {
	return d.allowsWrite(path) || isWithinAny(path, d.readable)
}

func isWithinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return pathutil.Within(path, dir) })
}
