package render

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"belay/api"
	"belay/internal/audit"
	"belay/internal/text"
)

func (r adminRenderer) writeAuditRecords(request *api.QueryAuditRequest, reply *api.QueryAuditResponse) {
	for _, record := range reply.GetRecords() {
		outcome := r.colorize(green, record.GetStatus())
		if record.GetCode() != "" {
			outcome = r.colorize(red, text.Escape(record.GetCode()))
		} else if record.GetDecision() == audit.Deny {
			outcome = r.colorize(red, "denied")
		}
		r.writeLine("%s %s %s %s %s %s%s", r.colorize(dim, strconv.FormatInt(record.GetSequence(), 10)), text.Escape(record.GetTime()),
			r.colorize(magenta, text.Escape(quoteIfNeeded(cmp.Or(record.GetSession(), "-")))),
			r.colorize(cyan, text.Escape(cmp.Or(record.GetClient(), "("+record.GetPeer()+")"))),
			r.colorize(bold, text.Escape(cmp.Or(record.GetTool(), record.GetRpc()))), outcome, text.Escape(formatRecordDetails(record, request.GetPath())))
	}
	for _, problem := range reply.GetProblems() {
		r.writeNote("%s", describeProblem(problem))
	}
	if reply.GetMore() {
		r.writeNote("more: --cursor %s", text.Escape(reply.GetCursor()))
	}
}

// formatRecordDetails formats a record's paths, arguments and flags. It quotes caller-supplied values so that
// they cannot be mistaken for other fields. The paths that match pathFilter come first.
func formatRecordDetails(record *api.AuditRecord, pathFilter string) string {
	var parts, matching, others []string
	seen := map[string]bool{}
	for _, path := range slices.Concat(record.GetPaths(), record.GetChanged()) {
		switch {
		case seen[path]:
		case strings.Contains(path, pathFilter), strings.HasSuffix(pathFilter, "/"+path):
			matching = append(matching, path)
		default:
			others = append(others, path)
		}
		seen[path] = true
	}
	for i, path := range slices.Concat(matching, others) {
		if i == maxListedPaths {
			parts = append(parts, "[more paths]")
			break
		}
		parts = append(parts, quoteIfNeeded(path))
	}
	named := map[string]string{"call": record.GetCallId(), "evidence": record.GetEvidenceId()}
	if record.ExitCode != nil {
		named["exit"] = strconv.Itoa(int(record.GetExitCode()))
	}
	for _, values := range []map[string]string{record.GetArguments(), named} {
		start := len(parts)
		for name, value := range values {
			if value != "" {
				parts = append(parts, name+"="+quoteIfNeeded(value))
			}
		}
		slices.Sort(parts[start:])
	}
	for _, blocked := range record.GetBlocked() {
		parts = append(parts, "blocked="+quoteIfNeeded(blocked))
	}
	for _, flag := range record.GetFlags() {
		parts = append(parts, "["+flag+"]")
	}
	return strings.Join(append([]string{""}, parts...), " ")
}

func quoteIfNeeded(s string) string {
	if q := strconv.Quote(s); strings.ContainsAny(s, " =[") || len(q) != len(s)+len(`""`) {
		return q
	}
	return s
}

func (r adminRenderer) writeAuditReport(reply *api.VerifyAuditResponse) {
	for _, problem := range reply.GetProblems() {
		r.writeLine("%s", describeProblem(problem))
	}
	status := map[string]string{
		audit.Valid:          r.colorize(green, "ok"),
		audit.IncompleteTail: r.colorize(yellow, "the chain is valid, but a crash truncated the last write"),
		audit.Integrity:      r.colorize(red, "FAILED"),
	}[reply.GetResult()]
	r.writeLine("%s: %s in %s", status, pluralize(reply.GetRecords(), "record"), pluralize(reply.GetSegments(), "segment"))
	if reply.GetHead() != "" {
		r.writeLine("head %s", text.Escape(reply.GetHead()))
	}
}

func describeProblem(problem *api.AuditProblem) string {
	parts := slices.DeleteFunc([]string{problem.GetKind(), problem.GetSegment(), problem.GetDetail()}, func(s string) bool { return s == "" })
	return text.Escape(strings.Join(parts, ": "))
}
