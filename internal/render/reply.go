package render

import (
	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/schema"
	"belay/internal/text"
)

// Each renderer formats the responses of one group of operations into a Page.
type (
	fileRenderer    struct{ *Page } // read, view_image, stat and the edit tools
	searchRenderer  struct{ *Page } // list, glob, grep, index
	jobRenderer     struct{ *Page } // run, job, batch, run_code, result
	historyRenderer struct{ *Page } // history, undo, prune
	reviewRenderer  struct{ *Page } // diff, checkpoint, sessions
	policyRenderer  struct{ *Page } // why, approvals, grants
	adminRenderer   struct{ *Page } // health, pairing, audit
)

// writeReply dispatches reply to the renderer for its type.
func (p *Page) writeReply(request, reply proto.Message) {
	switch reply := reply.(type) {
	case *api.ReadFileResponse:
		fileRenderer{p}.writeRead(reply)
	case *api.ViewImageResponse:
		fileRenderer{p}.writeImageInfo(reply)
	case *api.WriteFileResponse:
		fileRenderer{p}.writeFileWrite(reply)
	case *api.UploadFileResponse:
		p.writeChanges(reply.GetChanged())
		p.writeNote("%s, call %s", pluralize(reply.GetBytes(), "byte"), text.Escape(reply.GetCallId()))
	case *api.EditFileResponse:
		fileRenderer{p}.writeEdit(reply)
	case *api.PatchFileResponse:
		fileRenderer{p}.writeEditSummary(reply)
	case *api.ReplaceTextResponse:
		fileRenderer{p}.writeReplace(reply)
	case *api.JobReport:
		jobRenderer{p}.writeJob(request, reply)
	case *api.RunBatchResponse:
		jobRenderer{p}.writeBatch(reply)
	case *api.BrowseProjectResponse:
		searchRenderer{p}.writeList(request.(*api.BrowseProjectRequest), reply)
	case *api.GlobResponse:
		searchRenderer{p}.writeGlob(request.(*api.GlobRequest), reply)
	case *api.GrepResponse:
		searchRenderer{p}.writeGrep(request.(*api.GrepRequest), reply)
	case *api.IndexWorkspaceResponse:
		searchRenderer{p}.writeIndexStatus(reply)
	case *api.StatFileResponse:
		fileRenderer{p}.writeStat(reply)
	case *api.ListWorkspacesResponse:
		adminRenderer{p}.writeWorkspaces(reply)
	case *api.DeleteWorkspaceResponse:
		p.writeRemovedWorkspace(reply.GetWorkspace(), false)
	case *api.HealthResponse:
		adminRenderer{p}.writeHealth(reply)
	case *api.ManageResultResponse:
		jobRenderer{p}.writeResult(request.(*api.ManageResultRequest), reply)
	case *api.RunCodeResponse:
		jobRenderer{p}.writeScriptResult(reply)
	case *api.LoadSdkResponse:
		p.Body.WriteString(reply.GetDeclarations())
	case *api.CheckReachResponse:
		policyRenderer{p}.writeAccessReport(request.(*api.CheckReachRequest), reply)
	case *api.ListApprovalsResponse:
		policyRenderer{p}.writeApprovals(reply)
	case *api.AnswerApprovalResponse:
		policyRenderer{p}.writeDecision(request.(*api.AnswerApprovalRequest), reply)
	case *api.ListGrantsResponse:
		policyRenderer{p}.writeGrants(reply.GetGrants()...)
	case *api.AddGrantResponse:
		policyRenderer{p}.writeGrants(reply.GetGrant())
	case *api.RemoveGrantResponse:
		p.writeLine("Removed: %s", Grant(reply.GetGrant()))
	case *api.ListPairingsResponse:
		adminRenderer{p}.writePairings(reply)
	case *api.ApprovePairingResponse:
		adminRenderer{p}.writePairingToken(reply)
	case *api.RevokePairingResponse:
		adminRenderer{p}.writePairing(reply.GetPairing())
	case *api.QueryAuditResponse:
		query, _ := request.(*api.QueryAuditRequest)
		adminRenderer{p}.writeAuditRecords(query, reply)
	case *api.VerifyAuditResponse:
		adminRenderer{p}.writeAuditReport(reply)
	case *api.ListCallsResponse:
		historyRenderer{p}.writeHistory(request.(*api.ListCallsRequest), reply)
	case *api.GetDiffResponse:
		reviewRenderer{p}.writeNetDiff(request.(*api.GetDiffRequest), reply)
	case *api.CreateCheckpointResponse:
		reviewRenderer{p}.writeCheckpoint(reply)
	case *api.ListSessionsResponse:
		reviewRenderer{p}.writeSessions(reply)
	case *api.UndoReport:
		undoRequest, _ := request.(*api.RevertCallRequest)
		historyRenderer{p}.writeUndo(undoRequest, reply)
	case *api.DeleteCallHistoryResponse:
		historyRenderer{p}.writePrune(request.(*api.DeleteCallHistoryRequest), reply)
	default:
		p.writeFields(reply)
	}
}

// writeFields is the fallback format: one line for each populated field.
func (p *Page) writeFields(reply proto.Message) {
	message := reply.ProtoReflect()
	for _, field := range schema.ListFields(message.Descriptor()) {
		if !message.Has(field.FieldDescriptor) || field.IsMap() {
			continue
		}
		value := message.Get(field.FieldDescriptor)
		if !field.IsList() {
			p.writeLine("%s: %s", field.Name(), text.Escape(string(field.EncodeValue(value))))
			continue
		}
		p.writeLine("%s:", field.Name())
		for i := range value.List().Len() {
			p.writeLine("  %s", text.Escape(string(field.EncodeValue(value.List().Get(i)))))
		}
	}
}
