package command

import (
	"path/filepath"
	"slices"

	"belay/internal/job"
	"belay/internal/policy"
	"belay/internal/text"
)

// listSearchDenials returns the denied reads of j's search programs that may create an approval request. It records
// the others: secret files that the command line does not name. A grant would put their content in every search result.
func (cmd *Command) listSearchDenials(j *job.Job, succeeded bool) []policy.Decision {
	var decisions []policy.Decision
	if attempt := cmd.directReads.Load(); attempt != nil {
		decisions = attempt.ListDenied()
	}
	if process := j.Started(); process != nil {
		for _, d := range process.Denials() {
			if d.IsProbe && d.Rule == policy.RuleEnvFile {
				decisions = append(decisions, d.Decision)
			}
		}
	}
	if commandLine := cmd.formatCommandLine(); !succeeded && containsName(commandLine, "git") && containsName(commandLine, "diff") {
		return decisions // Git stops at the first file that it cannot read
	}
	return slices.DeleteFunc(decisions, func(d policy.Decision) bool {
		if d.Rule != policy.RuleEnvFile || containsName(cmd.formatCommandLine(), filepath.Base(d.Subject)) {
			return false
		}
		skipped := denial{access: "read", target: cmd.call.FormatPath(d.Subject), reason: text.EscapeInvalid(d.Reason())}
		if !succeeded {
			skipped.nextAction = "The other files were read. To request this one, name it in a command."
		}
		cmd.denials.add(skipped)
		return true
	})
}
