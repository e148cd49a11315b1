package execserver

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"belay/api"
	"belay/internal/agent"
	"belay/internal/disk"
	"belay/internal/pathutil"
	"belay/internal/policy"
	"belay/internal/text"
)

const (
	// maxBlockBytes is the protocol's limit for fs/readBlock.
	maxBlockBytes = 1 << 20
	maxOpenFiles  = 128
)

// A fileSystem handles the fs/ methods of one connection. The daemon makes each change. Reads happen in this
// process, after the daemon has allowed them.
type fileSystem struct {
	sessions *Sessions

	mu        sync.Mutex // guards openFiles
	openFiles map[string]*os.File
}

func newFileSystem(sessions *Sessions) *fileSystem {
	return &fileSystem{sessions: sessions, openFiles: map[string]*os.File{}}
}

func (f *fileSystem) listHandlers() map[string]handler {
	return map[string]handler{
		"fs/getMetadata":     newHandler(f.getMetadata),
		"fs/canonicalize":    newHandler(f.canonicalize),
		"fs/readFile":        newHandler(f.readFile),
		"fs/readDirectory":   newHandler(f.readDirectory),
		"fs/walk":            newHandler(f.walk),
		"fs/open":            newHandler(f.openFile),
		"fs/readBlock":       newHandler(f.readBlock),
		"fs/close":           newHandler(f.closeFile),
		"fs/writeFile":       newHandler(f.writeFile),
		"fs/createDirectory": newHandler(f.createDirectory),
		"fs/remove":          newHandler(f.remove),
		"fs/copy":            newHandler(f.copy),
	}
}

func (f *fileSystem) openSession(ctx context.Context, params *pathParams) (*agent.Session, error) {
	if params.Path == "" {
		return nil, &rpcError{Code: codeInvalidParams, Message: "path must not be empty"}
	}
	return f.sessions.open(ctx, "", string(params.Path), params.Sandbox)
}

// resolveTempPath returns the host's path for params.Path, which differs if commands see the session's
// temporary directory there.
func (f *fileSystem) resolveTempPath(ctx context.Context, params *pathParams) string {
	path := string(params.Path)
	if !pathutil.Within(path, "/tmp") || path == "/tmp" {
		return path
	}
	session, err := f.openSession(ctx, params)
	if err != nil {
		return path
	}
	checked, err := session.Daemon.CheckReach(ctx, &api.CheckReachRequest{Path: api.EncodePath(path)})
	if err != nil {
		return path
	}
	if realPath, err := policy.RealPath(path); err == nil && realPath == api.DecodePath(checked.GetPath()) {
		return path
	}
	return api.DecodePath(checked.GetPath())
}

// getMetadata does not consult the policy, which does not hide metadata from commands either. Codex probes dozens
// of paths above the workspace at each start.
func (f *fileSystem) getMetadata(ctx context.Context, params *pathParams) (any, error) {
	path := f.resolveTempPath(ctx, params)
	info, err := os.Lstat(path)
	isSymlink := err == nil && info.Mode()&fs.ModeSymlink != 0
	if isSymlink && isTrueOrUnset(params.FollowSymlinks) {
		info, err = os.Stat(path)
	}
	if err != nil {
		return nil, err
	}
	return object{
		"isDirectory": info.IsDir(), "isFile": info.Mode().IsRegular(), "isSymlink": isSymlink,
		"size": info.Size(), "createdAtMs": 0, "modifiedAtMs": info.ModTime().UnixMilli(),
	}, nil
}

func (f *fileSystem) canonicalize(ctx context.Context, params *pathParams) (any, error) {
	realPath, err := filepath.EvalSymlinks(f.resolveTempPath(ctx, params))
	return object{"path": fileURI(realPath)}, err
}

// authorizeRead returns the real path of params.Path if the policy allows reading it. The caller must open it
// without following symlinks, so that a command cannot substitute another file.
func (f *fileSystem) authorizeRead(ctx context.Context, params *pathParams) (string, error) {
	session, err := f.openSession(ctx, params)
	if err != nil {
		return "", err
	}
	realPath, err := filepath.EvalSymlinks(f.resolveTempPath(ctx, params))
	if err != nil {
		return "", err
	}
	decision := session.CheckRead(ctx, realPath, false)
	if decision.Verdict != agent.Allow {
		return "", &rpcError{Code: codeInternal, Message: decision.Reason}
	}
	return cmp.Or(decision.Redirect, realPath), nil
}

func (f *fileSystem) readFile(ctx context.Context, params *pathParams) (any, error) {
	path, err := f.authorizeRead(ctx, params)
	if err != nil {
		return nil, err
	}
	content, _, err := disk.ReadFile(path, text.MaxFileBytes)
	return object{"dataBase64": append([]byte{}, content...)}, err
}

