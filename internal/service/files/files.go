// Package files implements the RPCs that read and change files.
package files

import (
	"context"
	"fmt"

	"belay/api"
	"belay/internal/authz"
	"belay/internal/call"
	"belay/internal/disk"
	"belay/internal/imageconv"
	"belay/internal/page"
	"belay/internal/policy"
	"belay/internal/supervisor"
	"belay/internal/text"
)

// Service implements the file RPCs.
type Service struct {
	Authorizer *authz.Authorizer
	Supervisor *supervisor.Supervisor
	Results    *page.Store
	// NeedsMasking reports whether a file may contain a secret that belay masks in its own responses.
	NeedsMasking func(c *call.Call, path string) bool
	// SpoolDir is where an upload is buffered until it is complete, unless it can be buffered beside its file.
	SpoolDir string
}

// StatFile describes a path. A missing path is not an error.
func (s *Service) StatFile(ctx context.Context, req *api.StatFileRequest) (*api.StatFileResponse, error) {
	c := call.FromContext(ctx)
	path, err := s.Authorizer.AuthorizePath(ctx, c, policy.List, req.GetPath())
	if err != nil {
		return nil, err
	}
	resp := &api.StatFileResponse{Path: c.FormatPath(path)}
	info, err := disk.Lstat(path)
	if code := api.CodeOf(err); code == api.NotFound || code == api.NotDirectory {
		resp.Revision = new(text.Absent)
		return resp, nil
	} else if err != nil {
		return nil, err
	}
	resp.Exists, resp.Kind, resp.Bytes = true, call.FormatFileType(info.Mode()), info.Size()
	resp.Mode, resp.ModifiedMs = fmt.Sprintf("%04o", disk.ToUnixMode(info.Mode())&0o7777), info.ModTime().UnixMilli()
	// A revision is a hash of the content, so it requires the read permission.
	if info.Mode().IsRegular() && c.Policy.CheckRead(path).Allowed() {
		if data, _, err := disk.ReadFile(path, text.MaxFileBytes); err == nil {
			resp.Revision = new(text.Revision(data))
		}
	}
	return resp, nil
}

// ViewImage returns an image in a format and size that every model accepts.
func (s *Service) ViewImage(ctx context.Context, req *api.ViewImageRequest) (*api.ViewImageResponse, error) {
	c := call.FromContext(ctx)
	file, err := s.Authorizer.OpenFile(ctx, c, req.GetPath())
	if err != nil {
		return nil, err
	}
	defer file.Close()
	image, err := imageconv.Prepare(file, file.Size)
	if err != nil {
		return nil, c.WrapPathError(file.Path, err)
	}
	if image.Animated {
		file.Notes = append(file.Notes, "The image is animated; this is its first frame.")
	}
	return &api.ViewImageResponse{
		Path: c.FormatPath(file.Path), Image: image.Data, MimeType: image.MIMEType, Width: int32(image.Size.X), Height: int32(image.Size.Y),
		OriginalFormat: image.OriginalFormat, OriginalWidth: int32(image.OriginalSize.X), OriginalHeight: int32(image.OriginalSize.Y),
		OriginalBytes: file.Size, Notes: file.Notes,
	}, nil
}
