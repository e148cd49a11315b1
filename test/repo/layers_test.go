package repo_test

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"belay/internal/belaytest"
)

// TestImportsFollowTheLayers checks imports against the table in docs/architecture.md: a package
// may import only packages that are listed after it.
func TestImportsFollowTheLayers(t *testing.T) {
	t.Parallel()
	root, err := belaytest.ModuleRoot()
	if err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(belaytest.ReadDoc(t, "architecture.md"), "| Layer |")
	table, _, _ = strings.Cut(table, "\n\n")
	var order []string
	for _, name := range regexp.MustCompile("`([a-z/]+)`").FindAllStringSubmatch(table, -1) {
		order = append(order, name[1])
	}
	rank := func(path string) int {
		name := strings.TrimPrefix(strings.TrimPrefix(path, "belay/"), "internal/")
		index := slices.Index(order, name)
		if index < 0 {
			t.Errorf("%s is not in the table of layers", name)
		}
		return index
	}

	var lines []string
	packages := map[string]bool{}
	for _, system := range []string{"linux", "darwin", "windows"} {
		list := exec.Command("go", "list", "-deps", "-f", `{{if and .Module .Module.Main}}{{.ImportPath}} {{join .Imports " "}}{{end}}`, "./cmd/belay")
		list.Dir, list.Env = root, append(os.Environ(), "GOOS="+system)
		out, err := list.Output()
		if err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(string(out)) {
			lines, packages[strings.Fields(line)[0]] = append(lines, line), true
		}
	}
	if len(packages) != len(order) {
		t.Errorf("the table of layers has %d packages, expected the binary's %d", len(order), len(packages))
	}
	for _, line := range lines {
		paths := strings.Fields(line)
		for _, imported := range paths[1:] {
			if strings.HasPrefix(imported, "belay/") && rank(imported) < rank(paths[0]) {
				t.Errorf("%s imports %s, which is in a higher layer", paths[0], imported)
			}
		}
	}
}
