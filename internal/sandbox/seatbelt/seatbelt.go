// Package seatbelt translates a policy into a profile for the macOS sandbox. It makes no macOS system calls, so it is
// tested on every OS.
//
// Invariant: a profile allows no file access that the policy denies. Paths and patterns are passed as parameters and
// never appear in the profile's text.
package seatbelt

import (
	_ "embed"
	"fmt"
	"path"
	"slices"
	"strings"

	"belay/internal/pathutil"
	"belay/internal/policy"
)

// Program applies a profile and then executes the command.
const Program = "/usr/bin/sandbox-exec"

// denyDefaultRules begins every profile.
//
//go:embed deny_default.sb
var denyDefaultRules string

// baseRules allows what every command needs.
//
//go:embed base.sb
var baseRules string

// A Profile is a program in the Sandbox Profile Language.
type Profile struct {
	Text string
	// Parameters are the values that Text refers to as P0, P1 and so on.
	Parameters []string
}

// Argv returns the command line that runs argv under the profile.
func (p *Profile) Argv(argv ...string) []string {
	line := []string{Program, "-p", p.Text}
	for i, value := range p.Parameters {
		line = append(line, fmt.Sprintf("-DP%d=%s", i, value))
	}
	return slices.Concat(line, []string{"--"}, argv)
}

// NewComputeOnlyProfile returns a profile that allows only loading and running binary.
func NewComputeOnlyProfile(binary string) *Profile {
	p := &Profile{Text: denyDefaultRules}
	p.addRule("allow sysctl-read", `(sysctl-name-prefix "hw.") (sysctl-name-prefix "kern.os")`)
	p.addRule("allow process-exec", p.newFilter("literal", binary))
	p.addRule("allow file-read* file-map-executable", p.newFilter("literal", binary)+
		` (literal "/" "/dev/urandom") (subpath "/usr/lib" "/System/Library" "/System/Volumes/Preboot/Cryptexes")`)
	return p
}

// NewCommandProfile returns the profile for an owner's command, which may connect to loopback ports and granted ports.
// It may also read the files in configs, which have no secrets although the policy denies their paths.
func NewCommandProfile(r *policy.Policy, ports []int, configs ...string) *Profile {
	p := &Profile{Text: denyDefaultRules + baseRules}
	scratch := p.matchSubpaths(r.TempDir, r.CacheDir)
	keys := findKeyFiles(r)
	secretKeys, keyDirs := p.matchKeyFiles(r, keys.secret)
	secret := matchAny(p.matchSecrets(r).except(p.matchLiterals(keys.committed...)), secretKeys).except(scratch)
	readable := p.matchReadable(r)
	p.addRule("allow file-read*", readable.except(secret, `(regex #"^/dev/ttys")`))
	p.addRule("allow file-read*", p.matchLiterals(configs...))

	writable := r.Sandbox().WritablePaths()
	// A read-denied file cannot be renamed or linked either, since its rule would not match the new path.
	p.addRule("allow file-write* file-link", matchAny(scratch, p.matchSubpaths(writable...).except(secret, keyDirs, p.matchControlPlane(r, writable), p.matchAutoExecPaths(r, writable))))
	// Cloning a directory copies its files without checking each of them.
	p.addRule("deny file-clone", matchAny(secret, "(vnode-type DIRECTORY)", filter(`(subpath "/")`).except(readable)))

	for _, port := range slices.Concat(ports, r.Network().HostPorts()) {
		p.addRule("allow network-outbound", filter(fmt.Sprintf(`(remote ip "localhost:%d")`, port)))
	}
	p.addRule("allow system-socket", "(socket-domain AF_UNIX)")
	p.addRule("allow network-bind network-inbound network-outbound", p.matchSubpaths(r.TempDir))
	return p
}

// addRule appends a rule, unless f is empty: a rule without a filter would match everything.
func (p *Profile) addRule(action string, f filter) {
	if f != "" {
		p.Text += "(" + action + " " + string(f) + ")\n"
	}
}

// matchReadable matches the allow list, and the ancestor directories of the roots.
func (p *Profile) matchReadable(r *policy.Policy) filter {
	if r.Sandbox().CanReadTree("/") {
		return `(subpath "/")`
	}
	filters := []filter{p.matchSubpaths(pathutil.SelectOutermost(r.Sandbox().ReadablePaths())...)}
	for _, dir := range r.Roots {
		for dir != path.Dir(dir) {
			dir = path.Dir(dir)
			filters = append(filters, p.newFilter("literal", dir))
		}
	}
	return matchAny(filters...)
}

