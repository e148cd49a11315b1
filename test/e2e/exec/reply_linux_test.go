package exec_test

import (
	"regexp"
	"testing"

	"belay/internal/belaytest"
)

func TestTextReplyIsOrderedAndShort(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile(".gitignore", "build\n")
	mcp := f.MCP()
	for command, expected := range map[string]string{
		"echo 1; echo 2 >&2; echo 3": `^1\n2\n3\n\[exit code 0\]$`,
		"mkdir build; cd build; touch $(seq -f a-long-name-of-a-build-output-%g.o 1500)": `^\[call \w+: created [^,]* ignored paths in build/, 1500 paths in all\]\n\[exit code 0\]$`,
	} {
		if actual := mcp.CallText("run", Args{"command": command}); !regexp.MustCompile(expected).MatchString(actual) {
			t.Errorf("%s printed %q, expected %s", command, actual, expected)
		}
	}
}
