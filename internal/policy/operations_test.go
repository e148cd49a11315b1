//go:build unix

package policy

import (
	"io/fs"
	"maps"
	"slices"
	"testing"

	"belay/internal/config"
)

// newOperationPolicy returns the owner's policy for the workspace /m/work, with grants for targets.
func newOperationPolicy(targets ...Target) *Policy {
	r := &Policy{Tier: Workspace, Roots: []string{"/m/work"}, GitDirs: []string{"/m/work/.git"}, TempDir: "/m/tmp", CacheDir: "/m/caches"}
	settings := config.Default()
	settings.DenyRead.Add = []string{"/m/work/private/key"}
	r.Lists = NewLists(Machine{Home: "/m/home", State: "/m/state", ConfigFile: "/m/home/config.toml", OS: "linux"}, settings, false)
	for _, target := range targets {
		r.Grants = append(r.Grants, Grant{Target: target})
	}
	return r
}

// findStrictestVerdict returns Allow if decisions is empty.
func findStrictestVerdict(decisions []Decision) Verdict {
	verdict := Allow
	for _, decision := range decisions {
		verdict = min(verdict, decision.Verdict)
	}
	return verdict
}

func TestCheckBatch(t *testing.T) {
	for name, test := range map[string]struct {
		access   BatchAccess
		expected Verdict
	}{
		"write a file":                    {BatchAccess{Required: Write, Path: "/m/work/a"}, Allow},
		"write outside the roots":         {BatchAccess{Required: Write, Path: "/m/other"}, NeedsApproval},
		"remove a root":                   {BatchAccess{Required: Delete, Path: "/m/work", Source: "/m/work", Mode: fs.ModeDir, IsRemove: true}, Deny},
		"move a directory":                {BatchAccess{Required: Delete, Path: "/m/work/d", Source: "/m/work/d", Mode: fs.ModeDir, IsMove: true}, Allow},
		"move a denied path's parent":     {BatchAccess{Required: Delete, Path: "/m/work/private", Source: "/m/work/private", Mode: fs.ModeDir, IsMove: true}, Deny},
		"copy a directory named .env":     {BatchAccess{Required: Read, Path: "/m/work/.env", Mode: fs.ModeDir}, Allow},
		"create a link named .vscode":     {BatchAccess{Required: Write, Path: "/m/work/.vscode", Mode: fs.ModeSymlink}, NeedsApproval},
		"remove a nested repository":      {BatchAccess{Required: Delete, Path: "/m/work/n/.git/index", Source: "/m/work/n", IsRemove: true}, Allow},
		"move a nested repository":        {BatchAccess{Required: Write, Path: "/m/work/o/.git/index", Source: "/m/work/n", Destination: "/m/work/o", IsMove: true}, Allow},
		"copy a nested repository":        {BatchAccess{Required: Write, Path: "/m/work/o/.git/index", Source: "/m/work/n", Destination: "/m/work/o"}, Deny},
		"move a repository from the temp": {BatchAccess{Required: Write, Path: "/m/work/o/.git/index", Source: "/m/tmp/n", Destination: "/m/work/o", IsMove: true}, Deny},
	} {
		decisions, err := newOperationPolicy().CheckBatch(slices.Values([]BatchAccess{test.access}))
		actual := findStrictestVerdict(decisions)
		if err != nil {
			actual = Deny
		}
		if actual != test.expected {
			t.Errorf("%s: CheckBatch verdict = %v, expected %v", name, actual, test.expected)
		}
	}
}

func TestCheckUndo(t *testing.T) {
	secretMove := UndoChange{Path: "/m/work/private", MovedFrom: "/m/work/public", IsDir: true}
	for name, test := range map[string]struct {
		change              UndoChange
		request             UndoRequest
		expected            Verdict
		expectedOutOfBounds bool
	}{
		"file in a root":                {UndoChange{Path: "/m/work/a"}, UndoRequest{}, Allow, false},
		"file outside the roots":        {UndoChange{Path: "/m/other"}, UndoRequest{}, Allow, true},
		"the same file by an owner":     {UndoChange{Path: "/m/other"}, UndoRequest{Interactive: true}, Allow, false},
		"hook":                          {UndoChange{Path: "/m/work/.git/hooks/pre-commit"}, UndoRequest{}, NeedsApproval, false},
		"hook restored by an owner":     {UndoChange{Path: "/m/work/.git/hooks/pre-commit"}, UndoRequest{Interactive: true}, NeedsApproval, false},
		"settings restored by an owner": {UndoChange{Path: "/m/work/.envrc"}, UndoRequest{Interactive: true}, Allow, false},
		"settings restored by a model":  {UndoChange{Path: "/m/work/.envrc"}, UndoRequest{}, NeedsApproval, false},
		"settings of a rollback":        {UndoChange{Path: "/m/work/.envrc"}, UndoRequest{Interactive: true, RevertsRollback: true}, NeedsApproval, false},
		"settings moved back":           {UndoChange{Path: "/m/work/a", MovedFrom: "/m/work/.envrc"}, UndoRequest{Interactive: true}, NeedsApproval, false},
		"hook removed by an owner":      {UndoChange{Path: "/m/work/.git/hooks/pre-commit", IsCreation: true}, UndoRequest{Interactive: true}, Allow, false},
		"hook removed by a model":       {UndoChange{Path: "/m/work/.git/hooks/pre-commit", IsCreation: true}, UndoRequest{}, NeedsApproval, false},
		"hook in a dry run":             {UndoChange{Path: "/m/work/.git/hooks/pre-commit"}, UndoRequest{DryRun: true}, Allow, false},
		"symlinked hooks":               {UndoChange{Path: "/m/work/.git/hooks", RestoresSymlink: true}, UndoRequest{}, NeedsApproval, false},
		"sample hook":                   {UndoChange{Path: "/m/work/.git/hooks/update.sample"}, UndoRequest{}, Allow, false},
		"force":                         {UndoChange{Path: "/m/work/a"}, UndoRequest{ForcedCallIDs: []string{"1"}}, NeedsApproval, false},
		"move of a denied path":         {secretMove, UndoRequest{}, Allow, true},
		"the same move by an owner":     {secretMove, UndoRequest{Interactive: true}, Allow, false},
	} {
		test.request.Changes = []UndoChange{test.change}
		bounds, decisions := newOperationPolicy().History().CheckUndo(test.request)
		outOfBounds := bounds.Denied
		maps.Copy(outOfBounds, bounds.OwnerOnly)
		if actual := findStrictestVerdict(decisions); actual != test.expected || outOfBounds[test.change.Path] != test.expectedOutOfBounds {
			t.Errorf("%s: actual %v with outOfBounds %v, expected %v and %v", name, actual, outOfBounds, test.expected, test.expectedOutOfBounds)
		}
	}
}

