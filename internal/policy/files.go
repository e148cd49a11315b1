package policy

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"belay/internal/git/layout"
)

// actorKind distinguishes file tools from commands, whose file rules differ.
type actorKind bool

const (
	fileToolActor actorKind = false
	commandActor  actorKind = true
)

// Check checks a file tool's access to path. Require List to return a name, List
// and Search for glob, Search and Read for each file that grep scans, and Read in
// addition to Write if a response or an error could expose the old content.
func (p *Policy) Check(required Permission, path string) Decision {
	if required&changePermissions == 0 {
		return fileChecker{p, fileToolActor}.checkRead(required, path).withAction("read", path)
	}
	write := fileChecker{p, fileToolActor}.checkWrite(required&changePermissions, path).withAction("write", path)
	if required&(Write|Delete) != 0 && write.Allowed() {
		// Of two decisions that allow, the caller needs the one with a grant to consume.
		if overwrite := (fileChecker{p, fileToolActor}).checkOverwrite(path); !overwrite.Allowed() || overwrite.GrantID != "" && write.isUnconditional() {
			write = overwrite.withAction("write", path)
		}
	}
	if required&^changePermissions == 0 || write.Verdict == Deny {
		return write
	}
	// A write grant implies read access, so ignore a read that is only out of bounds.
	if read := p.Check(required&^changePermissions, path); read.Verdict == Deny && read.Rule != RuleOutOfBounds ||
		read.Rule == RuleEnvFile && write.Allowed() {
		return read
	}
	return write
}

// CheckRead checks whether a file tool may return the content of a file.
func (p *Policy) CheckRead(path string) Decision { return p.Check(Read, path) }

// CheckWrite checks whether a file tool may create or replace a file.
func (p *Policy) CheckWrite(path string) Decision { return p.Check(Write, path) }

// CheckRead checks whether a sandboxed command may read a file.
func (s Sandbox) CheckRead(path string) Decision {
	return fileChecker{s.policy, commandActor}.checkRead(Read, path).withAction("read", path)
}

// CheckList checks whether a sandboxed command may open a directory. Secret
// file names do not apply, so a virtualenv named .env is allowed.
func (s Sandbox) CheckList(path string) Decision {
	return fileChecker{s.policy, commandActor}.checkRead(List, path).withAction("read", path)
}

// CheckWrite checks whether a sandboxed command may create, modify or remove
// path. Auto-executed paths need approval; the sandbox exempts trusted Git writes.
func (s Sandbox) CheckWrite(path string) Decision {
	return fileChecker{s.policy, commandActor}.checkWrite(Write|Delete, path).withAction("write", path)
}

// A fileChecker applies the file rules of a Policy for one kind of actor.
type fileChecker struct {
	*Policy

	actor actorKind
}

func (c fileChecker) checkRead(required Permission, path string) Decision {
	switch {
	case c.NoEffectsReason != "":
		return deny(RuleNoEffects, c.NoEffectsReason)
	case c.Contains(c.TempDir, path):
		return allow(RuleTemp, "")
	case c.Contains(c.CacheDir, path) && (c.actor == commandActor || c.Client == nil):
		return allow(RuleCaches, "")
	case c.actor == fileToolActor && c.Client == nil && c.Contains(c.getLayersDir(), path):
		return allow(RuleCaches, "")
	}
	decision, listed := c.checkDenyRead(required, path)
	if missing := c.GetMissingPermissions(required, path); missing != 0 && (c.actor == fileToolActor || !c.isSystemPath(commandActor, path)) {
		// Report the deny-read rule to a write-only client, which could otherwise probe the content with edits.
		if listed && !decision.Allowed() && c.GetMissingPermissions(Write, path) == 0 {
			return deny(RuleDenyRead, decision.Entry)
		}
		return deny(RuleClient, strings.Join(missing.Names(), ", "))
	}
	if listed {
		return decision
	}
	if c.Client != nil || c.ReadAnywhere || c.Tier == Full || c.isOnAllowList(required, path) {
		return allow(RuleInBounds, "")
	}
	return c.checkGrants(RuleOutOfBounds, "", Target{ReadPath, path})
}

