// Package directread lets commands such as rg and git status open files for reading without the broker, whose round
// trip costs several times as much as the open.
//
// Invariant: the output of such a command is passed on only if the broker would have allowed each of its reads.
// Landlock denies the workspace's secret files and the paths outside it. A Landlock ruleset is fixed when the command
// starts, so the workspace is watched as well. If a secret file may have appeared, or the command does anything but read,
// its output is discarded and it runs again under the broker.
package directread

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"belay/internal/fstree"
	"belay/internal/pathutil"
	"belay/internal/policy"
	"belay/internal/sandbox"
	"belay/internal/sandbox/broker"
)

// The reasons for which an attempt fails. A command is stopped with one only if part of its output was already passed on.
var (
	errWorkspaceChanged = errors.New("a directory or a secret file changed while the command was reading the workspace; run it again")
	errNeedsBroker      = errors.New("the command needed more access than a read-only search has; run it again")
)

// deniedMessage is strerror(EACCES).
const deniedMessage = "Permission denied"

// A Request describes a command for [Inventory.Begin].
type Request struct {
	Scan   *Scan
	Policy *policy.Policy
	Vars   map[string]string
	// ConfigFiles lists the files that the command may read although Policy denies it, because they have no secrets in its view.
	ConfigFiles []string
	// Recorder gets the changes in git dirs.
	Recorder broker.Recorder
	// IsMerged means that the command's error messages are in its stdout.
	IsMerged bool
}

// An Attempt is one run of a scan with direct reads. It is the command's broker.Recorder.
type Attempt struct {
	broker.Recorder
	// Rules confine the command's reads.
	Rules sandbox.DirectReads

	inventory *Inventory
	scan      *Scan
	policy    *policy.Policy
	isMerged  bool
	// isTranslated is set if error messages may be in another language than English.
	isTranslated    bool
	logs            []*fstree.EventLog // one for each tree
	roots           []string           // of the trees
	unreadablePaths []string
	operands        []string        // real paths
	splitDirs       map[string]bool // the directories whose entries have a rule each
	programs        []string        // those that may run, besides the ones in programDirs

	mu      sync.Mutex // guards the fields below
	err     error
	partial [2][]byte // the incomplete last line of each stream
	denied  []string
}

// Begin returns an Attempt for r, or nil if the command needs the broker. The caller must close it.
func (inv *Inventory) Begin(r Request) *Attempt {
	a := &Attempt{Recorder: r.Recorder, inventory: inv, scan: r.Scan, policy: r.Policy, isMerged: r.IsMerged, splitDirs: map[string]bool{}}
	a.Rules.MayExecute = a.mayExecute
	locale := cmp.Or(r.Vars["LANGUAGE"], r.Vars["LC_ALL"], r.Vars["LC_MESSAGES"], r.Vars["LANG"], "C")
	a.isTranslated = !strings.HasPrefix(locale, "en") && !strings.HasPrefix(locale, "C") && locale != "POSIX"
	if !a.prepare(r) {
		a.Close()
		return nil
	}
	return a
}

func (a *Attempt) prepare(r Request) (ok bool) {
	for _, tree := range a.inventory.trees {
		a.roots = append(a.roots, tree.Root())
	}
	isOutside := func(path string) bool { return !pathutil.WithinAny(path, a.roots) }
	if a.policy.Client != nil || slices.ContainsFunc(slices.Concat(a.policy.WorkTrees, a.policy.GitDirs, a.scan.dirs[:1]), isOutside) {
		return false
	}
	// The command's own /tmp and home directory contain files that do not exist on the host.
	if a.scan.hidesErrors && slices.ContainsFunc(a.scan.operands, func(path string) bool {
		return isOutside(path) && pathutil.WithinAny(path, []string{"/tmp", a.policy.Home})
	}) {
		return false
	}
	a.operands = a.resolveOperands()
	if slices.ContainsFunc(a.operands, isOutside) || !a.addRuntimeRules(r) {
		return false
	}
	// The logs must be open before the inventory is read, so that each change is in at least one of them.
	for _, tree := range a.inventory.trees {
		log, err := tree.OpenEventLog()
		if err != nil {
			return false
		}
		a.logs = append(a.logs, log)
	}
	// The broker can request approval for a file that the command names.
	if a.unreadablePaths, ok = a.inventory.listUnreadablePaths(a.policy); !ok || slices.ContainsFunc(a.operands, func(path string) bool { return pathutil.WithinAny(path, a.unreadablePaths) }) {
		return false
	}
	for _, root := range a.roots {
		if !a.policy.Sandbox().CheckList(root).Allowed() || !a.addWorkspaceRules(root) {
			return false
		}
	}
	a.Rules.Dirs = append(a.Rules.Dirs, a.roots...)
	return !a.hasWorkspaceChanged()
}

