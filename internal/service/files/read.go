package files

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/authz"
	"belay/internal/call"
	"belay/internal/changeset"
	"belay/internal/notebook"
	"belay/internal/page"
	"belay/internal/schema"
	"belay/internal/text"
)

const (
	// fileOverheadBytes is the space reserved for the header and notes of each of several files.
	fileOverheadBytes = 200
	minPageBytes      = 256
)

// ReadFile returns a page of each file, and records its revision in the session.
func (s *Service) ReadFile(ctx context.Context, req *api.ReadFileRequest) (*api.ReadFileResponse, error) {
	c := call.FromContext(ctx)
	if req.Cursor != nil && c.Via == api.ViaMCP {
		return nil, api.Errorf(api.InvalidArgument, "cursor is for programs; page with offset and column")
	}
	maxBytes := page.NewLimits(c, 0).MaxBytes
	switch {
	case len(req.GetPaths()) > 0:
		return s.readFiles(ctx, c, req, maxBytes)
	case req.GetPath() == "":
		return nil, api.Errorf(api.InvalidArgument, "path is required")
	}
	return s.readFile(ctx, c, req, maxBytes)
}

// readFiles reads each requested path with an equal share of what remains of maxBytes. A file that
// cannot be read gets a note, unless it needs an approval or no file can be read.
func (s *Service) readFiles(ctx context.Context, c *call.Call, req *api.ReadFileRequest, maxBytes int) (*api.ReadFileResponse, error) {
	paths := slices.DeleteFunc(append([]string{req.GetPath()}, req.GetPaths()...), func(path string) bool { return path == "" })
	var files []*api.ReadFileResponse
	var notes []string
	firstErr := error(api.Errorf(api.InvalidArgument, "path is required"))
	for i, path := range paths {
		single := proto.CloneOf(req)
		single.Path, single.Paths = path, nil
		resp, err := s.readFile(ctx, c, single, max(maxBytes/(len(paths)-i)-fileOverheadBytes, minPageBytes+2*len(path)))
		if failure := api.AsError(err); failure.GetApprovalId() != "" || ctx.Err() != nil {
			return nil, cmp.Or(err, ctx.Err())
		} else if failure != nil {
			if notes == nil {
				firstErr = err
			}
			notes = append(notes, fmt.Sprintf("%s was not read: %s: %s", api.ShowPath(path), failure.GetCode(), text.Truncate(failure.GetMessage(), fileOverheadBytes)))
			continue
		}
		files = append(files, resp)
		maxBytes -= len(resp.GetText()) + 8*int(resp.GetLines()) + fileOverheadBytes
	}
	if len(files) == 0 {
		return nil, firstErr
	}
	first := files[0]
	first.Files, first.Notes = files[1:], append(first.Notes, notes...)
	if first.Coverage == nil && (notes != nil || slices.ContainsFunc(files, func(f *api.ReadFileResponse) bool { return f.Coverage != nil })) {
		first.Coverage = &api.Coverage{ScannedFiles: int32(len(files)), TruncatedBy: "other-file"}
	}
	return first, nil
}

