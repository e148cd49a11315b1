package files

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"

	"belay/api"
	"belay/internal/authz"
	"belay/internal/batch"
	"belay/internal/call"
	"belay/internal/pathutil"
	"belay/internal/policy"
	"belay/internal/policy/builder"
	"belay/internal/schema"
)

// parseBatchRequest converts req to a request with absolute paths. For action=resume it sets only the id.
func (s *Service) parseBatchRequest(c *call.Call, req *api.RunBatchRequest) (batch.Request, error) {
	request := batch.Request{ID: c.ID, Client: c.Client.ID}
	hasDefinition := len(req.GetOperations())+len(req.GetProtect()) > 0 || req.GetOperationsRef()+req.GetRoot() != "" || req.GetPermanent()
	switch isResume := req.GetAction() == "resume"; {
	case isResume && (req.GetId() == "" || hasDefinition):
		return request, api.Errorf(api.InvalidArgument, "resume takes only an id: it runs the batch exactly as it was stored")
	case isResume:
		request.ID = req.GetId()
		return request, c.CheckLocalEffects()
	case req.GetId() != "":
		return request, api.Errorf(api.InvalidArgument, "id names a stored batch").Next("To run that batch, pass action=resume.")
	}
	operations, err := s.loadOperations(c, req)
	if err != nil {
		return request, err
	}
	root, err := resolveBatchRoot(c, req.GetRoot())
	if err != nil {
		return request, err
	}
	// A root grants no access, but an error could disclose whether it exists.
	if decision := c.Policy.Check(policy.List, root); req.GetRoot() != "" && decision.Verdict == policy.Deny && decision.Rule != policy.RuleClient {
		return request, c.Policy.Err(decision)
	}
	request.Root = batch.Path(root)
	resolver := batchResolver{call: c, root: root, confined: req.GetRoot() != ""}
	for _, operation := range operations {
		item := batch.Item{Op: batch.Op(operation.GetOp())}
		item.Path, err = resolver.resolvePath(operation.GetPath())
		if err == nil && operation.GetTo() != "" {
			item.To, err = resolver.resolvePath(operation.GetTo())
		}
		if err != nil {
			return request, err
		}
		request.Items = append(request.Items, item)
	}
	request.Protect, err = batchResolver{call: c, root: root}.resolveProtected(req.GetProtect())
	return request, err
}

// resolveBatchRoot is authz.ResolvePath, except that a paired client may name an ancestor of its
// directories, to move files between them. A clean path to an ancestor discloses nothing new.
func resolveBatchRoot(c *call.Call, name string) (string, error) {
	path, err := authz.MakeAbsolute(c, name)
	if err != nil {
		return "", err
	}
	path = filepath.Clean(path)
	isClean := filepath.Clean(name) == filepath.FromSlash(strings.TrimSuffix(name, "/"))
	if isClean && c.Policy.NoEffectsReason == "" && c.Policy.IsHidden(path) && c.Policy.ContainsClientDir(path) {
		return path, nil
	}
	return authz.ResolvePath(c, policy.Write, name, true)
}

func (s *Service) loadOperations(c *call.Call, req *api.RunBatchRequest) ([]*api.BatchOperation, error) {
	if (len(req.GetOperations()) == 0) == (req.GetOperationsRef() == "") {
		return nil, api.Errorf(api.InvalidArgument, "exactly one of operations and operations_ref must be set")
	}
	if req.GetOperationsRef() == "" {
		return req.GetOperations(), nil
	}
	rows, err := s.loadRows(c, req.GetOperationsRef())
	if err != nil {
		return nil, err
	}
	// Stored rows are decoded and validated exactly as the operations field is.
	stored := new(api.RunBatchRequest)
	err = schema.Decode(slices.Concat([]byte(`{"operations":[`), bytes.Join(rows, []byte(",")), []byte("]}")), stored)
	if err == nil {
		err = schema.Validate(stored)
	}
	if err != nil {
		return nil, api.Errorf(api.InvalidArgument, "the rows of %s are not operations: %v", req.GetOperationsRef(), err)
	}
	if len(stored.GetOperations()) == 0 {
		return nil, api.Errorf(api.InvalidArgument, "%s contains no operations", req.GetOperationsRef())
	}
	return stored.GetOperations(), nil
}

// A batchResolver resolves the paths of a batch against its root.
type batchResolver struct {
	call *call.Call
	root string
	// confined requires every path to be beneath root.
	confined bool
}

// resolvePath makes name absolute. It resolves no symbolic link beneath the root: the batch engine rejects those.
func (r batchResolver) resolvePath(name string) (batch.Path, error) {
	path := api.DecodePath(name)
	if slices.Contains(strings.Split(filepath.ToSlash(path), "/"), "..") {
		return "", api.Errorf(api.InvalidArgument, "%s: the paths of a batch may not contain `..`", name).
			Next("Pass a root that contains all the paths, or use absolute ones.")
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(r.root, path)
	}
	path, err := authz.MakeAbsolute(r.call, api.EncodePath(path))
	if err != nil {
		return "", err
	}
	path = r.canonicalizeRoot(filepath.Clean(path))
	if r.confined && !pathutil.Within(path, r.root) {
		return "", api.Errorf(api.InvalidArgument, "%s is not under the root %s", name, r.root)
	}
	return batch.Path(path), nil
}

// canonicalizeRoot replaces a prefix of path that resolves to r.root, or to a workspace root, with that root.
func (r batchResolver) canonicalizeRoot(path string) string {
	roots := append([]string{r.root}, r.call.Workspace.Roots...)
	if slices.ContainsFunc(roots, func(root string) bool { return pathutil.Within(path, root) }) {
		return path
	}
	for dir := filepath.Dir(path); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if target, err := policy.RealPath(dir); err == nil && slices.Contains(roots, target) {
			return target + path[len(dir):]
		}
	}
	return path
}

// resolveProtected returns the lexical path of each name, and the paths to which its symbolic links resolve.
func (r batchResolver) resolveProtected(names []string) (paths []batch.Path, err error) {
	for _, name := range names {
		path, err := r.resolvePath(name)
		if err != nil {
			return nil, err
		}
		if r.isMistakenPath(name, string(path)) {
			return nil, api.Errorf(api.InvalidArgument, "protect names %s, which does not exist", path).
				Next("Pass a literal path that is relative to root, like those of the operations.")
		}
		paths = append(paths, path)
		for _, followLink := range [...]bool{false, true} {
			if target, err := authz.ResolvePath(r.call, policy.Write, api.EncodePath(string(path)), followLink); err == nil {
				paths = append(paths, batch.Path(target))
			}
		}
	}
	return slices.Compact(paths), nil
}

// isMistakenPath reports whether path does not exist because name is a glob,
// or is relative to the working directory instead of the root.
func (r batchResolver) isMistakenPath(name, path string) bool {
	exists := func(path string) bool {
		return r.call.Policy.Check(policy.List, path).Allowed() && builder.PathExists(path)
	}
	return !exists(path) && (strings.Contains(name, "*") || filepath.IsLocal(name) && exists(filepath.Join(r.call.WorkingDir, name)))
}
