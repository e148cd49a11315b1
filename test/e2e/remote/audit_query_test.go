package remote_test

import (
	"strings"
	"testing"

	"belay/internal/belaytest"
)

func TestAuditQueryAcceptsDurationInDays(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	belaytest.AssertExit(t, env.RunCLI("stat", "sought"), 0)
	belaytest.AssertExit(t, env.RunCLI("audit", "query", "--since", "30d"), 0, "sought")
	if older := belaytest.AssertExit(t, env.RunCLI("audit", "query", "--until", "30d"), 0); older.Stdout != "" {
		t.Errorf("audit query --until 30d printed %s, expected no records", older.Stdout)
	}
}

func TestAuditQueryFiltersByTheWorkspaceAndSessionFlags(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	for _, name := range []string{"one", "two"} {
		env.WriteFile(name+"/in-"+name, "")
		belaytest.AssertExit(t, env.RunCLI("--workspace", name, "--session", name, "stat", "in-"+name), 0)
	}
	for _, flag := range []string{"--workspace", "--session"} {
		if found := belaytest.AssertExit(t, env.RunCLI("audit", "query", flag, "one"), 0, "in-one"); strings.Contains(found.Stdout, "in-two") {
			t.Errorf("the filter %s returned unexpected records: %s", flag, found.Stdout)
		}
		belaytest.AssertExit(t, env.RunCLI("audit", "query", flag, "one", flag+"-id", "other"), 2, "not both")
	}
	belaytest.AssertExit(t, env.RunCLI("audit", "query", "--workspace", "absent"), 2, "does not exist", "--workspace-id")
	env.Environ = append(env.Environ, "BELAY_WORKSPACE="+env.Path("one"))
	belaytest.AssertExit(t, env.RunCLI("audit", "query"), 0, "in-one", "in-two")
}
