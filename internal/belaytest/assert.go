package belaytest

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// AssertExit fails the test unless result has exit code code and its output contains each of
// phrases.
func AssertExit(t *testing.T, result Result, code int, phrases ...string) Result {
	t.Helper()
	if result.ExitCode != code || slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(result.Stdout+result.Stderr, phrase) }) {
		t.Fatalf("expected exit %d and %q, got %+v", code, phrases, result)
	}
	return result
}

// AssertSameTree fails the test unless two results of Env.Digest are equal.
func AssertSameTree(t *testing.T, expected, actual map[string]string) {
	t.Helper()
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Fatalf("the tree differs (-expected +actual):\n%s", diff)
	}
}
