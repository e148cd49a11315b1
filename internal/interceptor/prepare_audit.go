package interceptor

import (
	"context"
	"encoding/json"
	"log/slog"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"belay/api"
	"belay/internal/audit"
	"belay/internal/call"
	"belay/internal/schema"
	"belay/internal/server"
)

// prepareAudit marks a call as allowed in its audit record. It rejects a call with effects if the
// audit log is unwritable, and fills in that call's record now, so that the journal can embed it.
func (ch *Chain) prepareAudit(ctx context.Context, c *call.Call, next Handler) error {
	if c.Operation.HasEffects() && !isMaintenanceCall(c) {
		if err := ch.Audit.Ready(); err != nil {
			return reportAuditFailure(err)
		}
	}
	entry := audit.FromContext(ctx)
	entry.SetPathBase(getPathBase(c))
	entry.Update(func(record *api.AuditRecord) {
		record.Decision = audit.Allow
		if c.Operation.HasEffects() {
			describeCall(ctx, record, c)
		}
	})
	return next(ctx, c)
}

// isMaintenanceCall reports whether the owner may need c to recover from a full or
// failing disk. Such a call proceeds, and its audit record is written later.
func isMaintenanceCall(c *call.Call) bool {
	if c.Client == nil || !c.Client.IsOwner() {
		return c.Operation.GetPublic()
	}
	return c.Operation.IsMaintenance(c.Request)
}

// reportAuditFailure logs cause, which names paths in the state directory, and returns an error that omits it.
func reportAuditFailure(cause error) *api.Error {
	slog.Error("the audit cannot be written", "error", cause)
	code := api.IOError
	if api.CodeOf(cause) == api.DiskFull {
		code = api.DiskFull
	}
	return api.Errorf(code, "the call cannot be recorded, because the audit cannot be written").
		Next("Ask the owner to check the disk that contains belay's state directory; the daemon's log has the cause.")
}

// describeCall sets the fields of record that describe the caller and the request.
func describeCall(ctx context.Context, record *api.AuditRecord, c *call.Call) {
	server.RecordPeer(ctx, record, c.Peer)
	record.Rpc, record.Tool, record.Via = string(c.Operation.Method.Name()), c.Operation.GetTool(), c.Via
	record.Session = audit.Text(c.Header.Get(api.HeaderSession))
	if c.Client != nil {
		record.Client = c.Client.ID
	}
	if c.Workspace != nil {
		record.Workspace = c.Workspace.ID
	} else if !c.Operation.GetGlobal() {
		record.Workspace = audit.Text(c.Header.Get(api.HeaderWorkspace)) // the workspace that a denied call requested
	}
	var turn struct{ ID string }
	if header := c.Header.Get(api.HeaderTurn); header != "" && json.Unmarshal([]byte(header), &turn) == nil {
		record.Turn = audit.Text(turn.ID)
	}
	if c.Request != nil {
		request := unwrapRequest(c)
		record.Tool = schema.Of(request).GetTool()
		if rejected, ok := request.(*api.RecordRefusalRequest); ok {
			record.Tool = audit.Text(rejected.GetTool())
		}
		getPathBase(c).DescribeRequest(record, request)
	}
}

// getPathBase returns the zero value for a call that is global, or was rejected before its workspace was resolved.
func getPathBase(c *call.Call) audit.PathBase {
	if c.WorkingDir == "" {
		return audit.PathBase{}
	}
	return audit.PathBase{Root: c.Workspace.Roots[0], WorkingDir: c.WorkingDir}
}

// unwrapRequest returns the tool's request inside the request of a streaming call, or else c.Request.
func unwrapRequest(c *call.Call) proto.Message {
	request := c.Request
	if !c.Operation.IsUnary() {
		request.ProtoReflect().Range(func(_ protoreflect.FieldDescriptor, value protoreflect.Value) bool {
			if inner, ok := value.Interface().(protoreflect.Message); ok && schema.Of(inner.Interface()) != nil {
				request = inner.Interface()
			}
			return true
		})
	}
	return request
}
