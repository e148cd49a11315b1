package files

import (
	"context"
	"iter"

	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/batch"
	"belay/internal/call"
	"belay/internal/changeset"
	"belay/internal/history"
	"belay/internal/job"
	"belay/internal/policy"
)

// batchRefPrefix distinguishes a reference to a batch's items from the id of a stored result.
const batchRefPrefix = "batch:"

// RunBatch copies, moves and removes paths. It continues as a job if the caller's deadline is near.
func (s *Service) RunBatch(ctx context.Context, req *api.RunBatchRequest) (*api.RunBatchResponse, error) {
	c := call.FromContext(ctx)
	request, err := s.parseBatchRequest(c, req)
	if err != nil {
		return nil, err
	}
	resp, err := s.Supervisor.RunJob(ctx, c, "batch "+request.ID, func(ctx context.Context, j *job.Job) (proto.Message, error) {
		return s.executeBatch(ctx, c, req, request, j.SetProgress)
	})
	if err != nil {
		return nil, err
	} else if resp == nil {
		return &api.RunBatchResponse{CallId: c.ID, Id: request.ID, DetailsRef: batchRefPrefix + request.ID, JobId: c.ID, DryRun: req.GetDryRun()}, nil
	}
	return resp.(*api.RunBatchResponse), nil
}

func (s *Service) executeBatch(ctx context.Context, c *call.Call, req *api.RunBatchRequest, request batch.Request, setProgress func(string)) (*api.RunBatchResponse, error) {
	engine, err := c.Workspace.Batches()
	if err != nil {
		return nil, err
	}
	authorize := func(accesses iter.Seq[batch.Access]) error { return s.authorizeBatch(ctx, c, accesses) }
	options := batch.Options{Authorize: authorize, Umask: c.Umask, FoldCase: c.Policy.FoldCase, Progress: setProgress}
	options.AuthorizeUnrestorable = func(paths []string) error { return s.Authorizer.AuthorizeUnrestorable(ctx, c, paths) }
	if req.GetAction() != "plan" {
		options.Call = c.Recording
	}
	openBatch := engine.Prepare
	if req.GetAction() == "resume" {
		openBatch = engine.Reopen
	}
	b, err := openBatch(ctx, request, options)
	if err != nil {
		return nil, err
	}
	defer b.Close()
	switch {
	case req.GetDryRun():
		resp := formatBatch(c, b.Manifest, b.Preview())
		resp.DryRun = true
		if req.GetAction() != "resume" {
			resp.Id, resp.DetailsRef = "", ""
		}
		return resp, nil
	case req.GetAction() == "plan":
		return formatBatch(c, b.Manifest, history.Step{}), b.Save()
	}
	step, err := b.Run(ctx)
	resp := formatBatch(c, b.Manifest, step)
	failure := api.AsError(err)
	if failure == nil {
		failure = b.IncompleteError()
	}
	if failure != nil {
		return nil, failure.WithEffect(b.Effect()).WithData(resp)
	}
	return resp, nil
}

// authorizeBatch authorizes all accesses of a batch, with at most one approval request.
func (s *Service) authorizeBatch(ctx context.Context, c *call.Call, accesses iter.Seq[batch.Access]) error {
	decisions, err := c.Policy.CheckBatch(func(yield func(policy.BatchAccess) bool) {
		for access := range accesses {
			item := access.Item
			if !yield(policy.BatchAccess{
				Required: access.Permission, Path: access.Path, Mode: access.Mode,
				Source: string(item.Path), Destination: string(item.To), IsMove: item.Op == batch.Move, IsRemove: item.Op == batch.Remove,
			}) {
				return
			}
		}
	})
	if err != nil {
		return err
	}
	return s.Authorizer.Authorize(ctx, c, decisions...)
}

func formatBatch(c *call.Call, manifest *batch.Manifest, step history.Step) *api.RunBatchResponse {
	resp := &api.RunBatchResponse{
		CallId: c.ID, Id: manifest.ID, DetailsRef: batchRefPrefix + manifest.ID, Counts: map[string]int32{},
		Changed: changeset.FormatChanges(c, step.Changes), Uncovered: changeset.FormatUnrestorable(c, step.Unrestorable),
	}
	for _, item := range manifest.Items {
		resp.Items = append(resp.Items, formatBatchItem(c, item))
		resp.Counts[string(item.State)]++
	}
	return resp
}

func formatBatchItem(c *call.Call, item batch.Item) *api.BatchItem {
	row := &api.BatchItem{Op: string(item.Op), Path: c.FormatPath(string(item.Path)), State: string(item.State), Entries: int32(item.Entries), Bytes: item.Bytes}
	if item.To != "" {
		row.To = c.FormatPath(string(item.To))
	}
	if item.Code != "" {
		row.Code, row.Error = new(string(item.Code)), new(item.Error)
	}
	return row
}
