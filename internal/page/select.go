package page

import (
	"cmp"
	"maps"
	"slices"
	"sort"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"belay/api"
	"belay/internal/schema"
)

const defaultMaxRows = 512

// Select returns the page of rows that req selects, with as many items as fit in maxBytes of JSON outcome.
func Select(rows []Row, req *api.ManageResultRequest, maxBytes int) (*api.ManageResultResponse, error) {
	var items []*structpb.Struct
	var total int32
	for _, row := range rows {
		inPage := total >= req.GetOffset() && len(items) < cmp.Or(int(req.GetLimit()), defaultMaxRows)
		if !inPage && len(req.GetEquals().GetFields()) == 0 {
			total++
			continue
		}
		item := new(structpb.Struct)
		if err := item.UnmarshalJSON(row); err != nil {
			return nil, api.Errorf(api.CorruptState, "a stored row is corrupt: %v", err).Next(repeatCallHint)
		}
		if !hasValues(item, req.GetEquals()) {
			continue
		}
		total++
		if inPage {
			maps.DeleteFunc(item.GetFields(), func(key string, _ *structpb.Value) bool {
				return len(req.GetFields()) > 0 && !slices.Contains(req.GetFields(), key)
			})
			items = append(items, item)
		}
	}
	return fitItems(req, items, total, maxBytes)
}

// hasValues reports whether item has every top-level value of expected.
func hasValues(item, expected *structpb.Struct) bool {
	for key, value := range expected.GetFields() {
		if !proto.Equal(item.GetFields()[key], value) {
			return false
		}
	}
	return true
}

// fitItems returns the response with the longest prefix of items that fits in maxBytes.
func fitItems(req *api.ManageResultRequest, items []*structpb.Struct, total int32, maxBytes int) (*api.ManageResultResponse, error) {
	buildResponse := func(count int) *api.ManageResultResponse {
		resp := &api.ManageResultResponse{Id: req.GetId(), Items: items[:count], Total: total}
		if end := req.GetOffset() + int32(count); end < total {
			next := proto.CloneOf(req)
			next.Offset = end
			resp.NextOffset, resp.Omitted, resp.Continuation = &end, total-end, schema.Continue(next)
		}
		return resp
	}
	measure := func(count int) int { return len(schema.Outcome{Reply: buildResponse(count)}.JSON()) }
	// The size of the items alone gives an upper bound. That bound is tried first, because
	// the last page has no continuation and so may fit when a shorter page does not.
	maxCount := 0
	for usedBytes := 0; maxCount < len(items) && usedBytes <= maxBytes; maxCount++ {
		usedBytes += len(schema.Encode(items[maxCount]))
	}
	if len(items) == 0 || measure(maxCount) <= maxBytes {
		return buildResponse(maxCount), nil
	}
	if count := sort.Search(maxCount, func(n int) bool { return measure(n+1) > maxBytes }); count > 0 {
		return buildResponse(count), nil
	}
	return nil, api.Errorf(api.OutputLimit, "a page with row %d takes %d bytes, and the limit is %d", req.GetOffset(), measure(1), maxBytes).
		Next("Choose fewer fields, raise max_bytes (past the text limit, only in a script), or continue at offset %d.", req.GetOffset()+1)
}
