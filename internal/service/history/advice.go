package history

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"belay/api"
	"belay/internal/call"
	"belay/internal/history"
	"belay/internal/history/undo"
	"belay/internal/policy"
	"belay/internal/schema"
	"belay/internal/text"
)

// An advisor formats next actions: as commands for the owner, and as tool calls for others.
type advisor struct {
	interactive bool
	policy      *policy.Policy
}

func newAdvisor(c *call.Call) advisor { return advisor{c.IsInteractive(), c.Policy} }

func (a advisor) suggestHistory() string {
	if a.interactive {
		return "Run `belay history` to list the recorded ids."
	}
	return "Call history to list the recorded ids."
}

func (a advisor) suggestSessions() string {
	if a.interactive {
		return "Run `belay sessions` to list the recorded sessions."
	}
	return "Omit session, or pass one that history lists."
}

// suggestForce returns the advice to send req, which has Force set. It does not mention redo, which
// skips an undo of an undo.
func (a advisor) suggestForce(req *api.RevertCallRequest) string {
	return fmt.Sprintf("To overwrite the later changes, %s; it saves them, and prints the call id that restores them.", a.formatRequest(req))
}

// formatRequest returns an instruction to send req, such as "run `belay undo ID`".
func (a advisor) formatRequest(req *api.RevertCallRequest) string {
	if !a.interactive {
		return "call undo with " + string(schema.EncodeSparse(req))
	}
	return "run " + formatCommand(req)
}

// formatCommand returns the command line of req, in backquotes.
func formatCommand(req *api.RevertCallRequest) string {
	words, operands := []string{"belay", "undo"}, req.GetCalls()
	if req.GetRewind() {
		words[1], operands = "rewind", []string{req.GetSince()}
	} else if req.GetSince() != "" {
		words = append(words, "--since", req.GetSince())
	}
	if req.GetSession() != "" {
		words = append(words, "--session", req.GetSession())
	}
	for _, path := range req.GetPath() {
		words = append(words, "--path", path)
	}
	if req.GetForce() {
		words = append(words, "--force")
	}
	if req.GetSkipConflicts() {
		words = append(words, "--skip-conflicts")
	}
	if req.GetDryRun() {
		words = append(words, "--dry-run")
	}
	if slices.ContainsFunc(operands, func(operand string) bool { return strings.HasPrefix(operand, "-") }) {
		words = append(words, "--")
	}
	words = append(words, operands...)
	for i, word := range words {
		words[i] = text.QuoteShellWord(word)
	}
	return "`" + strings.Join(words, " ") + "`"
}

// rewriteError replaces the next action of an error from selecting calls, for the owner.
func (a advisor) rewriteError(err error) error {
	if !a.interactive {
		return err
	}
	if running, ok := errors.AsType[*history.RunningError](err); ok {
		return api.AsError(err).Next("Stop it with `belay job kill %s`, or wait until it ends.", text.QuoteShellWord(running.Call.ID))
	}
	if api.CodeOf(err) == api.NoHistory {
		return api.AsError(err).Next("Run `belay history` to see what is recorded.")
	}
	return err
}

// formatRefWarning returns the sentences to append to advice to force plan, or "" if force would
// overwrite no later change of a Git ref.
func (a advisor) formatRefWarning(plan *history.PendingUndo) string {
	if !slices.ContainsFunc(plan.Conflicts, func(conflict undo.Conflict) bool { return a.isRefFile(conflict.Path) }) &&
		!slices.ContainsFunc(plan.Skipped, func(skipped undo.SkippedPath) bool { return a.isRefFile(skipped.Path) }) {
		return ""
	}
	return " Forcing resets the Git refs that have changed since, which takes any later commits off their branches." +
		" To keep those commits, revert only the other files and commit the result."
}

// isRefFile reports whether path stores Git refs or their logs. See https://git-scm.com/docs/gitrepository-layout.
func (a advisor) isRefFile(path string) bool {
	for ; path != "" && a.policy.InGitDir(path); path = filepath.Dir(path) {
		switch filepath.Base(path) {
		case "HEAD", "packed-refs", "refs", "reftable":
			return true
		}
	}
	return false
}

// newConflictError returns the error for the conflicts of plan. pinned selects the same calls.
func (a advisor) newConflictError(plan *history.PendingUndo, pinned func() *api.RevertCallRequest) *api.Error {
	failure := api.Errorf(api.UndoConflict, "nothing was undone, because of the conflicts listed")
	hasConflict := func(reason string) bool {
		return slices.ContainsFunc(plan.Conflicts, func(conflict undo.Conflict) bool { return conflict.Reason == reason })
	}
	skip, force, preview := pinned(), pinned(), pinned()
	skip.SkipConflicts, force.Force, preview.DryRun = true, true, true
	skipAdvice := fmt.Sprintf("To revert only the other files, %s.", a.formatRequest(skip))
	switch {
	case hasConflict(undo.PreviewChanged):
		return failure.Next("Preview the undo again, and check what it would overwrite.")
	case slices.ContainsFunc(plan.Conflicts, func(conflict undo.Conflict) bool { return conflict.Path == "" }):
		return failure.Next("%s", a.suggestHistory())
	case hasConflict(undo.MissingRecord):
		return failure.Next("%s", skipAdvice)
	case hasConflict(undo.OutsideWorkspace):
		return failure.Next("%s force does not override this; `belay why PATH` prints the rule, and the owner can run `belay allow --write PATH`.", skipAdvice)
	case hasConflict(undo.InUse):
		return failure.Next("Stop that process, then %s. %s", a.formatRequest(pinned()), skipAdvice)
	case !hasConflict(undo.ContentChanged):
		return failure.Next("First %s and check what it would do. Then %s.", a.formatRequest(preview), a.formatRequest(force))
	}
	advice := fmt.Sprintf("%s %s%s", skipAdvice, a.suggestForce(force), a.formatRefWarning(plan))
	if oldest := plan.Calls[len(plan.Calls)-1]; oldest.Tool == "run" && len(oldest.Steps) > 1 && force.GetSince() == "" {
		return failure.Next("If other calls changed these files while the command ran, %s to revert them all. %s",
			a.formatRequest(&api.RevertCallRequest{Since: oldest.ID}), advice)
	}
	return failure.Next("%s", advice)
}

// newIncompleteError returns the error for a plan that leaves selected paths unrestored.
func (a advisor) newIncompleteError(plan *history.PendingUndo, req *api.RevertCallRequest) *api.Error {
	ids := plan.ListIncompleteCalls()
	subject := "call " + ids[0]
	if len(ids) > 1 {
		subject += fmt.Sprintf(" and %d more", len(ids)-1)
	}
	failure := api.Errorf(api.UndoIncomplete, "%s could not be undone completely: the skipped paths were not restored", subject)
	rest := &api.RevertCallRequest{Calls: ids, Path: req.GetPath()}
	switch {
	case plan.HasCause(undo.Blocked):
		var warning string
		if plan.HasCause(undo.Forceable) {
			rest.Force, warning = true, a.formatRefWarning(plan)
		}
		return failure.Next("Remove the cause given for each path, then %s.%s", a.formatRequest(rest), warning)
	case plan.HasCause(undo.Forceable):
		rest.Force = true
		return failure.Next("%s%s", a.suggestForce(rest), a.formatRefWarning(plan))
	case plan.SkipsOwnerOnly:
		return failure.Next("Ask the owner to run %s.", formatCommand(rest))
	}
	return failure.Next("Undoing again cannot restore the skipped paths. Check the reason given for each.")
}