// checkDenyRead applies the deny-read list.
func (c fileChecker) checkDenyRead(required Permission, path string) (decision Decision, listed bool) {
	key := c.matchKey(path)
	if entry, ok := c.Lists.Private.match(key); ok {
		return deny(RuleDenyRead, entry), true
	}
	// File tools run in the daemon, so these files would expose its memory and environment.
	if c.actor == fileToolActor && strings.HasPrefix(key, "/proc/") && (strings.HasSuffix(key, "/environ") || strings.HasSuffix(key, "/mem")) {
		return deny(RuleDenyRead, "/proc/*/"+filepath.Base(path)), true
	}
	entry, ok := c.Lists.DenyRead.match(key)
	if !ok {
		entry, ok = c.Toolchains.Secrets.match(key)
	}
	byName := !ok && required&Read != 0
	if byName {
		entry, ok = matchSecretName(key[strings.LastIndexByte(key, '/')+1:])
	}
	isKeyFile := byName && !ok && c.isSecretKeyFile(path, key)
	if isKeyFile {
		entry, ok = filepath.Base(path), true
	}
	if !ok || c.Lists.DenyReadExcept.matchesAny(key) || byName && c.IsCommitted != nil && c.IsCommitted(path) {
		return Decision{}, false
	}
	if isKeyFile || byName && strings.HasPrefix(entry, ".env") && (c.anyContains(c.Roots, path) || c.anyContains(c.BoundDirs, path)) {
		if c.isAuthored(path) {
			return Decision{}, false
		}
		return c.checkEnvFileGrant(entry), true
	}
	return deny(RuleDenyRead, entry), true
}

func (c fileChecker) checkWrite(required Permission, path string) Decision {
	switch {
	case c.NoEffectsReason != "":
		return deny(RuleNoEffects, c.NoEffectsReason)
	case c.ReadOnlyServer:
		return deny(RuleReadOnlyServer, "")
	case c.Contains(c.TempDir, path) && c.Tier == Confirm && c.actor == fileToolActor:
		return c.checkGrants(RuleTier, c.Tier.String(), Target{WritePath, path})
	case c.Contains(c.TempDir, path):
		return allow(RuleTemp, "")
	case c.Contains(c.CacheDir, path) && c.actor == commandActor:
		return allow(RuleCaches, "")
	}
	if missing := c.GetMissingPermissions(required, path); missing != 0 {
		return deny(RuleClient, strings.Join(missing.Names(), ", "))
	}
	key := c.matchKey(path)
	if entry, ok := c.Lists.ControlPlane.match(key); ok {
		return deny(RuleControlPlane, entry)
	}
	if c.Tier == ReadOnly {
		return deny(RuleTier, c.Tier.String())
	}
	entry, isAutoExec := c.matchAutoExec(c.actor, path, key)
	if c.actor == fileToolActor && required&Undo == 0 && (c.InGitDir(path) || c.isInBareRepository(path)) {
		return deny(RuleGitDir, "")
	}
	if required&Undo != 0 && c.InGitDir(path) {
		// Undo may restore any file in a git dir except an executable hook.
		isAutoExec = entry == gitHooksEntry && !strings.HasSuffix(key, "/hooks") && !layout.IsTemplateHook(filepath.Base(key))
	}
	if isAutoExec {
		if c.Tier == Full {
			return allow(RuleAutoExec, entry)
		}
		decision := c.checkGrants(RuleAutoExec, entry, Target{AutoExecPath, path})
		decision.OutOfBounds = !c.checkWriteBounds(path).Allowed()
		return decision
	}
	return c.checkWriteBounds(path)
}

// checkWriteBounds checks a write to a path that is on no list.
func (c fileChecker) checkWriteBounds(path string) Decision {
	switch {
	case c.Tier == Confirm && c.actor == fileToolActor:
		return c.checkGrants(RuleTier, c.Tier.String(), Target{WritePath, path})
	case c.Tier == Full || c.Client != nil || c.isInBounds(path):
		return allow(RuleInBounds, "")
	}
	return c.checkGrants(RuleOutOfBounds, "", Target{WritePath, path})
}

// ReadFingerprint returns a cache key. Two policies of one workspace have the same
// key only if they agree on every read by a file tool under the roots.
func (p *Policy) ReadFingerprint() string {
	key := fmt.Sprintf("%d %q %q", p.Lists.readHash, p.NoEffectsReason, p.Roots)
	if p.anyContains(p.Roots, p.TempDir) {
		key += p.TempDir + p.CacheDir
	}
	var secretDirs []string
	for _, secret := range p.Toolchains.Secrets {
		if p.anyContains(p.Roots, secret.Base) || slices.ContainsFunc(p.Roots, func(root string) bool { return p.Contains(secret.Base, root) }) {
			secretDirs = append(secretDirs, secret.Base)
		}
	}
	key += fmt.Sprintf("%q", secretDirs)
	if p.Client != nil {
		key += fmt.Sprintf("%#v", p.Client.Dirs)
	}
	return key + p.checkGrants(RuleEnvFile, "", Target{Kind: ToolEnvFiles}).Verdict.String()
}
