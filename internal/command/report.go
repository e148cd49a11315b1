package command

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/disk"
	"belay/internal/job"
	"belay/internal/policy"
	"belay/internal/supervisor"
	"belay/internal/text"
)

// maxScannedOutputBytes bounds the part of a command's output that is searched for the cause of a failure.
const maxScannedOutputBytes = 64 << 10

// A reporter builds the report of a command that runs as job.
type reporter struct {
	cmd *Command
	job *job.Job
}

// reportExit returns the report of a finished command.
func (r reporter) reportExit(status job.ExitStatus) *api.JobReport {
	report := &api.JobReport{ExitCode: new(int32(status.Code)), TimedOut: status.TimedOut(), LeftoversStopped: status.Leftovers, Sandbox: r.formatConfinement()}
	report.InstalledPrivately = r.cmd.hasInstalled.Load()
	if status.Signal != 0 {
		report.Signal = new(job.SignalName(status.Signal))
	}
	if status.Stopped != nil {
		report.Stopped = new(text.EscapeInvalid(status.Stopped.Error()))
	}
	return report
}

// reportCauses adds the denials of a finished command to report. After a failure it also lists the
// variables and files that were hidden: each whenever the command or its output names it, and
// otherwise once in a session, for a failure that has output and that no denial explains.
func (r reporter) reportCauses(runtime *supervisor.SessionRuntime, report *api.JobReport) {
	succeeded := report.GetExitCode() == 0 && report.Stopped == nil
	if succeeded {
		r.cmd.runner.Authorizer.Approvals.WithdrawRequest(r.cmd.approver.requestID)
	} else {
		r.cmd.approver.refundGrants()
	}
	if !succeeded && !r.cmd.Spec.Host {
		r.cmd.recordSSHFailure(r.job)
		r.cmd.recordVariableDenials(r.job)
	}
	blocked := slices.Concat(listBlocked(r.job), r.cmd.listNamedDenials(r.job, !succeeded), r.cmd.listSearchDenials(r.job, succeeded))
	r.reportDenials(blocked, report, succeeded)
	if attempt := r.cmd.directReads.Load(); attempt != nil && attempt.MayHaveHiddenDenials() {
		report.MaskedFiles = r.formatPaths(attempt.ListSecretFiles())
		return
	} else if attempt != nil {
		report.MaskedFiles = r.formatPaths(attempt.ListEmptiedDiffs(func() string { return readOutput(r.job) }))
	}
	if succeeded || report.Stopped != nil || report.GetRolledBack() || r.cmd.Spec.Host {
		return
	}
	output := readOutput(r.job)
	evidence := r.cmd.formatCommandLine() + "\n" + output
	isIrrelevant := func(name string) bool {
		isNamed := containsName(evidence, path.Base(name))
		if !isNamed && (len(report.GetBlocked()) > 0 || strings.TrimSpace(output) == "") {
			return true
		}
		_, reported := runtime.ReportedNames.LoadOrStore(name, true)
		return reported && !isNamed
	}
	report.WithheldEnv = slices.DeleteFunc(slices.Clone(r.cmd.filteredEnv), isIrrelevant)
	report.MaskedFiles = slices.DeleteFunc(r.listMaskedFiles(), func(name string) bool {
		// The broker reports each attempt to read a file, so one that is not named cannot be the cause.
		return r.cmd.confinement.HasBroker && !containsName(evidence, path.Base(name)) || isIrrelevant(name) || slices.ContainsFunc(r.cmd.denials.list(), func(d denial) bool { return d.target == name })
	})
}

// containsName reports whether name occurs in output other than as the end of a longer identifier, as
// .env does in process.env.
func containsName(output, name string) bool {
	matched, _ := regexp.MatchString(`(^|\W)`+regexp.QuoteMeta(name)+`\b`, output)
	return matched
}

// readOutput returns the start and the end of both output streams of j.
func readOutput(j *job.Job) string {
	excerpts, _ := j.Output.ReadFromStart(maxScannedOutputBytes) // unreadable output explains nothing
	return excerpts[job.Stdout].Text + "\n" + excerpts[job.Stderr].Text
}

// reportSpawnError reports a missing or non-executable program with a shell's exit code. It returns any other err.
func (r reporter) reportSpawnError(err error) (proto.Message, error) {
	exitCode, reason := int32(127), "command not found"
	if errors.Is(err, fs.ErrPermission) {
		exitCode, reason = 126, "permission denied"
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if r.cmd.Spec.Argv == nil {
		return nil, api.Errorf(api.Unsupported, "bash cannot be started: %v", err).Next("Install bash, or run a program with `belay run -- PROGRAM`.")
	}
	_, _ = fmt.Fprintf(r.job.Output.Writer(job.Stderr), "belay: %s: %s\n", policy.Quote(r.cmd.Spec.Argv[0]), reason)
	return &api.JobReport{ExitCode: &exitCode, Sandbox: r.formatConfinement()}, nil
}

// reportRunning adds the confinement of a running command, and its denials so far, to report.
func (r reporter) reportRunning(report *api.JobReport) {
	report.Sandbox = r.formatConfinement()
	r.reportDenials(listBlocked(r.job), report, false)
}

func (r reporter) formatConfinement() *api.Confinement {
	return &api.Confinement{Backend: r.cmd.confinement.Backend, Level: r.cmd.confinement.Level(), Unenforced: r.cmd.confinement.Unenforced, DirectReads: r.cmd.directReads.Load() != nil}
}

// listMaskedFiles returns the .env files in the working directory and the first root that the command may not read.
func (r reporter) listMaskedFiles() (masked []string) {
	for _, dir := range slices.Compact([]string{r.cmd.Spec.Dir, r.cmd.call.Workspace.Roots[0]}) {
		entries, _ := disk.ReadDir(dir) // an unreadable directory contributes no names
		for _, entry := range entries {
			if !strings.HasPrefix(entry.Name(), ".env") || entry.IsDir() {
				continue
			}
			if path := filepath.Join(dir, entry.Name()); r.cmd.call.Policy.Sandbox().CheckRead(path).Rule == policy.RuleEnvFile {
				masked = append(masked, r.cmd.call.FormatPath(path))
			}
		}
	}
	return masked
}

// formatPaths formats the first maxDenials of paths.
func (r reporter) formatPaths(paths []string) (names []string) {
	for _, path := range paths[:min(len(paths), maxDenials)] {
		names = append(names, r.cmd.call.FormatPath(path))
	}
	return names
}