func TestCheckReplayAppliesCurrentPermissions(t *testing.T) {
	written, deleted := []RecordedChange{{Path: "/m/work/a"}}, []RecordedChange{{Path: "/m/work/a", Deleted: true}}
	for _, test := range []struct {
		permissions                       Permission
		recorded                          RecordedCall
		expectedAllowed, expectedReadable bool
	}{
		{Write | Read, RecordedCall{Changes: written}, true, true},
		{Write, RecordedCall{Changes: written}, true, false},
		{Read, RecordedCall{Changes: written}, false, false},
		{Write | Read, RecordedCall{Changes: deleted}, false, false},
		{Write | Read, RecordedCall{Changes: written, IsUndo: true}, false, false},
		{Write | Read, RecordedCall{IsCommand: true, Command: "true"}, false, false},
	} {
		r := newOperationPolicy()
		r.Client = &Client{Dirs: []ClientDir{{Path: "/m/work", Permissions: test.permissions}}}
		test.recorded.WorkingDir = "/m/work"
		readable, err := r.History().CheckReplay(test.recorded)
		if (err == nil) != test.expectedAllowed || readable != test.expectedReadable {
			t.Errorf("case %+v: CheckReplay = %v, %v; expected the case's expectedReadable and expectedAllowed", test, readable, err)
		}
	}
}

func TestCheckDestinationSelectsApprovalTarget(t *testing.T) {
	for _, test := range []struct {
		host       string
		isRegistry bool
		expected   Kind
	}{{"example.com", false, Host}, {"example.com", true, Packages}, {"localhost", false, Port}, {"localhost", true, Packages}} {
		to := Destination{Host: test.host, Port: 8080, IsLocal: test.host == "localhost", IsRegistry: func() bool { return test.isRegistry }}
		actual := newOperationPolicy().Network().CheckDestination(to)
		if actual.Verdict != NeedsApproval || actual.Target.Kind != test.expected {
			t.Errorf("case %+v: CheckDestination = %+v, expected NeedsApproval with the case's target kind", test, actual)
		}
		if granted := newOperationPolicy(actual.Target).Network().CheckDestination(to); !granted.Allowed() {
			t.Errorf("case %+v: CheckDestination after the grant = %+v, expected it to be allowed", test, granted)
		}
	}
}

func TestCheckResolvedAddress(t *testing.T) {
	r := newOperationPolicy(Target{Kind: Packages}).WithPorts([]int{8080})
	for _, test := range []struct {
		address                           string
		port                              int
		isLoopback, isPrivate, isRegistry bool
		expected                          Verdict
	}{
		{"127.0.0.1", 8080, true, false, false, Allow},
		{"127.0.0.1", 8081, true, false, false, NeedsApproval},
		{"10.0.0.1", 8080, false, true, false, NeedsApproval},
		{"10.0.0.1", 443, false, true, true, Allow},
		{"fe80::1", 443, false, false, true, Deny},
	} {
		to := Destination{Host: "example.com", Port: test.port, IsRegistry: func() bool { return test.isRegistry }}
		if actual := r.Network().CheckResolvedAddress(to, test.address, test.isLoopback, test.isPrivate); actual.Verdict != test.expected {
			t.Errorf("case %+v: CheckResolvedAddress verdict = %v, expected the case's verdict", test, actual.Verdict)
		}
	}
}

func TestWritableFilesCannotDefineRegistries(t *testing.T) {
	for path, expected := range map[string]bool{"/m/home/.npmrc": true, "/m/work/.npmrc": false, "/m/tmp/.npmrc": false} {
		if actual := newOperationPolicy().Network().NewRegistryConfigCheck()(path); actual != expected {
			t.Errorf("isTrusted(%s) = %v, expected %v", path, actual, expected)
		}
	}
}
