package policy

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"belay/api"
)

// Reason returns a clause that explains the decision.
func (d Decision) Reason() string {
	switch d.Rule {
	case RuleNoEffects:
		return "this call has no local effects, since " + d.Entry
	case RuleClient:
		return "this client's policy does not grant " + d.Entry + " on that path"
	case RuleReadOnlyServer:
		return "the server is read-only"
	case RuleTier:
		return "the tier is " + d.Entry
	case RuleTemp:
		return "it is in the session's temporary directory"
	case RuleCaches:
		return "it is in the workspace's caches"
	case RuleControlPlane:
		return "it is part of the control plane (" + d.Entry + ")"
	case RuleGitDir:
		return "file tools never write in a git dir; use run to call Git"
	case RuleAutoExec:
		return "it is an auto-executed path (" + d.Entry + "), which a program outside the sandbox runs later"
	case RuleDenyRead:
		return "it is on the deny-read list (" + d.Entry + ")"
	case RuleEnvFile:
		return "the workspace's .env files and key files may contain secrets"
	case RuleInBounds:
		return "it is in bounds"
	case RuleOutOfBounds:
		return "it is out of bounds"
	case RuleNoProxy:
		return "other hosts are reachable only through the proxy in HTTPS_PROXY and ALL_PROXY"
	case RuleGranted:
		return "the owner granted it"
	case RuleDeclined:
		return "the owner declined it"
	}
	return "it needs the owner's approval"
}

// String returns the action, the subject, the reason and the rule.
func (d Decision) String() string {
	return fmt.Sprintf("%s: %s [rule %s]", strings.TrimSpace(d.Action+" "+QuoteTruncated(d.Subject)), d.Reason(), d.Rule)
}

// QuoteTruncated is Quote for a subject that may be too long for a message.
func QuoteTruncated(subject string) string {
	const maxBytes = 300
	if len(subject) > maxBytes {
		return Quote(strings.ToValidUTF8(subject[:maxBytes], "")) + "..."
	}
	return Quote(subject)
}

// Quote quotes text that contains invalid UTF-8 or unprintable characters, which
// could mislead a reader or control a terminal. It returns other text unchanged.
func Quote(text string) string {
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

// String returns the untruncated description of t that an approval request shows.
func (t Target) String() string {
	name := Quote(t.Name)
	switch t.Kind {
	case AutoExecPath:
		return "write the auto-executed path " + name
	case AutoExecChange:
		return "make one reviewed change to the auto-executed path " + Quote(t.WithoutDigest().Name)
	case ToolEnvFiles:
		return "let file tools read and change this workspace's .env files and key files"
	case CommandEnvFiles:
		return "let commands read and change this workspace's .env files and key files"
	case Variable:
		return "let commands read the secret variable " + name
	case Host:
		return "connect to " + name
	case Port:
		return "connect to port " + name + " on this machine"
	case Packages:
		return "connect to your package registries"
	case Command:
		return "run in the sandbox: " + name
	case HostCommand:
		return "run outside the sandbox, with all your permissions: " + name
	case Push:
		return "push, which undo cannot revert, to " + name
	case ForceUndo:
		return "undo over later changes: " + name
	case PartialSandbox:
		return "run commands in a sandbox that does not enforce: " + name
	case Unrestorable:
		return "run commands although undo cannot restore: " + name
	}
	return string(t.Kind) + " " + name
}

// Err returns nil if d allows the action, and otherwise a PolicyDenied error. A
// caller that can request approval should return NewApprovalError instead.
func (p *Policy) Err(d Decision) error {
	if d.Allowed() {
		return nil
	}
	apiErr := api.Errorf(api.PolicyDenied, "cannot %s.%s", d, p.formatRoots())
	switch {
	case d.Verdict == NeedsApproval:
		return apiErr.Next("Make a separate call for it to request the owner's approval.")
	case d.Target.Kind != "":
		return apiErr.Next(`It cannot be requested, since out_of_bounds is "deny". Do not work around this; tell the owner if you need it.`)
	}
	return apiErr.Next("It cannot be requested. Do not work around this; tell the owner if you need it.")
}

// NewNoEffectsError denies operation to a call that has no local effects. It
// returns nil if reason is empty.
func NewNoEffectsError(operation, reason string) error {
	if reason == "" {
		return nil
	}
	p := Policy{NoEffectsReason: reason}
	return p.Err(deny(RuleNoEffects, reason).withAction("call", operation))
}

// NewApprovalError returns the error of a call that needs the approval request id.
func (p *Policy) NewApprovalError(id string, decisions []Decision) *api.Error {
	more := ""
	if len(decisions) > 1 {
		more = fmt.Sprintf(", and %d more", len(decisions)-1)
	}
	apiErr := api.Errorf(api.ApprovalRequired, "approval %s is needed to %s%s.%s", id, decisions[0], more, p.formatRoots())
	apiErr.ApprovalId = &id
	return apiErr.Next("Ask the owner to run `belay approve %s`, then make the same call again.", id)
}

func (p *Policy) formatRoots() string {
	if p.NoEffectsReason != "" {
		return ""
	}
	return " Workspace roots: " + Quote(strings.Join(p.Roots, ", "))
}
