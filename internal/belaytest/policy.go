package belaytest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"belay/api"
	"belay/internal/auth"
)

// AllPermissions lists every permission that a policy can grant.
const AllPermissions = "list read search write delete undo exec"

// Grants maps workspace directories to permissions, such as "list read".
type Grants map[string]string

// Token returns the token of the paired client with this id.
func Token(id string) string { return api.TokenPrefix + auth.HashToken(id) }

// PolicyEntry returns the [[client]] table of a policy file. Each of settings is an extra TOML
// line.
func (e *Env) PolicyEntry(id string, grants Grants, settings ...string) string {
	var entry strings.Builder
	fmt.Fprintf(&entry, "[[client]]\nid = %q\ntoken_sha256 = %q\n%s\n", id, auth.HashToken(Token(id)), strings.Join(settings, "\n"))
	for dir, permissions := range grants {
		names := strings.ReplaceAll(fmt.Sprintf("%q", strings.Fields(permissions)), " ", ", ")
		fmt.Fprintf(&entry, "[[client.folder]]\npath = %q\npermissions = %s\n", e.Path(dir), names)
	}
	return entry.String()
}

// PolicyFile returns the path of the policy for paired clients.
func (e *Env) PolicyFile() string { return filepath.Join(filepath.Dir(e.Config), "policy.toml") }

// WritePolicy atomically replaces the policy file. A server accepts it only if its allowed parents
// exclude e.State and e.Home, as with Serve(e.Workspace).
func (e *Env) WritePolicy(entries ...string) {
	e.t.Helper()
	e.WriteFile(e.PolicyFile()+".new", "version = 1\n"+strings.Join(entries, ""))
	e.Must(os.Rename(e.PolicyFile()+".new", e.PolicyFile()))
}

// NewAuthHeaders returns the Server.GRPC headers that authenticate as the paired client id, followed
// by extra.
func NewAuthHeaders(id string, extra ...string) []string {
	return append([]string{api.HeaderAuthorization, "Bearer " + Token(id)}, extra...)
}
