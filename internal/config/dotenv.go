package config

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"syscall"

	"belay/internal/pathutil"
)

const (
	maxDotenvBytes      = 1 << 20
	maxProjectVariables = 4096
)

// assignmentPattern matches every assignment that the npm package dotenv accepts, and also one inside a quoted value.
// JavaScript has more line terminators and white space than Go.
var assignmentPattern = sync.OnceValue(func() *regexp.Regexp {
	const space = `[\s\v\p{Z}\x{FEFF}]`
	return regexp.MustCompile(`(?:^|[\n\r\x{2028}\x{2029}])` + space + `*(?:export` + space + `+)?([\w.-]+)` + space + `*[=:]`)
})

// ProjectVariables is the set of names that a project's .env files assign. Gemini CLI and Bun load those files into the
// environment of the programs that they start, and an agent can create them. The zero value is empty.
type ProjectVariables struct {
	names map[string]bool
	// isUnbounded is set once a limit is exceeded. The set then contains every name.
	isUnbounded bool
}

// Load adds the names in the files of dirs and their ancestors, except home and its ancestors.
func (v *ProjectVariables) Load(home string, dirs ...string) {
	visited := map[string]bool{}
	for _, dir := range dirs {
		for ; filepath.IsAbs(dir) && !visited[dir] && !pathutil.Within(home, dir); dir = filepath.Dir(dir) {
			visited[dir] = true
			v.addAssignments(readDotenv(filepath.Join(dir, ".env")))
			v.addAssignments(readDotenv(filepath.Join(dir, ".env.local")))
		}
	}
}

// Contains reports whether a file that was loaded assigns name.
func (v *ProjectVariables) Contains(name string) bool {
	return v.isUnbounded || v.names[normalizeVariableName(name)]
}

func (v *ProjectVariables) addAssignments(content string) {
	v.isUnbounded = v.isUnbounded || len(content) > maxDotenvBytes
	if content == "" || v.isUnbounded {
		return
	}
	if v.names == nil {
		v.names = map[string]bool{}
	}
	for _, match := range assignmentPattern().FindAllStringSubmatch(content, -1) {
		v.names[strings.Clone(normalizeVariableName(match[1]))] = true // a substring would retain the secrets
	}
	v.isUnbounded = len(v.names) > maxProjectVariables
}

func normalizeVariableName(name string) string {
	if runtime.GOOS == "windows" {
		return strings.ToUpper(name)
	}
	return name
}

// readDotenv returns "" unless path leads to a readable regular file. A password manager's FIFO would prompt the owner.
func readDotenv(path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	content, _ := io.ReadAll(io.LimitReader(file, maxDotenvBytes+1)) // a client would have loaded no more
	return string(content)
}
