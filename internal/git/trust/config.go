// Package trust recognizes the changes that routine Git use makes to auto-executed paths: config keys
// that execute nothing, and files that match a trusted commit.
//
// Invariant: nothing that a confined command could have written is trusted. Objects are verified
// against their IDs, and a commit is trusted only if a ref pointed to it while no confined command
// could have updated that ref.
package trust

import (
	"path/filepath"
	"slices"
	"strings"

	"belay/internal/git/config"
)

// IsInertConfigChange reports whether before and after differ only in settings that execute nothing.
// allowsWorktree validates a value of core.worktree.
func IsInertConfigChange(before, after []byte, allowsWorktree func(workTree string) bool) bool {
	old, oldOK := config.ParseStrict(before)
	next, nextOK := config.ParseStrict(after)
	isInert := func(s config.Setting) bool { return isInertSetting(s, allowsWorktree) }
	return oldOK && nextOK && slices.Equal(slices.DeleteFunc(old, isInert), slices.DeleteFunc(next, isInert))
}

// inertKeys lists, by section, the keys of git-config(1) and git-lfs-config(5) that select no
// program, option, hook or further file, whatever their value. "*" matches every key.
const inertKeys = `
	advice: *
	am: keepcr threeway
	apply: ignorewhitespace whitespace
	author: *
	blame: blankboundary coloring date ignorerevsfile markignoredlines markunblamablelines showemail showroot
	checkout: guess thresholdforparallelism workers
	color: *
	column: *
	commit: cleanup status verbose
	committer: *
	core: abbrev autocrlf bare bigfilethreshold checkstat commentchar commentstring commitgraph compression eol filemode ignorecase
	core: logallrefupdates longpaths multipackindex precomposeunicode preloadindex quotepath repositoryformatversion safecrlf
	core: sparsecheckout sparsecheckoutcone splitindex symlinks trustctime untrackedcache whitespace
	diff: algorithm colormoved colormovedws context indentheuristic interhunkcontext mnemonicprefix noprefix renamelimit renames
	diff: submodule wordregex xfuncname
	extensions: objectformat relativeworktrees worktreeconfig
	feature: manyfiles
	fetch: all parallel prune prunetags recursesubmodules showforcedupdates writecommitgraph
	gc: auto autodetach autopacklimit writecommitgraph
	grep: column extendedregexp fullname linenumber patterntype threads
	http: lowspeedlimit lowspeedtime postbuffer version
	index: skiphash sparse threads version
	init: defaultbranch defaultobjectformat defaultrefformat
	lfs: access concurrenttransfers fetchexclude fetchinclude locksverify repositoryformatversion skipdownloaderrors
	log: abbrevcommit date decorate excludedecoration follow mailmap
	maintenance: auto
	merge: autostash conflictstyle directoryrenames ff log renamelimit renames renormalize stat
	pack: compression depth threads usesparse window windowmemory
	pull: autostash ff rebase
	push: autosetupremote default followtags useforceifincludes
	rebase: abbreviatecommands autosquash autostash forkpoint missingcommitscheck rebasemerges stat updaterefs
	remote: fetch followremotehead gh-resolved mirror partialclonefilter promisor prune prunetags push skipdefaultupdate skipfetchall tagopt
	rerere: autoupdate enabled
	stash: showincludeuntracked showpatch showstat
	status: *
	submodule: active branch fetchjobs fetchrecursesubmodules ignore recurse shallow
	tag: sort
	user: *
	worktree: guessremote userelativepaths`

func isInertKey(s config.Setting) bool {
	for line := range strings.Lines(inertKeys) {
		if keys, found := strings.CutPrefix(line, "\t"+s.Section+": "); found && (keys == "*\n" || slices.Contains(strings.Fields(keys), s.Key)) {
			return true
		}
	}
	return false
}

// isInertSetting extends isInertKey with the keys that are inert for some values.
func isInertSetting(s config.Setting, allowsWorktree func(string) bool) bool {
	isOneOf := func(values ...string) bool { return slices.Contains(values, s.Value) }
	switch s.Section + "." + s.Key {
	case "branch.remote", "branch.pushremote", "remote.url", "remote.pushurl", "remote.pushdefault", "submodule.url",
		"extensions.partialclone", "checkout.defaultremote":
		return usesBuiltinTransport(s.Value)
	case "branch.mergeoptions":
		return false // it can select a strategy, which is an executable
	case "core.worktree":
		return allowsWorktree(s.Value)
	case "extensions.refstorage":
		return isOneOf("files", "reftable")
	case "submodule.update":
		return isOneOf("checkout", "rebase", "merge", "none")
	case "commit.template":
		return filepath.IsLocal(s.Value) && !strings.ContainsAny(s.Value, "~%") // Git expands ~ and %(prefix)
	case "commit.gpgsign", "tag.gpgsign":
		return isOneOf("false")
	case "filter.clean", "filter.smudge", "filter.process", "filter.required":
		// The values that git-lfs-install(1) sets.
		return s.Subsection == "lfs" && (s.Key == "required" || isOneOf("git-lfs clean -- %f", "git-lfs smudge -- %f",
			"git-lfs smudge --skip -- %f", "git-lfs filter-process", "git-lfs filter-process --skip"))
	}
	return s.Section == "branch" || s.Section == "alias" && isInertAlias(s.Value) || isInertKey(s)
}

// inertAliasWords are the commands and arguments of common aliases. Others can run a program or write a file, as
// --output does.
const inertAliasWords = `add blame branch checkout commit diff log reflog shortlog show status switch
	-1 -a -b -p -s -sb -v -vv --abbrev-commit --all --amend --cached --decorate --graph --name-only --no-edit --oneline --short --staged --stat HEAD`

func isInertAlias(value string) bool {
	words, allowed := strings.Fields(value), strings.Fields(inertAliasWords)
	// A leading option or any other first word could select an external command.
	return len(words) > 0 && words[0] != "HEAD" && !strings.HasPrefix(words[0], "-") &&
		!slices.ContainsFunc(words, func(word string) bool { return !slices.Contains(allowed, word) })
}

// usesBuiltinTransport reports whether Git handles url without a remote helper. Any other scheme
// selects an executable, and ssh would parse a leading dash as an option.
func usesBuiltinTransport(url string) bool {
	scheme, rest, found := strings.Cut(url, "://")
	if !found {
		scheme, rest = "file", url
	}
	helper, _, _ := strings.Cut(url, "/")
	return slices.Contains([]string{"https", "http", "ssh", "git", "file"}, scheme) && !strings.Contains(helper, "::") &&
		!strings.HasPrefix(rest, "-") && !strings.Contains(rest, "@-") &&
		!strings.ContainsFunc(url, func(r rune) bool { return r < ' ' || strings.ContainsRune("`$;|&<>", r) })
}