// resolveOperands returns the real paths of the existing files that the scan's arguments name.
func (a *Attempt) resolveOperands() (paths []string) {
	for _, operand := range a.scan.operands {
		for _, dir := range a.scan.dirs {
			path := joinPath(dir, operand)
			if _, err := os.Lstat(path); err != nil || operand == "" || operand == os.DevNull {
				continue
			}
			realPath, _ := filepath.EvalSymlinks(path) // "" is outside the workspace
			paths = append(paths, realPath)
		}
	}
	return paths
}

// Close releases the resources of the attempt.
func (a *Attempt) Close() {
	for _, log := range a.logs {
		log.Close()
	}
}

// hasWorkspaceChanged reports whether the rules may have stopped agreeing with the policy since the last call.
func (a *Attempt) hasWorkspaceChanged() bool {
	for i, log := range a.logs {
		events, isComplete := log.Drain()
		if !isComplete || slices.ContainsFunc(events, func(event fstree.Event) bool {
			path := a.inventory.trees[i].Abs(event.Path)
			// A new directory has no watch yet, and a new entry of a split directory has no rule.
			return event.IsNew && (event.IsDir || a.splitDirs[filepath.Dir(path)]) || a.policy.Sandbox().MayDenyRead(path)
		}) {
			return true
		}
	}
	return false
}

// Validate returns an error unless data, which the command has written to the stream with this index, may be passed on.
func (a *Attempt) Validate(stream int, data []byte) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.err == nil && a.hasWorkspaceChanged() {
		a.err = errWorkspaceChanged
	}
	if isStderr := stream == 1; isStderr || a.isMerged {
		a.scanMessagesLocked(stream, data)
	}
	return a.err
}

// maxMessageBytes bounds an error message that is split between two writes.
const maxMessageBytes = 8 << 10

// scanMessagesLocked finds the denied reads in data, since Landlock does not report them.
func (a *Attempt) scanMessagesLocked(stream int, data []byte) {
	data = append(a.partial[stream], data...)
	end := bytes.LastIndexByte(data, '\n') + 1
	a.partial[stream] = bytes.Clone(data[max(end, len(data)-maxMessageBytes):])
	for line := range bytes.Lines(data[:end]) {
		if !a.mayReportDenial(line) {
			continue
		}
		index := slices.IndexFunc(a.unreadablePaths, func(path string) bool { return a.isNamedIn(string(line), path) })
		switch {
		case index >= 0 && !slices.Contains(a.denied, a.unreadablePaths[index]):
			a.denied = append(a.denied, a.unreadablePaths[index])
		case index < 0 && a.err == nil:
			a.err = errNeedsBroker
		}
	}
}

// mayReportDenial reports whether line is a message about a denied access. In another language, any error message may be.
func (a *Attempt) mayReportDenial(line []byte) bool {
	if bytes.Contains(line, []byte(deniedMessage)) {
		return true
	}
	if !a.isTranslated {
		return false
	}
	program, _, _ := bytes.Cut(line, []byte(": "))
	return !a.isMerged || slices.Contains(a.scan.programs, string(program))
}

