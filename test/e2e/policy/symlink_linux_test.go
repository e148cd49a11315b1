package policy_test

import (
	"testing"

	"belay/internal/belaytest"
)

func TestSymlinkedAutoExecPathIsProtectedAtTarget(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.RunShell(`git init -q; mkdir -p scripts shared/editor .git/hooks; touch scripts/{env,check,other} shared/editor/{tasks.json,notes}
		ln -s scripts/env .envrc; ln -s ../../scripts/check .git/hooks/pre-commit; ln -s shared/editor .vscode`)
	call := env.CLI()
	for _, path := range []string{".envrc", "scripts/env", "scripts/check", "shared/editor/tasks.json"} {
		call("write", Args{"path": path, "content": "x", "overwrite": true}).AssertError("APPROVAL_REQUIRED", "auto-executed path")
		call("run", Args{"command": "echo x >" + path})
		if env.ReadFile(path) != "" {
			t.Errorf("a command changed %s", path)
		}
	}
	call("run", Args{"command": "echo x >scripts/other && echo x >shared/editor/notes"}).AssertField("data.exit_code", "0")
}
