package belaytest

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"belay/api"
	"belay/internal/audit"
)

// ListAuditSegments returns the paths of env's audit segments, sorted by name.
func ListAuditSegments(env *Env) []string {
	names, err := filepath.Glob(filepath.Join(audit.Dir(env.State), "*.zlog"))
	env.Must(err)
	return names
}

// ReadAuditRecords decodes the audit segments on disk. It returns the records of tool, and the text
// of all records.
func ReadAuditRecords(env *Env, tool string) (records []*api.AuditRecord, text string) {
	for _, segment := range ListAuditSegments(env) {
		text += env.RunCLI("audit", "decode", segment).Stdout
	}
	for line := range strings.Lines(text) {
		record := new(api.AuditRecord)
		env.Must(json.Unmarshal([]byte(line), record))
		if record.GetTool() == tool {
			records = append(records, record)
		}
	}
	return records, text
}

// RunHistoryGit runs git with args on the history repository of env's only workspace.
func RunHistoryGit(env *Env, args string) string {
	return env.RunShell(fmt.Sprintf("git --git-dir '%s'/workspaces/*/history.git %s 2>&1", env.State, args))
}

// AssertNoTempFiles fails the test if a workspace's state contains a .tmp or .lock file.
func AssertNoTempFiles(t *testing.T, env *Env) {
	t.Helper()
	for name := range env.Digest(env.State + "/workspaces") {
		if strings.HasSuffix(name, ".tmp") || strings.HasSuffix(name, ".lock") {
			t.Errorf("leftover file %s in the state directory", name)
		}
	}
}
