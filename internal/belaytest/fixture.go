package belaytest

import (
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// AcceptPartialSandbox is a config line that allows commands on hosts with a partial sandbox.
const AcceptPartialSandbox = "sandbox.accept_partial = true\n"

// A Fixture is an Env with one session, whose tools Call invokes.
type Fixture struct {
	*Env

	T    *testing.T
	Call Caller
}

// NewFixture marks t as parallel and returns a Fixture whose session uses MCP.
func NewFixture(t *testing.T, options ...Option) Fixture {
	t.Helper()
	t.Parallel()
	env := New(t, options...)
	return Fixture{Env: env, T: t, Call: env.MCP("--structured").Call}
}

// AssertFileContent fails the test unless the content of the file equals expected.
func (f Fixture) AssertFileContent(name, expected string) {
	f.T.Helper()
	if actual := f.ReadFile(name); actual != expected {
		f.T.Errorf("%s contains %.300q, expected %.300q", name, actual, expected)
	}
}

// AssertDigest fails the test unless the digest of the tree at name equals expected.
func (f Fixture) AssertDigest(name string, expected map[string]string) {
	f.T.Helper()
	if diff := cmp.Diff(expected, f.Digest(name)); diff != "" {
		f.T.Fatalf("%s differs (-expected +actual):\n%s", name, diff)
	}
}

// AssertTransforms writes before to the file "f", calls tool, and fails the test unless the call
// succeeds and "f" then contains after.
func (f Fixture) AssertTransforms(before, after, tool string, args Args) Outcome {
	f.T.Helper()
	f.WriteFile("f", before)
	outcome := f.Call(tool, args).AssertOK()
	f.AssertFileContent("f", after)
	return outcome
}

// CallAssertUnchanged calls tool, and fails the test if the call creates or removes a file, or
// changes the content, mode or mtime of one.
func (f Fixture) CallAssertUnchanged(tool string, args Args) Outcome {
	f.T.Helper()
	digestWithMtimes := func() map[string]string {
		digest := f.Digest(".")
		for name := range digest {
			if info, err := os.Lstat(f.Workspace + name); err == nil && !info.IsDir() {
				digest[name] += " " + info.ModTime().String()
			}
		}
		return digest
	}
	before := digestWithMtimes()
	outcome := f.Call(tool, args)
	if diff := cmp.Diff(before, digestWithMtimes()); diff != "" {
		f.T.Errorf("%s changed the workspace:\n%s", tool, diff)
	}
	return outcome
}

// MustRun runs script with the run tool, and fails the test unless the exit code is 0.
func (f Fixture) MustRun(script string) Outcome {
	f.T.Helper()
	return f.Call("run", Args{"command": script}).AssertOK().AssertField("data.exit_code", "0")
}
