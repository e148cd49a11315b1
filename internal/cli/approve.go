package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"belay/api"
	"belay/internal/render"
)

func (c permissionCommands) newWhyCommand() *cobra.Command {
	request := new(api.CheckReachRequest)
	b := c.bind("why", request)
	b.Example = "  belay why ~/.aws/credentials\n  belay why --host example.com\n  belay why --environment"
	_ = b.Flags().MarkHidden("client-environment") // bind has just defined the flag
	b.send = func(ctx context.Context) error {
		if request.GetEnvironment() {
			request.ClientEnvironment = c.conn.buildEnvironment()
		}
		return c.out.print(ctx, request)
	}
	return b.Command
}

func (c permissionCommands) newApprovalsCommand() *cobra.Command {
	return c.bind("approvals", new(api.ListApprovalsRequest)).Command
}

func (c permissionCommands) newApproveCommand() *cobra.Command {
	request := &api.AnswerApprovalRequest{Answer: "approve"}
	command := c.newDecisionCommand("approve [ID]", "Approve a pending approval request after confirming on the terminal, or review them all", request)
	command.Args = cobra.MaximumNArgs(1)
	command.RunE = func(command *cobra.Command, args []string) error {
		if request.GetScope() != "" && describeScope(request.GetScope()) == "" {
			return usagef("--scope must be once, session or workspace")
		}
		if len(args) == 0 {
			return c.reviewApprovals(command.Context(), request.GetScope())
		}
		request.Id = args[0]
		if err := c.confirmApproval(command.Context(), request); err != nil {
			return err
		}
		return c.out.print(command.Context(), request)
	}
	return command
}

func (c permissionCommands) newDenyCommand() *cobra.Command {
	request := &api.AnswerApprovalRequest{Answer: "deny"}
	command := c.newDecisionCommand("deny ID", "Deny a pending approval request", request)
	command.Args = cobra.ExactArgs(1)
	command.RunE = func(command *cobra.Command, args []string) error {
		request.Id = args[0]
		return c.out.print(command.Context(), request)
	}
	return command
}

func (c permissionCommands) newDecisionCommand(use, short string, request *api.AnswerApprovalRequest) *cobra.Command {
	command := &cobra.Command{Use: use, Short: short, ValidArgsFunction: c.conn.completeApproval}
	command.Flags().StringVar(&request.Scope, "scope", "", "scope of the decision: once, session or workspace")
	c.help.completeChoices(command, "scope", "once", "session", "workspace")
	return command
}

// describeScope returns the words for scope in a prompt, or "" if it is invalid.
func describeScope(scope string) string {
	return map[string]string{"once": "once", "session": "for this session", "workspace": "for this workspace"}[scope]
}

func (c permissionCommands) listApprovals(ctx context.Context, id string) ([]*api.Approval, error) {
	outcome := c.conn.call(ctx, &api.ListApprovalsRequest{Id: id})
	if outcome.Error != nil {
		return nil, outcome.Error
	}
	return outcome.Reply.(*api.ListApprovalsResponse).GetApprovals(), nil
}

func (c permissionCommands) confirmApproval(ctx context.Context, request *api.AnswerApprovalRequest) error {
	pending, err := c.listApprovals(ctx, request.GetId())
	if err != nil {
		return err
	}
	i := slices.IndexFunc(pending, func(approval *api.Approval) bool { return approval.GetId() == request.GetId() })
	if i < 0 {
		return api.NoApproval(request.GetId())
	}
	request.Scope = cmp.Or(request.GetScope(), pending[i].GetUsualScope())
	return confirmOnTerminal(render.FormatApprovalPrompt(pending[i]) + "\nApprove " + describeScope(request.GetScope()) + "?")
}

// reviewApprovals prompts for each request that is pending when it starts. An empty scope selects
// each request's default.
func (c permissionCommands) reviewApprovals(ctx context.Context, scope string) error {
	pending, err := c.listApprovals(ctx, "")
	if err != nil {
		return err
	}
	if len(pending) == 0 {
		return c.out.print(ctx, new(api.ListApprovalsRequest))
	}
	for i, approval := range pending {
		if _, err := c.listApprovals(ctx, approval.GetId()); api.CodeOf(err) == api.NotFound {
			continue // an earlier decision has covered it
		}
		request := &api.AnswerApprovalRequest{Id: approval.GetId(), Answer: "approve", Scope: cmp.Or(scope, approval.GetUsualScope())}
		answer, err := promptOwner(fmt.Sprintf("\n[%d of %d] %s\nApprove %s? [y]es, for the [s]ession, for the [w]orkspace, [d]eny, [q]uit, or Enter to skip:",
			i+1, len(pending), render.FormatApprovalPrompt(approval), describeScope(request.GetScope())))
		if err != nil {
			return err
		}
		switch answer {
		case "y", "yes":
		case "s", "session":
			request.Scope = "session"
		case "w", "workspace":
			request.Scope = "workspace"
		case "d", "deny":
			request.Answer, request.Scope = "deny", scope
		case "q", "quit":
			return nil
		default:
			continue
		}
		if err := c.out.print(ctx, request); err != nil {
			return err
		}
	}
	return nil
}

// confirmOnTerminal prompts on the terminal and returns nil if the user enters yes.
func confirmOnTerminal(prompt string) error {
	answer, err := promptOwner(prompt + " [y/N]")
	if err == nil && answer != "y" && answer != "yes" {
		fmt.Fprintln(os.Stderr, "Nothing was granted.")
		return exitFailure
	}
	return err
}

// promptOwner returns the line that the user enters on the terminal, in lower case. No flag skips the
// prompt: an agent with its own shell would pass it as soon as an error message named the command.
func promptOwner(prompt string) (string, error) {
	if !isTerminal(os.Stdin) {
		return "", api.Errorf(api.PolicyDenied, "only the owner can grant this, and must confirm it on a terminal").
			Next("Ask the owner to run the command. A script puts its grants in the config file, under [allow].")
	}
	fmt.Fprint(os.Stderr, prompt+" ")
	line, _ := bufio.NewReader(os.Stdin).ReadString('\n') // a terminal delivers one line per read
	return strings.ToLower(strings.TrimSpace(line)), nil
}