// matchSecrets matches read-denied paths. It matches secret file names even if committed.
func (p *Profile) matchSecrets(r *policy.Policy) filter {
	matchNames := func(before string, names []string, after string) filter {
		for i, name := range names {
			names[i] = quoteCaseless(name)
		}
		return p.newFilter("regex", before+"("+strings.Join(names, "|")+")"+after)
	}
	envFiles := matchNames("/", []string{".env"}, `(\.[^/]*)?$`)
	if r.CheckApproval(policy.Target{Kind: policy.CommandEnvFiles}).Allowed() {
		envFiles = envFiles.except(p.matchSubpaths(slices.Concat(r.Roots, r.BoundDirs)...))
	}
	byName := matchAny(envFiles, matchNames("/", []string{"id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"}, "([-_.][^/]*)?$")).
		except(matchNames("", []string{".example", ".sample", ".template", ".pub"}, "$"), "(vnode-type DIRECTORY)")
	return matchAny(p.matchExisting(r.Lists.Private), matchAny(p.matchExisting(slices.Concat(r.Lists.DenyRead, r.Toolchains.Secrets)), byName).except(p.matchExisting(filterExactPatterns(r.Lists.DenyReadExcept))))
}

// matchControlPlane matches belay's own files, and the ancestor directories of those and of read-denied paths.
func (p *Profile) matchControlPlane(r *policy.Policy, writable []string) filter {
	protected := filterOverlapping(r, writable, r.Lists.ControlPlane)
	return matchAny(p.matchPatterns(protected, subtreeSuffix), p.matchPatterns(listAncestors(slices.Concat(protected, filterOverlapping(r, writable, slices.Concat(r.Lists.DenyRead, r.Toolchains.Secrets)))), "$"))
}

// matchAutoExecPaths matches the auto-executed paths that have no grant, and the parent directories in their patterns.
func (p *Profile) matchAutoExecPaths(r *policy.Policy, writable []string) filter {
	if r.Tier == policy.Full {
		return ""
	}
	list := filterOverlapping(r, writable, r.Lists.AutoExec)
	var installed, inGit, granted []filter
	packages := "/(.*/)?(node_modules|site-packages|\\.venv|venv)/"
	for _, root := range slices.Concat(r.Roots, r.BoundDirs) {
		installed = append(installed, p.newFilter("regex", translatePattern(root, nil)+packages))
	}
	entries := "(/(" + quoteCaseless("modules") + "|" + quoteCaseless("worktrees") + ")/.+)?/(" + quoteCaseless("hooks") + subtreeSuffix +
		"|(" + quoteCaseless("config") + "|" + quoteCaseless("config.worktree") + "|" + quoteCaseless("commondir") + ")$)"
	inGit = append(inGit, p.newFilter("regex", quoteCaseless("/.git")+"($|"+entries+")"))
	for _, dir := range r.GitDirs {
		inGit = append(inGit, p.newFilter("regex", translatePattern(dir, nil)+"($|"+entries+")"))
	}
	for _, grant := range r.Grants {
		if grant.Kind == policy.AutoExecPath && r.Sandbox().CheckWrite(grant.Name).Allowed() {
			granted = append(granted, p.newFilter("literal", grant.Name))
		}
	}
	// Installed packages are exempt, unless their directory is beneath an auto-executed path.
	listed := matchAny(p.matchPatterns(list, subtreeSuffix), p.matchPatterns(listAncestors(list), "$")).except(installed...)
	return matchAny(listed, p.matchPatterns(list, packages), matchAny(inGit...)).except(matchAny(granted...), p.matchExisting(filterExactPatterns(r.Lists.AutoExecExcept)))
}

// filterOverlapping returns the patterns in list that can match in a writable directory, to keep the profile small.
func filterOverlapping(r *policy.Policy, writable []string, list policy.Patterns) policy.Patterns {
	return slices.DeleteFunc(slices.Clone(list), func(pattern policy.Pattern) bool {
		return pattern.Base != "" && !slices.ContainsFunc(writable, func(dir string) bool {
			return r.Contains(dir, pattern.Base) || r.Contains(pattern.Base, dir)
		})
	})
}

// listAncestors returns the ancestor directories of each pattern. Renaming one, or replacing it with a symlink, would
// move the entry to a path that its rule does not match.
func listAncestors(list policy.Patterns) (dirs policy.Patterns) {
	add := func(base string, rest []string) {
		if !slices.ContainsFunc(dirs, func(existing policy.Pattern) bool {
			return existing.Base == base && slices.Equal(existing.Components, rest)
		}) {
			dirs = append(dirs, policy.Pattern{Base: base, Components: rest})
		}
	}
	for _, pattern := range list {
		for n := range pattern.Components {
			if n == 0 && pattern.Base != "" || n > 0 && pattern.Components[n-1] != "**" {
				add(pattern.Base, pattern.Components[:n])
			}
		}
		for dir := path.Dir(pattern.Base); len(dir) > 1; dir = path.Dir(dir) {
			add(dir, nil)
		}
	}
	return dirs
}
