package agent

import (
	"context"
	"os"
	"strings"

	"belay/api"
	"belay/internal/policy"
)

// A Verdict is the outcome of a check of a native tool call.
type Verdict int

// The verdicts. The zero value fails closed.
const (
	// Deny blocks the call.
	Deny Verdict = iota
	// Ask requires the user's confirmation in the client's own dialog.
	Ask
	// Allow means that belay's policy permits the call. The client's permission rules still apply.
	Allow
)

// A Decision is belay's response to a native tool call.
type Decision struct {
	Verdict Verdict
	// Reason explains a verdict other than Allow, to the model or the user.
	Reason string
	// Redirect, if set, is the path that the tool must use instead of the first one that it named: commands see
	// the session's temporary directory at /tmp. A client that cannot replace the path must deny the call, and
	// name Redirect in the reason.
	Redirect string
}

// newDenial returns the decision for a call that failed with err.
func newDenial(err error) Decision { return Decision{Reason: DescribeError(err)} }

// DescribeError returns the message for a model whose tool call failed with err.
func DescribeError(err error) string {
	failure := api.AsError(err)
	return strings.TrimSpace("belay: " + failure.GetMessage() + ". " + failure.GetNextAction())
}

// findRedirect returns resolved, which the daemon encoded, unless it is the real path of requested.
func findRedirect(requested, resolved string) string {
	resolved = api.DecodePath(resolved)
	if realPath, err := policy.RealPath(requested); err == nil && realPath == resolved {
		return ""
	}
	return resolved
}

// CheckRead decides whether a native tool may read or list the absolute path. Unless the client canPrompt, the
// verdict is never Ask: belay requests the approval itself.
func (s *Session) CheckRead(ctx context.Context, path string, canPrompt bool) Decision {
	reply, err := s.Daemon.CheckReach(ctx, &api.CheckReachRequest{Path: api.EncodePath(path), Scan: true})
	if err != nil {
		return newDenial(err)
	}
	if reply.GetNeedsMasking() {
		return Decision{Reason: "belay: " + api.ShowPath(reply.GetPath()) + " may contain a secret, which this tool cannot mask. Read and change it in the shell."}
	}
	read := reply.GetRead()
	decision := Decision{Verdict: Allow, Redirect: findRedirect(path, reply.GetPath())}
	// Outside the workspace, a native tool may read what the shell may.
	if read.GetDecision() == "allow" || read.GetRule() == string(policy.RuleOutOfBounds) && reply.GetCommandRead().GetDecision() == "allow" {
		return decision
	}
	if read.GetDecision() == "ask" && canPrompt {
		decision.Verdict, decision.Reason = Ask, "belay: reading "+api.ShowPath(reply.GetPath())+" needs your approval: "+read.GetReason()
		return decision
	}
	// A real read requests the approval, consumes the grant, and puts a denial in the audit log.
	defer s.AnnounceApprovals(ctx)()
	_, err = s.Daemon.ReadFile(ctx, &api.ReadFileRequest{Path: reply.GetPath(), Limit: 1})
	if code := api.CodeOf(err); err != nil && code != api.IsDirectory && code != api.InvalidEncoding {
		return newDenial(err)
	}
	return decision
}

// MayBecomeSecret reports whether the policy can deny reading the absolute path after a tool has written it.
func (s *Session) MayBecomeSecret(ctx context.Context, path string) bool {
	if policy.DependsOnContent(path) {
		return true
	}
	if _, err := os.Lstat(path); err == nil {
		return false // BeginEdit requires the permission to read an existing file
	}
	reply, _ := s.Daemon.CheckReach(ctx, &api.CheckReachRequest{Path: api.EncodePath(path)}) // BeginEdit reports the error
	return reply.GetRead().GetRule() == string(policy.RuleDenyRead)
}

// CheckSearch decides whether a native tool may search the contents of the absolute path. It denies a directory,
// because the tool would not skip the files in it that the policy protects.
func (s *Session) CheckSearch(ctx context.Context, path string, canPrompt bool) Decision {
	decision := s.CheckRead(ctx, path, canPrompt)
	if decision.Redirect != "" {
		path = decision.Redirect
	}
	if info, err := os.Stat(path); decision.Verdict != Deny && err == nil && info.IsDir() {
		return Decision{Reason: "belay: this tool cannot apply the read policy to a directory. Use belay's grep tool, or grep in the shell."}
	}
	return decision
}

// BeginEdit decides whether a native tool may make the changes in request and, unless the verdict is Deny, makes
// the old contents durable. [Session.EndEdit] should follow. The paths must be absolute. request.CallId is the
// client's identifier of the tool call, which must be unique within the session.
func (s *Session) BeginEdit(ctx context.Context, request *api.BeginEditRequest) Decision {
	defer s.AnnounceApprovals(ctx)()
	reply, err := s.Daemon.BeginEdit(ctx, request)
	if err != nil {
		return newDenial(err)
	}
	decision := Decision{Verdict: Allow, Redirect: findRedirect(api.DecodePath(request.GetFiles()[0].GetPath()), reply.GetPaths()[0])}
	if reply.GetPrompt() != "" {
		decision.Verdict, decision.Reason = Ask, "belay: "+reply.GetPrompt()
	}
	return decision
}

// RejectRedirects returns an error if a file needs a [Decision.Redirect], for a tool whose paths cannot be replaced.
func (s *Session) RejectRedirects(ctx context.Context, files []*api.FileEdit) error {
	for _, file := range files {
		reply, err := s.Daemon.CheckReach(ctx, &api.CheckReachRequest{Path: file.GetPath()})
		if err != nil {
			return err
		}
		if redirect := findRedirect(api.DecodePath(file.GetPath()), reply.GetPath()); redirect != "" {
			return api.Errorf(api.InvalidArgument, "%s is a path in the sandbox", file.GetPath()).Next("Use %s instead.", api.ShowPath(redirect))
		}
	}
	return nil
}

// EndEdit records or discards an edit that BeginEdit allowed.
func (s *Session) EndEdit(ctx context.Context, request *api.EndEditRequest) error {
	_, err := s.Daemon.EndEdit(ctx, request)
	return err
}