// isNamedIn reports whether message contains path, absolute or relative to a working directory.
func (a *Attempt) isNamedIn(message, path string) bool {
	names := []string{path}
	for _, dir := range a.scan.dirs {
		if name, err := filepath.Rel(dir, path); err == nil {
			names = append(names, name, "./"+name)
		}
	}
	return slices.ContainsFunc(names, func(name string) bool {
		return strings.Contains(" "+message, " "+name+":") || strings.Contains(message, `"`+name+`"`) ||
			strings.Contains(message, "'"+name+"'") || strings.Contains(message, "‘"+name+"’")
	})
}

// ListDenied returns the decisions on the reads that the command has reported as denied.
func (a *Attempt) ListDenied() (decisions []policy.Decision) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, path := range a.denied {
		if decision := a.policy.Sandbox().CheckRead(path); !decision.Allowed() {
			decisions = append(decisions, decision)
		}
	}
	return decisions
}

// MayHaveHiddenDenials reports whether the command can have discarded the messages that ListDenied depends on.
func (a *Attempt) MayHaveHiddenDenials() bool { return a.scan.hidesErrors }

// ListSecretFiles returns the denied files that the command may have tried to read.
func (a *Attempt) ListSecretFiles() []string {
	searched := a.operands
	if len(searched) == 0 {
		searched = a.scan.dirs[:1]
	}
	return slices.DeleteFunc(slices.Clone(a.unreadablePaths), func(path string) bool {
		return !pathutil.WithinAny(path, searched) || !a.scan.mayRead(filepath.Base(path)) || a.policy.Sandbox().CheckRead(path).Allowed()
	})
}

// ListEmptiedDiffs returns the denied files that Git's diff in output names. Git reads a staged file from the work tree,
// and shows it as empty, with no error, if that fails.
func (a *Attempt) ListEmptiedDiffs(readOutput func() string) []string {
	if len(a.unreadablePaths) == 0 || !a.scan.runsGitDiff {
		return nil
	}
	output := readOutput()
	return slices.DeleteFunc(slices.Clone(a.unreadablePaths), func(path string) bool {
		name := filepath.Base(path)
		isNamed := strings.Contains(output, "/"+name+"\n") || strings.Contains(output, name+" ")
		return !isNamed || a.policy.Sandbox().CheckRead(path).Allowed()
	})
}

// Abandon is called if the attempt has failed too late to be repeated. It makes the next command use the broker.
func (a *Attempt) Abandon() { a.inventory.pauseScans() }

func (a *Attempt) requireBroker() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.err == nil {
		a.err = errNeedsBroker
	}
}

// mayExecute lets only a shell start programs, and only installed ones, so that no code from the workspace runs.
func (a *Attempt) mayExecute(caller, program string) bool {
	isShell := slices.Contains([]string{"bash", "zsh", "dash"}, filepath.Base(caller))
	isAllowed := isShell && (slices.Contains(programDirs[:], filepath.Dir(program)) || slices.Contains(a.programs, program))
	if !isAllowed {
		a.requireBroker()
	}
	return isAllowed
}

// TryPrepare implements [broker.Recorder]. The only change that a scan may make is Git's refresh of its index.
func (a *Attempt) TryPrepare(m broker.Mutation) bool {
	return a.isIndexUpdate(m) && a.Recorder.TryPrepare(m)
}

// Prepare implements [broker.Recorder].
func (a *Attempt) Prepare(mutations []broker.Mutation) error {
	if slices.ContainsFunc(mutations, func(m broker.Mutation) bool { return !a.isIndexUpdate(m) }) {
		a.requireBroker()
		return syscall.EACCES
	}
	return a.Recorder.Prepare(mutations)
}

func (a *Attempt) isIndexUpdate(m broker.Mutation) bool {
	return a.policy.InGitDir(m.Path) && strings.TrimSuffix(filepath.Base(m.Path), ".lock") == "index"
}
