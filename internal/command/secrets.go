package command

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"belay/internal/call"
	"belay/internal/disk"
	"belay/internal/environ"
	"belay/internal/job"
	"belay/internal/policy"
	"belay/internal/reload"
	"belay/internal/secret"
	"belay/internal/text"
)

// A command can create the files whose secrets are masked, so these bound their cost.
const (
	maxSecretFileBytes = 1 << 20
	maxSecretsPerFile  = 256
)

// A maskerCache caches the masker of a workspace. The zero value is ready for use.
type maskerCache struct {
	mu     sync.Mutex                        // guards the fields below
	files  map[string]*reload.File[[]string] // the secrets of each path
	dotenv dotenvSecrets
	// inGit has the secrets that findSecretsInGit has found, by the path of their file or the id of their stash.
	inGit   map[string][]string
	secrets []string // the input of masker
	masker  *secret.Masker
}

// RecordSecrets makes the values that commands would not get from vars known to LoadMasker.
func (r *Runner) RecordSecrets(c *call.Call, vars environ.Vars) {
	r.Credentials.AddSecrets(environ.Sandbox{Pass: c.Settings.Env.Pass}.ListSecretValues(vars)...)
}

// LoadMasker returns the masker of the secrets that the daemon knows, and of those in the Git
// configuration and the .env files of c's workspace. It returns nil if there are none.
func (r *Runner) LoadMasker(c *call.Call) *secret.Masker { return r.loadMasker(c, true) }

func (r *Runner) loadMasker(c *call.Call, includesDotenv bool) *secret.Masker {
	cache := &r.getEnvCache(c.Workspace).masker
	cache.mu.Lock()
	defer cache.mu.Unlock()
	secrets := r.Credentials.ListSecrets()
	if includesDotenv {
		secrets = slices.Concat(secrets, cache.listDotenvSecretsLocked(c), cache.listSecretsInGitLocked(c))
	}
	gitDirs := r.Policies.WorkspaceInfo(c.Workspace).GitDirs
	if len(gitDirs) == 0 { // a repository may have been created since the workspace was opened
		gitDirs = []string{filepath.Join(c.Workspace.Roots[0], ".git")}
	}
	for _, dir := range gitDirs {
		secrets = append(secrets, cache.loadSecretsLocked(filepath.Join(dir, "config"), nil)...)
	}
	secrets = slices.DeleteFunc(secrets, func(value string) bool { return !secret.IsDistinctive(value) })
	if len(secrets) == 0 {
		return nil
	}
	if !slices.Equal(secrets, cache.secrets) {
		cache.secrets, cache.masker = secrets, secret.NewMasker(secrets)
	}
	return cache.masker
}

// loadSecretsLocked returns the secrets in the file at path, which it reads only if it has changed. A file
// for which isPublic, if not nil, returns true has none.
func (cache *maskerCache) loadSecretsLocked(path string, isPublic func(path string) bool) []string {
	if cache.files == nil {
		cache.files = map[string]*reload.File[[]string]{}
	}
	if cache.files[path] == nil {
		cache.files[path] = &reload.File[[]string]{
			Paths: []string{path}, TrustStat: true,
			Read: func(path string) ([]byte, error) {
				// Opening a password manager's FIFO would prompt the owner.
				if info, err := disk.Lstat(path); err != nil || !info.Mode().IsRegular() {
					return nil, nil //nolint:nilerr // no file, no secrets
				}
				content, _, _ := disk.ReadFile(path, maxSecretFileBytes)
				return content, nil
			},
			Parse: func(contents [][]byte) ([]string, error) {
				found := secret.Find(string(contents[0]))
				if len(found) > 0 && isPublic != nil && isPublic(path) {
					return nil, nil
				}
				return found[:min(len(found), maxSecretsPerFile)], nil
			},
		}
	}
	secrets, _ := cache.files[path].Load() // neither function fails
	return secrets
}

// NeedsMasking reports whether a reader of the file at path, other than belay, could disclose a secret that
// LoadMasker knows. It is false if the caller has no way to read the file.
func (r *Runner) NeedsMasking(c *call.Call, path string) bool {
	read := c.Policy.CheckRead(path)
	if !read.Allowed() && (!c.Client.IsOwner() || read.Verdict == policy.Deny && !c.Policy.Sandbox().CheckRead(path).Allowed()) {
		return false
	}
	masker := r.loadMasker(c, read.Rule != policy.RuleEnvFile) // the approval of a .env file covers its secrets
	if info, err := disk.Lstat(path); masker == nil || err != nil || !info.Mode().IsRegular() {
		return false
	}
	data, _, err := disk.ReadFile(path, text.MaxFileBytes)
	return err != nil && !errors.Is(err, fs.ErrPermission) || masker.Matches(data)
}

// recordKnownWords lets the session read back a .env file or key file that the command line both names and fills.
func (cmd *Command) recordKnownWords() {
	commandLine := cmd.formatCommandLine()
	if slices.ContainsFunc(strings.FieldsFunc(commandLine, func(r rune) bool { return strings.ContainsRune(" \t\n'\"<>|&;=()", r) }), policy.DependsOnContent) {
		cmd.call.Policy.Authored.AddWords(commandLine + "\n" + string(cmd.Spec.Stdin))
	}
}

// recordVariableDenials records a denial for each withheld variable that a failed command or its output names.
func (cmd *Command) recordVariableDenials(j *job.Job) {
	if len(cmd.filteredEnv) == 0 {
		return
	}
	evidence := cmd.formatCommandLine() + "\n" + readOutput(j)
	for _, name := range cmd.filteredEnv {
		// Passing SSH_AUTH_SOCK would not help: the sandbox denies connections to ssh-agent.
		if name != "SSH_AUTH_SOCK" && containsName(evidence, name) {
			decision := cmd.call.Policy.CheckApproval(policy.Target{Kind: policy.Variable, Name: name})
			cmd.denials.add(denial{access: "read", target: "$" + name, decision: decision})
		}
	}
}