func (s *Service) readFile(ctx context.Context, c *call.Call, req *api.ReadFileRequest, maxBytes int) (*api.ReadFileResponse, error) {
	file, err := s.Authorizer.OpenFile(ctx, c, req.GetPath())
	if err != nil {
		return nil, err
	}
	defer file.Close()
	resp := &api.ReadFileResponse{Path: c.FormatPath(file.Path), View: cmp.Or(req.GetView(), "text"), Notes: file.Notes}
	window := text.Window{
		Offset: int(req.GetOffset()), Limit: int(req.GetLimit()), Column: req.GetColumn(), Encoding: req.GetEncoding(),
		MaxBytes: maxBytes - 2*len(resp.GetPath()), Stream: req.Cursor != nil, Cursor: req.GetCursor(),
	}
	var p text.Page
	if req.GetView() == "cells" || req.GetView() == "" && c.Via == api.ViaMCP && notebook.HasExtension(file.Path) {
		p, err = readCells(file, window)
		resp.View = "cells"
	} else {
		p, err = readPage(file, req.GetView(), window)
	}
	if err != nil {
		return nil, c.WrapPathError(file.Path, err)
	}
	resp.Text, resp.Encoding, resp.Bom = text.EscapeInvalid(p.Text), p.Encoding.Name, p.Encoding.BOM != ""
	resp.Offset, resp.Lines, resp.NextOffset = clampToInt32(p.Offset), int32(p.LineCount), clampToInt32(p.NextOffset)
	if p.Revision != "" {
		resp.Revision, resp.TotalLines = &p.Revision, new(int32(p.TotalLines))
		// Cells are not the file's content, so they must not allow a write to replace it.
		if resp.GetView() != "cells" {
			c.Session.RecordRevision(file.Path, p.Revision)
		}
		if p.LineCount == p.TotalLines && len(p.Truncations) == 0 && req.GetColumn() == 0 && req.GetEncoding() == "" && resp.GetView() == "text" {
			changeset.CacheText(p.Revision, p.Text)
		}
	}
	switch {
	case p.TotalLines == 0:
		resp.Notes = append(resp.Notes, "The file is empty.")
	case p.Text == "" && p.TotalLines > 0:
		resp.Notes = append(resp.Notes, fmt.Sprintf("Offset %d is past the end: the file's last line is %d.", p.Offset, p.TotalLines))
	case len(resp.GetText()) != len(p.Text) && req.GetCursor() == 0:
		resp.Notes = append(resp.Notes, `Bytes that are not UTF-8 are shown as \xNN. To see them as text, pass the file's encoding.`)
	}
	for _, truncation := range p.Truncations {
		resp.Cuts = append(resp.Cuts, &api.ReadFileResponse_Cut{Line: clampToInt32(truncation.Line), Bytes: truncation.Size, NextColumn: truncation.NextColumn})
	}
	if next, truncatedBy := buildNextRead(req, resp, p); next != nil {
		resp.Continuation, resp.Coverage = schema.Continue(next), &api.Coverage{ScannedFiles: 1, TruncatedBy: truncatedBy}
	}
	return resp, nil
}

func clampToInt32(n int) int32 { return int32(min(n, math.MaxInt32)) }

func readCells(file *authz.File, window text.Window) (text.Page, error) {
	cells, revision, err := renderNotebook(file)
	if err != nil {
		return text.Page{}, err
	}
	p, err := text.ReadPage(bytes.NewReader(cells), int64(len(cells)), window)
	if p.Revision != "" {
		p.Revision = revision
	}
	return p, err
}

func readPage(file *authz.File, view string, window text.Window) (text.Page, error) {
	if view == "" && window.Encoding == "" {
		if err := rejectDocument(file); err != nil {
			return text.Page{}, err
		}
	}
	reader, size := io.ReaderAt(file), file.Size
	if size == 0 { // the files in /proc report a size of 0
		data, err := io.ReadAll(io.LimitReader(file, text.MaxFileBytes))
		if err != nil {
			return text.Page{}, err
		}
		reader, size = bytes.NewReader(data), int64(len(data))
	}
	if view == "hex" {
		return text.ReadHex(reader, size, window)
	}
	return text.ReadPage(reader, size, window)
}

// buildNextRead returns the request for the content that p omits, if any, and the limit that truncated p.
func buildNextRead(req *api.ReadFileRequest, resp *api.ReadFileResponse, p text.Page) (next *api.ReadFileRequest, truncatedBy string) {
	truncations := resp.GetCuts()
	if len(truncations) == 0 && p.NextOffset == 0 {
		return nil, ""
	}
	next = proto.CloneOf(req)
	next.Offset, next.Column = resp.GetNextOffset(), 0
	switch atLineLimit := resp.GetLines() == cmp.Or(req.GetLimit(), text.DefaultLineCount); {
	case len(truncations) > 0 && (p.NextOffset == 0 || p.LineCount == 1 && (req.GetLimit() == 1 || req.GetColumn() > 0)):
		next.Offset, next.Column = truncations[0].GetLine(), truncations[0].GetNextColumn()
		return next, "line-length"
	case req.Cursor != nil && req.GetLimit() > 0 && atLineLimit:
		return nil, "" // with a cursor, limit applies to all pages together
	case req.Cursor != nil:
		next.Cursor, next.Limit = &p.NextCursor, max(req.GetLimit()-resp.GetLines(), 0)
	case atLineLimit:
		return next, "row-limit"
	}
	return next, "text-limit"
}
