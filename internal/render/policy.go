package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"belay/api"
	"belay/internal/text"
)

// FormatApprovalPrompt returns the full text of an approval request, as shown to the owner.
func FormatApprovalPrompt(approval *api.Approval) string {
	p := new(Page)
	policyRenderer{p}.writeApproval(approval)
	return p.String()
}

func (r policyRenderer) writeApproval(approval *api.Approval) {
	r.writeLine("%s in %s asks to", text.Escape(approval.GetTool()), api.ShowPath(approval.GetRoot()))
	for _, target := range approval.GetTargets() {
		r.writeLine("  %s", r.colorize(bold, text.Escape(target.GetDescription())))
	}
	// A command target's description already contains the command.
	if command := approval.GetCommand(); command != "" && !slices.ContainsFunc(approval.GetTargets(), func(target *api.Target) bool {
		return target.GetKind() == "command" || target.GetKind() == "host-command"
	}) {
		r.writeLine("for the command: %s", text.Escape(command))
	}
	for _, command := range approval.GetMergedCommands() {
		r.writeLine("and the command: %s", text.Escape(command))
	}
	if preview := approval.GetPreview(); preview != "" {
		r.writeLine("It would make this change:")
		for line := range strings.SplitSeq(escapeLines(preview), "\n") {
			r.writeLine("  | %s", line)
		}
	}
	r.writeLine("It asks because %s.", text.Escape(approval.GetReason()))
}

func (r policyRenderer) writeApprovals(reply *api.ListApprovalsResponse) {
	if len(reply.GetApprovals()) == 0 {
		r.writeNote("no approvals are pending")
		return
	}
	for _, approval := range reply.GetApprovals() {
		blockedSuffix := ""
		if approval.GetHeld() {
			blockedSuffix = ", a command is waiting"
		}
		r.writeLine("%s  client %s, session %s, %s%s", r.colorize(yellow, text.Escape(approval.GetId())), text.Escape(approval.GetClient()),
			text.Escape(cmp.Or(approval.GetSession(), "(unnamed)")), formatExpiry(approval.GetExpiresMs()), blockedSuffix)
		r.writeApproval(approval)
		r.writeLine("")
	}
	r.writeNote("decide with `belay approve ID` or `belay deny ID`, or on each in turn with `belay approve`; add --scope session or --scope workspace to make it persistent")
}

func formatExpiry(ms int64) string {
	return "expires in " + time.Until(time.UnixMilli(ms)).Round(time.Second).String()
}

func (r policyRenderer) writeDecision(request *api.AnswerApprovalRequest, reply *api.AnswerApprovalResponse) {
	switch {
	case request.GetAnswer() != "approve":
		r.writeLine("Denied.")
	case reply.GetApproval().GetHeld():
		r.writeLine("Approved. The command resumes.")
	default:
		r.writeLine("Approved. The agent can retry the call.")
	}
}

// Grant formats a grant's permission and scope.
func Grant(grant *api.Grant) string {
	scope := "in " + api.ShowPath(grant.GetRoot())
	switch grant.GetScope() {
	case "config":
		scope = "everywhere, by the config file"
	case "everywhere":
		scope = "everywhere"
	case "once":
		scope = "once, " + scope
	case "session":
		scope = "for one session " + scope
	}
	if client := grant.GetClient(); client != "" && client != "owner" {
		scope += ", for " + text.Escape(client)
	}
	if grant.GetExpiresMs() != 0 {
		scope += ", " + formatExpiry(grant.GetExpiresMs())
	}
	verb := "may"
	if grant.GetDeclined() {
		verb = "may not"
	}
	return fmt.Sprintf("%s %s (%s)", verb, text.Escape(grant.GetTarget().GetDescription()), scope)
}

func (r policyRenderer) writeGrants(grants ...*api.Grant) {
	if len(grants) == 0 {
		r.writeNote("nothing is granted; `belay allow --help` shows how")
	}
	for _, grant := range grants {
		r.writeLine("%s  %s", r.colorize(yellow, fmt.Sprintf("%-12s", text.Escape(cmp.Or(grant.GetId(), "-")))), Grant(grant))
	}
}

func (r policyRenderer) writeAccessReport(request *api.CheckReachRequest, reply *api.CheckReachResponse) {
	if reply.GetPath() != "" {
		r.writeLine("%s", r.colorize(bold, api.ShowPath(reply.GetPath())))
	}
	r.writeAccessDecision("read", reply.GetRead())
	r.writeAccessDecision("write", reply.GetWrite())
	r.writeAccessDecision("command reads", reply.GetCommandRead())
	r.writeAccessDecision("command writes", reply.GetCommandWrite())
	if reply.Connect != nil {
		r.writeLine("%s", r.colorize(bold, text.Escape(request.GetHost())))
		r.writeAccessDecision("connect", reply.GetConnect())
	}
	if !reply.GetLocalEffects() {
		r.writeLine("This call has no local effects.")
		return
	}
	r.writeLabeledList("tier", reply.GetTier())
	r.writeLabeledList("roots", reply.GetRoots()...)
	if commands := reply.GetCommands(); commands != nil {
		r.writeCommandPolicy(commands, request.GetPath()+request.GetHost() == "")
	}
}

func (r policyRenderer) writeAccessDecision(access string, decision *api.Judgement) {
	if decision != nil {
		decisionColor := map[string]color{"allow": green, "ask": yellow, "refuse": red}[decision.GetDecision()]
		r.writeLine("  %-15s %s %s [%s]", access, r.colorize(decisionColor, fmt.Sprintf("%-7s", text.Escape(decision.GetDecision()))), text.Escape(decision.GetReason()), text.Escape(decision.GetRule()))
	}
}

func (r policyRenderer) writeCommandPolicy(commands *api.CheckReachResponse_Commands, includeDirs bool) {
	scope := map[string]string{"sandbox": "run in the sandbox", "host": "run on the host", "nowhere": "cannot run"}[commands.GetWhere()]
	if commands.GetRun().GetDecision() == "ask" {
		scope += ", and each one asks"
	}
	r.writeLabeledList("commands", scope)
	allowed := commands.GetHosts()
	for _, port := range commands.GetPorts() {
		allowed = append(allowed, fmt.Sprint("localhost:", port))
	}
	if commands.GetPackages() {
		allowed = append(allowed, "package registries")
	}
	network := map[string]string{"open": "open", "ask": "hosts ask", "refuse": "hosts are denied"}[commands.GetNetwork()]
	if allowed != nil {
		network = strings.Join(allowed, ", ") + "; other " + network
	}
	r.writeLabeledList("network", network)
	if includeDirs {
		r.writeLabeledList("writable", commands.GetWritable()...)
	}
	r.writeLabeledList("withheld", commands.GetWithheld()...)
	r.writeLabeledList("variables", commands.GetEnvironment()...)
}

// writeLabeledList writes one value per line, with label on the first line.
func (r policyRenderer) writeLabeledList(label string, values ...string) {
	for _, value := range values {
		r.writeLine("%-10s %s", label, text.Escape(value))
		label = ""
	}
}
