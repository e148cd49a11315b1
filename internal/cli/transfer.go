package cli

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"belay/api"
	"belay/client"
	"belay/internal/disk"
	"belay/internal/schema"
)

func (c toolCommands) newUploadCommand() *cobra.Command {
	request := new(api.UploadFileRequest)
	command := &cobra.Command{
		Use:   "upload LOCAL PATH",
		Short: "Copy a local file of any size into the workspace, so that it can be undone",
		Args:  cobra.ExactArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			request.Path = api.EncodePath(args[1])
			return c.out.printOutcome(request, schema.NewOutcome(c.uploadFile(command.Context(), request, args[0])))
		},
	}
	command.Flags().StringVar(&request.ExpectedRevision, "expected-revision", "", `fail unless the file has this revision (or "absent")`)
	command.Flags().StringVar(&request.CallId, "call-id", "", "the call's `id`; repeating it has no further effect")
	return command
}

func (c toolCommands) uploadFile(ctx context.Context, request *api.UploadFileRequest, localPath string) (*api.UploadFileResponse, error) {
	info, err := os.Stat(localPath)
	if localPath == "-" || err == nil && !info.Mode().IsRegular() {
		return nil, api.Errorf(api.InvalidArgument, "%s is not a regular file", api.ShowPath(localPath)).Next("Save or archive it in a file, and upload that.")
	} else if err != nil {
		return nil, newLocalFileError("read", localPath, err)
	}
	file, err := os.Open(localPath)
	if err != nil {
		return nil, newLocalFileError("read", localPath, err)
	}
	defer file.Close()
	daemon, err := c.conn.getClient(ctx)
	if err != nil {
		return nil, err
	}
	request.Size, request.Executable = info.Size(), info.Mode()&0o100 != 0
	return daemon.Upload(ctx, request, file)
}

func (c toolCommands) newDownloadCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "download PATH LOCAL",
		Short: "Copy a file of any size out of the workspace; - is standard output",
		Args:  cobra.ExactArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			request := &api.DownloadFileRequest{Path: api.EncodePath(args[0])}
			daemon, err := c.conn.getClient(command.Context())
			if err == nil {
				err = downloadFile(command.Context(), daemon, request, args[1])
			}
			if err != nil {
				return c.out.printOutcome(request, schema.NewOutcome(nil, err))
			}
			return nil
		},
	}
}

// downloadFile writes to a temporary file and renames it, so that a failure leaves localPath unchanged.
func downloadFile(ctx context.Context, daemon *client.Client, request *api.DownloadFileRequest, localPath string) error {
	if localPath == "-" || localPath == "/dev/stdout" {
		return daemon.Download(ctx, api.DecodePath(request.GetPath()), os.Stdout)
	}
	existing, err := os.Stat(localPath)
	if err == nil && !existing.Mode().IsRegular() {
		return api.Errorf(api.InvalidArgument, "%s is not a regular file", api.ShowPath(localPath)).Next("Pass the path of a file, or - for standard output.")
	}
	if target, err := filepath.EvalSymlinks(localPath); err == nil {
		localPath = target
	}
	var temporary *os.File
	err = daemon.DownloadTo(ctx, api.DecodePath(request.GetPath()), func(file *api.DownloadFileResponse) (_ io.Writer, err error) {
		perm := fs.FileMode(0o666)
		if existing != nil {
			perm = existing.Mode().Perm()
		} else if file.GetExecutable() {
			perm = 0o777
		}
		temporary, err = os.OpenFile(filepath.Join(filepath.Dir(localPath), disk.FormatTemporaryName(api.NewID())), os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
		if err != nil {
			return nil, newLocalFileError("write", localPath, err)
		}
		return temporary, nil
	})
	if temporary == nil {
		return err
	}
	if err = errors.Join(err, temporary.Close()); err == nil {
		err = os.Rename(temporary.Name(), localPath)
	}
	if err != nil {
		return errors.Join(err, os.Remove(temporary.Name()))
	}
	return nil
}

// newLocalFileError names path instead of the file in err, which may be a temporary one.
func newLocalFileError(action, path string, err error) error {
	return api.Errorf(api.CodeOf(err), "cannot %s the local file %s: %v", action, api.ShowPath(path), errors.Unwrap(err)).Next("Check the path and its directory.")
}
