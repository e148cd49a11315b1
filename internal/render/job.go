package render

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/schema"
	"belay/internal/text"
)

// writeJob writes a job's output, and then its exit status on the last line.
func (r jobRenderer) writeJob(request proto.Message, report *api.JobReport) {
	control, _ := request.(*api.ControlJobRequest)
	if control.GetAction() == "list" {
		r.writeJobList(report.GetJobs())
		return
	}
	r.writeOutput(report)
	if control.GetAction() == "read" {
		return
	}
	if result, err := report.GetResult().UnmarshalNew(); err == nil {
		r.writeReply(request, result)
		r.writeCommonNotes(schema.Outcome{Reply: result})
		return
	}
	if !r.CLI {
		r.writeCommandChanges(report)
	} else if report.GetRunning() && control == nil {
		r.writeLine("%s", text.Escape(report.GetJobId()))
	}
	r.writeUnrestorable(report.GetUncovered())
	r.writeSandboxNotes(report)
	r.writeTempDirHint(request, report)
	if report.GetLeftoversStopped() {
		r.writeNote("processes that outlived the command were stopped; to keep one running, start it with %s", r.formatArgument("background"))
	}
	if report.ShellError != nil {
		r.writeNote("the shell's directory and variables are unchanged: %s", text.Escape(report.GetShellError()))
	}
	if report.Matched != nil && !report.GetMatched() {
		r.writeNote("no output matched the until pattern")
	}
	r.setStatusLine(report)
}

// setStatusLine sets the last line, which reports the job's state or exit status.
func (r jobRenderer) setStatusLine(report *api.JobReport) {
	elapsed := (time.Duration(report.GetDurationMs()) * time.Millisecond).Round(100 * time.Millisecond)
	code := fmt.Sprint("exit code ", report.GetExitCode())
	if report.Signal != nil {
		code += ", " + report.GetSignal()
	}
	switch {
	case report.GetRunning():
		if report.Progress != nil {
			r.writeNote("%s", text.Escape(report.GetProgress()))
		}
		r.statusLine = fmt.Sprintf("still running after %v: %s", elapsed, r.formatWait(report.GetJobId()))
	case report.GetTimedOut():
		r.statusLine = fmt.Sprintf("timed out after %v and was stopped (%s); raise %s, or use %s",
			elapsed, code, r.formatArgument("timeout_ms"), r.formatArgument("background"))
	case report.Stopped != nil:
		r.statusLine = fmt.Sprintf("stopped: %s (%s)", text.Escape(report.GetStopped()), code)
	case r.CLI && report.GetJobId() == "": // the CLI exits with the same code
	case report.GetExitCode() != 0:
		r.statusLine = "failed: " + code
	default:
		r.statusLine = code
	}
	if sandbox := report.GetSandbox(); sandbox.GetLevel() == "none" && !r.CLI {
		r.statusLine = "no sandbox; " + r.statusLine
	} else if sandbox != nil && !r.CLI && (sandbox.GetLevel() != "full" || report.GetExitCode() != 0) {
		r.statusLine = fmt.Sprintf("%s %s sandbox; %s", sandbox.GetLevel(), sandbox.GetBackend(), r.statusLine)
	}
}

// formatWait returns the command or the tool call that waits for a job.
func (r jobRenderer) formatWait(jobID string) string {
	if r.CLI {
		return "belay job wait " + text.Escape(text.QuoteShellWord(jobID))
	}
	return r.formatInvocation("job", `{"action":"wait","job_id":%q}`, jobID)
}

// formatArgument returns the name of a tool's argument, as a flag for the CLI.
func (r jobRenderer) formatArgument(name string) string {
	if r.CLI {
		return "--" + strings.ReplaceAll(name, "_", "-")
	}
	return name
}

func (r jobRenderer) writeOutput(report *api.JobReport) {
	if stdout := report.GetStdout(); stdout != "" {
		r.writeLine("%s", escapeLines(stdout))
	}
	if stderr := report.GetStderr(); stderr != "" && r.CLI {
		fmt.Fprintln(&r.Notes, escapeLines(stderr))
	} else if stderr != "" {
		r.writeLine("[stderr]\n%s", escapeLines(stderr))
	}
	for i, omitted := range report.GetOmitted() {
		if omitted.GetDropped() > 0 {
			r.writeNote("%d bytes of %s exceeded the output limit and were dropped", omitted.GetDropped(), omitted.GetStream())
		}
		// The first omitted range is the response's continuation, which writeCommonNotes shows to a model.
		switch hasMore := omitted.GetBytes() > omitted.GetDropped(); {
		case hasMore && r.CLI:
			r.writeNote("more: belay job read %s --stream %s --offset %d", text.Escape(report.GetJobId()), omitted.GetStream(), omitted.GetOffset())
		case hasMore && i > 0:
			next := &api.ControlJobRequest{Action: "read", JobId: report.GetJobId(), Stream: omitted.GetStream(), Offset: omitted.GetOffset()}
			r.writeNote("more: job %s", schema.EncodeSparse(next))
		}
	}
}

