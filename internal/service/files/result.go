package files

import (
	"cmp"
	"context"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"

	"belay/api"
	"belay/internal/call"
	"belay/internal/page"
	"belay/internal/policy"
	"belay/internal/schema"
)

// ManageResult stores rows for the session, pages through them, or releases them.
func (s *Service) ManageResult(ctx context.Context, req *api.ManageResultRequest) (*api.ManageResultResponse, error) {
	c := call.FromContext(ctx)
	if err := c.CheckLocalEffects(); err != nil {
		return nil, err
	}
	switch {
	case req.GetAction() == "put":
		return s.putResult(c, req.GetItems())
	case req.GetId() == "":
		return nil, api.Errorf(api.InvalidArgument, "%s needs an id", req.GetAction())
	case req.GetAction() == "release":
		return &api.ManageResultResponse{Id: req.GetId()}, s.Results.Release(c.Session.Key, req.GetId())
	}
	rows, err := s.loadRows(c, req.GetId())
	if err != nil {
		return nil, err
	}
	maxBytes := cmp.Or(int(req.GetMaxBytes()), c.TextLimit)
	if c.Via == api.ViaMCP {
		maxBytes = min(maxBytes, c.TextLimit)
	}
	return page.Select(rows, req, maxBytes)
}

// loadRows returns the rows of the session's stored result, or the current items of the client's batch.
func (s *Service) loadRows(c *call.Call, ref string) ([]page.Row, error) {
	batchID, isBatch := strings.CutPrefix(ref, batchRefPrefix)
	if !isBatch {
		return s.Results.LoadRows(c.Session.Key, ref)
	}
	engine, err := c.Workspace.Batches()
	if err != nil {
		return nil, err
	}
	manifest, err := engine.Load(c.Client.ID, batchID)
	if err != nil {
		return nil, err
	}
	rows := make([]page.Row, len(manifest.Items))
	for i, item := range manifest.Items {
		rows[i] = schema.Encode(formatBatchItem(c, item))
	}
	return rows, nil
}

func (s *Service) putResult(c *call.Call, items []*structpb.Struct) (*api.ManageResultResponse, error) {
	if c.Policy.Tier == policy.ReadOnly || c.Policy.ReadOnlyServer {
		return nil, api.Errorf(api.PolicyDenied, "a read-only call can page results, but not put them").
			Next("Keep the rows in a variable of a script instead.")
	}
	rows := make([]page.Row, len(items))
	for i, item := range items {
		rows[i] = schema.Encode(item)
	}
	id, err := s.Results.Put(c.Session.Key, rows)
	return &api.ManageResultResponse{Id: id, Total: int32(len(rows))}, err
}
