package interceptor

import (
	"context"
	"slices"
	"strings"
	"sync"

	"belay/api"
	"belay/internal/authz"
	"belay/internal/call"
	"belay/internal/policy"
	"belay/internal/schema"
)

// mutatingPermissions are the permissions that the read_only setting denies.
const mutatingPermissions = policy.Write | policy.Delete | policy.Undo | policy.Exec

// requiredPermissions maps each operation to the alternative permission sets of its paired_client
// option. A client needs one of the sets. An operation that only the owner may call has none.
var requiredPermissions = sync.OnceValue(func() map[*schema.Operation][]policy.Permission {
	required := map[*schema.Operation][]policy.Permission{}
	for _, operation := range schema.Operations() {
		if operation.IsOwnerOnly() {
			continue
		}
		allOf := mustParsePermissions(operation.GetPairedClient().GetAllOf()...)
		for _, name := range operation.GetPairedClient().GetAnyOf() {
			required[operation] = append(required[operation], allOf|mustParsePermissions(name))
		}
		if required[operation] == nil {
			required[operation] = []policy.Permission{allOf}
		}
	}
	return required
})

func mustParsePermissions(names ...string) (set policy.Permission) {
	for _, name := range names {
		permission, err := policy.ParsePermission(name)
		if err != nil {
			panic(err) // executor.proto is invalid, so every call fails
		}
		set |= permission
	}
	return set
}

// checkPermissions denies a call that the client's permissions or the read_only
// setting exclude for any arguments. The handler then authorizes each path.
func checkPermissions(ctx context.Context, c *call.Call, next Handler) error {
	alternatives := requiredPermissions()[c.Operation]
	switch {
	case c.Settings != nil && c.Settings.ReadOnly && alternatives != nil && alternatives[0]&mutatingPermissions != 0:
		return authz.NewReadOnlyError(c.Operation.Name())
	case c.Operation.GetPublic() || c.Client.IsOwner():
	case alternatives == nil:
		return authz.NewOwnerOnlyError(c.Operation.Name())
	case !slices.ContainsFunc(alternatives, c.HasPermissionInWorkspace):
		names := make([]string, len(alternatives))
		for i, set := range alternatives {
			names[i] = strings.Join(set.Names(), " and ")
		}
		return api.Errorf(api.PolicyDenied, "%s needs the permission %s, which the policy does not grant %s in this workspace",
			c.Operation.Name(), strings.Join(names, " or "), c.Client.ID).Next("Do not work around this. The owner can change the policy file.")
	}
	return next(ctx, c)
}
