package files

import (
	"context"
	"errors"
	"io"

	"belay/api"
	"belay/internal/call"
	"belay/internal/changeset"
	"belay/internal/disk"
	"belay/internal/history"
	"belay/internal/policy"
)

// UploadFile replaces a file with the bytes of a stream. It locks the file only after the last
// byte has arrived, so a slow client blocks no other call.
func (s *Service) UploadFile(ctx context.Context, stream api.ExecutorUploadFileServerStream) (*api.UploadFileResponse, error) {
	c := call.FromContext(ctx)
	req, err := stream.Receive()
	if err != nil {
		return nil, err
	}
	path, err := resolveWritePath(c, req.GetPath())
	if err == nil {
		err = s.Authorizer.Authorize(ctx, c, c.Policy.CheckWrite(path))
	}
	if err != nil {
		return nil, err
	}
	spool, err := history.NewSpool(path, req.GetSize(), s.SpoolDir)
	if err != nil {
		return nil, err
	}
	defer spool.Close()
	digest, err := call.ReceiveUpload(c, spool)
	if err != nil {
		return nil, err
	}
	// The client's permissions may have been revoked during the transfer.
	current, err := s.Authorizer.Policies.Rebuild(c)
	if err != nil {
		return nil, err
	}
	if decision := current.Check(policy.Write, path); decision.Verdict == policy.Deny {
		return nil, current.Err(decision)
	}
	changes, err := changeset.Lock(ctx, c, path)
	if err != nil {
		return nil, err
	}
	defer changes.Unlock()
	if err := changes.StageUpload(path, spool, req); err != nil {
		return nil, err
	}
	resp := &api.UploadFileResponse{CallId: c.ID, Bytes: req.GetSize(), DataBlake3: digest}
	if resp.Changed, err = changes.ListChanges(); err != nil {
		return nil, err
	}
	return resp, changes.Commit(ctx, resp)
}

// DownloadFile streams the bytes of a file. It fails at the end if the file changed meanwhile.
func (s *Service) DownloadFile(ctx context.Context, req *api.DownloadFileRequest, stream api.ExecutorDownloadFileServerStream) error {
	c := call.FromContext(ctx)
	if !c.Client.IsOwner() && (c.Settings.Audit.Evidence || c.Settings.ReadOnly) {
		return api.Errorf(api.PolicyDenied, "this daemon stores responses as evidence, which a download cannot be").Next("Call read.")
	}
	path, err := s.Authorizer.AuthorizePath(ctx, c, policy.Read, req.GetPath())
	if err != nil {
		return err
	}
	file, before, err := disk.Open(path)
	if typeErr, ok := errors.AsType[*disk.KindError](err); ok {
		return c.NewFileTypeError(path, typeErr.Mode)
	} else if err != nil {
		return err
	}
	defer file.Close()
	if err := stream.Send(&api.DownloadFileResponse{Size: before.Size(), Executable: before.Mode()&0o100 != 0}); err != nil {
		return err
	}
	buffer := make([]byte, min(before.Size(), api.TransferChunkBytes))
	for remaining := before.Size(); remaining > 0; remaining -= int64(len(buffer)) {
		buffer = buffer[:min(remaining, int64(len(buffer)))]
		_, readErr := io.ReadFull(file, buffer)
		// The check precedes the last chunk, so a client that counts bytes never accepts a torn file.
		if readErr != nil || remaining == int64(len(buffer)) {
			if after, err := file.Stat(); err != nil || after.Size() != before.Size() || !after.ModTime().Equal(before.ModTime()) {
				return api.Errorf(api.RevisionConflict, "%s changed during the download", c.ShowPath(path)).Next("Download it again.")
			}
		}
		if readErr != nil {
			return readErr
		}
		if err := stream.Send(&api.DownloadFileResponse{Data: buffer}); err != nil {
			return err
		}
	}
	return nil
}