func (f *fileSystem) readDirectory(ctx context.Context, params *pathParams) (any, error) {
	dir, err := f.authorizeRead(ctx, params)
	if err != nil {
		return nil, err
	}
	children, err := disk.ReadDir(dir)
	entries := []object{}
	for _, child := range children {
		if info, err := os.Stat(filepath.Join(dir, child.Name())); err == nil {
			entries = append(entries, object{"fileName": child.Name(), "isDirectory": info.IsDir(), "isFile": info.Mode().IsRegular()})
		}
	}
	return object{"entries": entries}, err
}

func (f *fileSystem) walk(ctx context.Context, params *pathParams) (any, error) {
	if _, err := f.authorizeRead(ctx, params); err != nil {
		return nil, err
	}
	return walkTree(string(params.Path), params.Options), nil
}

func (f *fileSystem) openFile(ctx context.Context, params *pathParams) (any, error) {
	if params.Mode != "" && params.Mode != "read" {
		return nil, newInvalidRequest("belay does not implement fs/open with mode %q", params.Mode)
	}
	path, err := f.authorizeRead(ctx, params)
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.openFiles[params.HandleID] != nil || len(f.openFiles) >= maxOpenFiles {
		return nil, newInvalidRequest("handle %s is in use, or %d files are open", params.HandleID, maxOpenFiles)
	}
	file, _, err := disk.Open(path)
	if err != nil {
		return nil, err
	}
	f.openFiles[params.HandleID] = file
	return object{"handleId": params.HandleID}, nil
}

func (f *fileSystem) readBlock(_ context.Context, params *handleParams) (any, error) {
	f.mu.Lock()
	file := f.openFiles[params.HandleID]
	f.mu.Unlock()
	if file == nil || params.Len < 1 || params.Len > maxBlockBytes {
		return nil, newInvalidRequest("handle %s is not open, or len %d is not between 1 and %d", params.HandleID, params.Len, maxBlockBytes)
	}
	block := make([]byte, params.Len)
	n, err := file.ReadAt(block, params.Offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return object{"chunk": block[:n], "eof": err != nil}, nil
}

func (f *fileSystem) closeFile(_ context.Context, params *handleParams) (any, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if file := f.openFiles[params.HandleID]; file != nil {
		_ = file.Close() // read-only
		delete(f.openFiles, params.HandleID)
	}
	return object{}, nil
}

func (f *fileSystem) closeAll() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, file := range f.openFiles {
		_ = file.Close() // read-only
	}
}

func (f *fileSystem) writeFile(ctx context.Context, params *pathParams) (any, error) {
	session, err := f.openSession(ctx, params)
	if err != nil {
		return nil, err
	}
	_, err = session.Daemon.WriteFile(ctx, &api.WriteFileRequest{Path: params.Path.encode(), Content: &params.DataBase64, Base64: true, Overwrite: true})
	return object{}, err
}

// createDirectory runs mkdir, because no RPC creates an empty directory. apply_patch does not call it, since
// writeFile creates missing parents.
func (f *fileSystem) createDirectory(ctx context.Context, params *pathParams) (any, error) {
	session, err := f.openSession(ctx, params)
	if err != nil {
		return nil, err
	}
	report, err := session.Daemon.RunCommand(ctx, &api.RunCommandRequest{Command: new("mkdir -p " + agent.QuoteCommand([]string{string(params.Path)}))})
	if err == nil && report.GetExitCode() != 0 {
		err = errors.New(report.GetStderr())
	}
	return object{}, err
}

func (f *fileSystem) remove(ctx context.Context, params *pathParams) (any, error) {
	session, err := f.openSession(ctx, params)
	if err != nil {
		return nil, err
	}
	path := f.resolveTempPath(ctx, params)
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) && isTrueOrUnset(params.Force) {
		return object{}, nil
	}
	if children, _ := disk.ReadDir(path); len(children) > 0 && !isTrueOrUnset(params.Recursive) {
		return nil, newInvalidRequest("the directory %s is not empty", api.ShowPath(string(params.Path)))
	}
	return object{}, runOperation(ctx, session, &api.BatchOperation{Op: "remove", Path: params.Path.encode()})
}

func (f *fileSystem) copy(ctx context.Context, params *copyParams) (any, error) {
	session, err := f.openSession(ctx, &pathParams{Path: params.DestinationPath, Sandbox: params.Sandbox})
	if err != nil {
		return nil, err
	}
	return object{}, runOperation(ctx, session, &api.BatchOperation{Op: "copy", Path: params.SourcePath.encode(), To: params.DestinationPath.encode()})
}

// runOperation runs operation to completion.
func runOperation(ctx context.Context, session *agent.Session, operation *api.BatchOperation) error {
	reply, err := session.Daemon.RunBatch(ctx, &api.RunBatchRequest{Operations: []*api.BatchOperation{operation}})
	for isRunning := reply.GetJobId() != ""; isRunning && err == nil; {
		var report *api.JobReport
		report, err = session.Daemon.ControlJob(ctx, &api.ControlJobRequest{Action: "wait", JobId: reply.GetJobId()})
		isRunning = report.GetRunning()
	}
	return err
}
