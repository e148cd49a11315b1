package belaytest

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
)

// ModuleRoot returns the nearest ancestor of the working directory that contains go.mod.
// It does not run the go command, which is unavailable under Wine.
var ModuleRoot = sync.OnceValues(func() (string, error) {
	start, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for dir := start; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if Exists(filepath.Join(dir, "go.mod")) {
			return dir, nil
		}
	}
	return "", fmt.Errorf("no go.mod in %s or its ancestors", start)
})

// RepoPath returns the absolute path of name, which is relative to ModuleRoot.
func RepoPath(t T, name string) string {
	t.Helper()
	root, err := ModuleRoot()
	if err != nil {
		t.Fatalf("%v", err)
	}
	return filepath.Join(root, name)
}

// ReadDoc returns the content of docs/name with LF line endings.
func ReadDoc(t T, name string) string {
	t.Helper()
	doc, err := os.ReadFile(RepoPath(t, "docs/"+name))
	if err != nil {
		t.Fatalf("%v", err)
	}
	return strings.ReplaceAll(string(doc), "\r\n", "\n")
}

// ExtractCodeBlocks returns the fenced code blocks of doc that are tagged with language.
func ExtractCodeBlocks(doc, language string) (blocks []string) {
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(doc, -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}
