package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestProjectVariablesComeFromEachDirectoryBelowHome(t *testing.T) {
	home := filepath.Clean(t.TempDir())
	dir := filepath.Join(home, "project", "app")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string]string{
		".env":                   "OWNER=1",
		"project/.env":           "\ufeffA=1\rexport  B = 2\u2028\u00a0C: 3\n# COMMENT=4\nD\n=https://host/?QUERY=5",
		"project/app/.env.local": "E=",
	} {
		if err := os.WriteFile(filepath.Join(home, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var variables ProjectVariables
	variables.Load(home, dir)
	for name := range strings.FieldsSeq("A B C D E OWNER COMMENT QUERY") {
		if actual, expected := variables.Contains(name), len(name) == 1; actual != expected {
			t.Errorf("Contains(%s) = %t, expected %t", name, actual, expected)
		}
	}
	variables.addAssignments(strings.Repeat("\n", maxDotenvBytes+1))
	if !variables.Contains("UNSEEN") {
		t.Error("after a file above maxDotenvBytes, expected every name")
	}
}

func FuzzProjectVariablesFindTheLastAssignment(f *testing.F) {
	f.Add("A='unterminated\nexport")
	f.Fuzz(func(t *testing.T, prefix string) {
		var variables ProjectVariables
		variables.addAssignments(prefix + "\nLD_PRELOAD=a.so")
		if !variables.Contains("LD_PRELOAD") {
			t.Errorf("the prefix %q hides an assignment", prefix)
		}
	})
}