// writeCommandChanges summarizes a command's changes in one line.
func (r jobRenderer) writeCommandChanges(report *api.JobReport) {
	if changed := report.GetChanged(); len(changed) > 0 {
		summary := r.summarizeChanges("run", changed, getTotalCount(report.GetOverflow(), "changed", len(changed)), maxReportedPaths)
		r.writeNote("call %s: %s", text.Escape(report.GetCallId()), strings.Join(summary, ", "))
	}
}

// writeSandboxNotes reports what the sandbox blocked, masked or filtered, and any restrictions it did not
// enforce.
func (r jobRenderer) writeSandboxNotes(report *api.JobReport) {
	for i, blocked := range report.GetBlocked() {
		nextAction := " " + text.Escape(blocked.GetNextAction())
		if nextAction == " " || slices.ContainsFunc(report.GetBlocked()[i+1:], func(later *api.Blocked) bool { return later.GetNextAction() == blocked.GetNextAction() }) {
			nextAction = ""
		}
		r.writeNote("sandbox blocked %s %s: %s.%s", blocked.GetAccess(), api.ShowPath(blocked.GetTarget()), text.Escape(blocked.GetRule()), nextAction)
	}
	if report.GetRolledBack() {
		r.writeNote("the command's changes were all undone, because at least one was denied; disregard its output")
	} else if report.RollbackError != nil {
		r.writeNote("the command's changes are incomplete, and could not be undone: %s. Do not commit until you have resolved that and undone call %s",
			text.Escape(report.GetRollbackError()), text.Escape(report.GetCallId()))
	}
	if report.GetInstalledPrivately() {
		r.writeNote("the program was installed for sandboxed commands only; to install it for the owner, run the command on the host")
	}
	if report.GetMoreBlocked() {
		r.writeNote("the list of blocked accesses is truncated")
	}
	if files := report.GetMaskedFiles(); len(files) > 0 {
		r.writeNote("commands may not read %s; reading one creates an approval request", formatNames(files))
	}
	if names := report.GetWithheldEnv(); len(names) > 0 {
		r.writeNote("withheld from the sandbox: %s; the owner can list them in the setting env.pass", formatNames(names))
	}
	if sandbox := report.GetSandbox(); sandbox.GetLevel() == "partial" {
		r.writeNote("this sandbox does not enforce: %s", strings.Join(sandbox.GetUnenforced(), ", "))
	}
}

// writeTempDirHint explains that /tmp is read-only under the landlock backend, if the command used /tmp and
// failed or was blocked.
func (r jobRenderer) writeTempDirHint(request proto.Message, report *api.JobReport) {
	run, _ := request.(*api.RunCommandRequest)
	failedOnTmp := report.GetExitCode() != 0 && strings.Contains(run.GetCommand(), "/tmp") ||
		slices.ContainsFunc(report.GetBlocked(), func(b *api.Blocked) bool { return strings.HasPrefix(b.GetTarget(), "/tmp/") })
	if failedOnTmp && report.GetSandbox().GetBackend() == "landlock" {
		r.writeNote("in this sandbox /tmp is read-only: use $TMPDIR, which also contains what the file tools put in /tmp")
	}
}

// formatNames joins the first maxNames names and counts the rest.
func formatNames(names []string) string {
	const maxNames = 8
	list := text.Escape(strings.ReplaceAll(strings.Join(names[:min(len(names), maxNames)], ", "), "\n", `\n`))
	if len(names) > maxNames {
		list += fmt.Sprintf(" and %d more", len(names)-maxNames)
	}
	return list
}

func (r jobRenderer) writeJobList(jobs []*api.JobSummary) {
	if len(jobs) == 0 {
		r.writeNote("no jobs")
	}
	for _, job := range jobs {
		state := r.colorize(dim, "finished")
		switch {
		case job.GetRunning():
			state = r.colorize(green, "running")
		case job.Stopped != nil:
			state = "stopped (" + text.Escape(job.GetStopped()) + ")"
		case job.ExitCode != nil:
			state = fmt.Sprint("exit ", job.GetExitCode())
		}
		elapsed := (time.Duration(job.GetDurationMs()) * time.Millisecond).Round(time.Second)
		r.writeLine("%s  %s  %v  %s: %s", r.colorize(yellow, text.Escape(job.GetJobId())), state, elapsed, job.GetTool(), text.Escape(job.GetTitle()))
	}
}
