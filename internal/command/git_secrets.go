package command

import (
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"belay/api"
	"belay/internal/call"
	"belay/internal/disk"
	"belay/internal/git/layout"
	"belay/internal/git/object"
	"belay/internal/git/refs"
	"belay/internal/policy"
	"belay/internal/secret"
)

// These bound the search for secrets that Git can print.
const (
	maxSecretSources  = 64
	maxStashes        = 8
	maxTrackedTrees   = 16
	maxUntrackedTrees = 128
)

// getGitPrintPattern matches a command line that can print files from Git's objects.
var getGitPrintPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\bgit\b.*\s(show|diff|log|grep|blame|cat-file|format-patch|stash)\b`)
})

// findSecretsInGit makes the secrets in the .env files and key files of the workspace and its stashes known to
// LoadMasker, if the command can print them from Git's objects. Other commands do not pay for the search.
func (cmd *Command) findSecretsInGit() {
	if !getGitPrintPattern().MatchString(cmd.formatCommandLine()) {
		return
	}
	var paths []string
	if inventory := cmd.ensureInventory(); inventory != nil {
		paths = inventory.ListSecretFiles(cmd.call.Policy)
	}
	cache := &cmd.runner.getEnvCache(cmd.call.Workspace).masker
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if cache.inGit == nil || len(cache.inGit) > 2*maxSecretSources {
		cache.inGit = map[string][]string{}
	}
	for _, path := range paths[:min(len(paths), maxSecretSources)] {
		secrets := slices.Clone(cache.loadSecretsLocked(path, cmd.call.Policy.IsCommitted))
		cache.inGit[path] = cache.removePlaceholdersLocked(secrets, filepath.Dir(path))
	}
	if repository, found := policy.FindRepository(cmd.Spec.Dir); found {
		for _, stash := range listStashes(repository) {
			if _, isKnown := cache.inGit[stash]; !isKnown {
				cache.inGit[stash] = cache.removePlaceholdersLocked(listStashedSecrets(object.Open(repository.CommonDir), stash), repository.TopLevelDir)
			}
		}
	}
}

// listStashes returns the commits of the newest stashes. With reftables, it returns only the newest.
func listStashes(repository layout.Repository) (commits []string) {
	newest, err := refs.Resolve(repository.GitDir, repository.CommonDir, "refs/stash")
	if err != nil {
		return nil
	}
	reflog, _, _ := disk.ReadFile(filepath.Join(repository.CommonDir, "logs", "refs", "stash"), maxSecretFileBytes) // it is optional
	for line := range strings.Lines(string(reflog)) {
		if fields := strings.Fields(line); len(fields) > 1 { // the old id, then the new one
			commits = append(commits, fields[1])
		}
	}
	return append(commits[max(0, len(commits)-maxStashes):], newest)
}

// listStashedSecrets returns the uncommitted secrets in a stash. Its parents are the base, the index and, optionally,
// the untracked files (git-stash(1)).
func listStashedSecrets(database object.Database, stash string) (secrets []string) {
	_, data, _ := database.Read(stash) // an unreadable commit has no parents
	parents := object.ParseParents(data)
	if len(parents) < 2 {
		return nil
	}
	files := database.ListFiles(stash, maxTrackedTrees)
	if len(parents) > 2 {
		maps.Copy(files, database.ListFiles(parents[2], maxUntrackedTrees))
	}
	for path, entry := range files {
		if !policy.DependsOnContent(path) {
			continue
		}
		if committed, _ := database.Lookup(parents[0], path); committed.ID != entry.ID {
			_, content, _ := database.Read(entry.ID) // Git cannot print an unreadable blob either
			secrets = append(secrets, secret.Find(string(content[:min(len(content), maxSecretFileBytes)]))...)
		}
	}
	return secrets[:min(len(secrets), maxSecretsPerFile)]
}

// listSecretsInGitLocked returns the results of findSecretsInGit if c returns a command's output. File tools are
// exempt, because source code often repeats the values of a file such as .env.test.
func (cache *maskerCache) listSecretsInGitLocked(c *call.Call) (secrets []string) {
	switch c.Request.(type) {
	case *api.RunCommandRequest, *api.StreamCommandRequest, *api.ControlJobRequest, *api.RunCodeRequest, *api.ManageResultRequest:
	default:
		return nil
	}
	if len(cache.inGit) == 0 || c.Policy.CheckApproval(policy.Target{Kind: policy.ToolEnvFiles}).Allowed() {
		return nil
	}
	for _, source := range slices.Sorted(maps.Keys(cache.inGit)) {
		secrets = append(secrets, cache.inGit[source]...)
	}
	return secrets
}
