package cli

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/audit"
	"belay/internal/disk"
	"belay/internal/policy"
	"belay/internal/schema"
	"belay/internal/workspace"
)

func (c auditCommands) newAuditCommand() *cobra.Command {
	return newCommandGroup("audit", "Query and verify the audit log",
		c.newAuditQueryCommand(), c.newAuditVerifyCommand(), c.newAuditDecodeCommand(), c.newAuditEvidenceCommand())
}

func (c auditCommands) newAuditQueryCommand() *cobra.Command {
	request := new(api.QueryAuditRequest)
	b := c.bind("query", request)
	b.send = func(ctx context.Context) error {
		if err := c.applyQueryFilters(ctx, request); err != nil {
			return err
		}
		if c.out.json || request.GetLimit() != 0 {
			return c.out.print(ctx, request)
		}
		setMaxLimit(request)
		for {
			outcome := c.conn.call(ctx, request)
			page, _ := outcome.Reply.(*api.QueryAuditResponse)
			more := page.GetMore()
			if more {
				request.Cursor, page.More = page.GetCursor(), false // suppresses the cursor hint
			}
			if err := c.out.printOutcome(request, outcome); err != nil || !more {
				return err
			}
		}
	}
	return b.Command
}

// applyQueryFilters turns --workspace and --session into filters, and makes a --path that starts with ./ or
// ../ absolute. BELAY_WORKSPACE and BELAY_SESSION are ignored,
// so that a variable exported for other commands cannot hide records.
func (c auditCommands) applyQueryFilters(ctx context.Context, request *api.QueryAuditRequest) (err error) {
	if c.conn.workspaces != nil && request.GetWorkspaceId() != "" || c.conn.session != "" && request.GetSessionId() != "" {
		return usagef("pass --workspace or --workspace-id, and --session or --session-id, but not both of a pair")
	}
	if first, _, found := strings.Cut(filepath.ToSlash(request.GetPath()), "/"); found && (first == "." || first == "..") {
		dirs, err := resolveDirs([]string{"."})
		if err != nil {
			return err
		}
		request.Path = filepath.Join(dirs[0], request.GetPath())
	}
	request.SessionId = cmp.Or(request.GetSessionId(), c.conn.session)
	if c.conn.workspaces != nil {
		request.WorkspaceId, err = c.conn.resolveWorkspaceID(ctx)
	}
	return err
}

// resolveWorkspaceID returns the workspace ID of the --workspace roots. Only the daemon can resolve their real
// paths.
func (c *connection) resolveWorkspaceID(ctx context.Context) (string, error) {
	outcome := c.call(ctx, &api.ValidateWorkspacePathsRequest{Paths: workspace.EncodePaths(c.listRoots())})
	if outcome.Error != nil {
		return "", outcome.Error
	}
	var roots []string
	for _, result := range outcome.Reply.(*api.ValidateWorkspacePathsResponse).GetPaths() {
		if !result.GetValid() {
			return "", api.Errorf(api.InvalidArgument, "%s", result.GetReason()).Next("Name the workspace's root, or pass --workspace-id.")
		}
		if root := api.DecodePath(result.GetRealPath()); !slices.Contains(roots, root) {
			roots = append(roots, root)
		}
	}
	return workspace.ComputeID(roots...), nil
}

func (c auditCommands) newAuditVerifyCommand() *cobra.Command {
	request := new(api.VerifyAuditRequest)
	b := c.bind("verify", request)
	dir := b.Flags().String("dir", "", "check the segments in this `directory`, such as a backup's, without a daemon")
	b.send = func(ctx context.Context) error {
		var outcome schema.Outcome
		if *dir == "" {
			outcome = c.conn.call(ctx, request)
		} else if dirs, err := resolveDirs([]string{*dir}); err != nil {
			return err
		} else {
			outcome = schema.NewOutcome(audit.Verify(ctx, dirs[0], request))
		}
		err := c.out.printOutcome(request, outcome)
		if report, _ := outcome.Reply.(*api.VerifyAuditResponse); err == nil && report.GetResult() == audit.Integrity {
			return exitFailure
		}
		return err
	}
	return b.Command
}

func (c auditCommands) newAuditDecodeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "decode FILE",
		Short: "Print the original bytes of an audit segment or an evidence object",
		Long: "Print the original bytes of an audit segment or an evidence object, compressed or not.\n" +
			"This needs no daemon. With --server, FILE is the name of one of that daemon's files.",
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if !c.conn.isLocal() {
				return c.out.printBytes(command.Context(), &api.DecodeAuditRequest{Name: args[0]})
			}
			stored, err := readAuditFile(args[0])
			if err != nil {
				return err
			}
			data, decodeErr := audit.Decode(stored)
			if _, err := os.Stdout.Write(data); err != nil || decodeErr == nil {
				return err
			}
			return api.Errorf(api.CorruptState, "%s: %v", args[0], decodeErr).Next("Run `belay audit verify`.")
		},
	}
}

func readAuditFile(name string) (stored []byte, err error) {
	if name, err = filepath.Abs(name); err == nil {
		name, err = policy.RealPath(name)
	}
	if err == nil {
		stored, _, err = disk.ReadFile(name, audit.MaxFileBytes)
	}
	return stored, err
}

func (c auditCommands) newAuditEvidenceCommand() *cobra.Command {
	request := new(api.GetEvidenceRequest)
	b := c.bind("evidence", request)
	decode := b.Flags().Bool("decode", false, "print the reply as an outcome in JSON, instead of its bytes")
	b.send = func(ctx context.Context) error {
		if !*decode {
			return c.out.printBytes(ctx, request)
		}
		outcome := c.conn.call(ctx, request)
		if outcome.Error != nil {
			return outcome.Error
		}
		recorded, err := decodeEvidence(outcome.Reply.(*api.GetEvidenceResponse))
		if err == nil {
			_, err = os.Stdout.Write(append(recorded.JSON(), '\n'))
		}
		return err
	}
	return b.Command
}

// decodeEvidence unmarshals a stored response with the codec that its receipt names.
func decodeEvidence(evidence *api.GetEvidenceResponse) (schema.Outcome, error) {
	receipt, unmarshal := evidence.GetReceipt(), proto.Unmarshal
	if receipt.GetReplyCodec() == "json" {
		unmarshal = protojson.Unmarshal
	}
	if receipt.GetCode() != "" {
		failure := new(api.Error)
		err := unmarshal(evidence.GetData(), failure)
		return schema.NewOutcome(nil, failure), err
	}
	tools, err := schema.SelectOperations(schema.ListTools(), receipt.GetTool())
	if err != nil {
		return schema.Outcome{}, err
	}
	reply := tools[0].NewResponse()
	return schema.NewOutcome(reply, nil), unmarshal(evidence.GetData(), reply)
}

// printBytes sends request and prints only the data field of the response.
func (p *printer) printBytes(ctx context.Context, request proto.Message) error {
	outcome := p.conn.call(ctx, request)
	if p.json || outcome.Error != nil {
		return p.printOutcome(request, outcome)
	}
	_, err := os.Stdout.Write(outcome.Reply.(interface{ GetData() []byte }).GetData())
	return err
}
