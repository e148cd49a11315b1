package environ

import (
	"path/filepath"
	"strings"

	"belay/internal/secret"
)

// getFunctionListScript returns the text that makes shell print each of its functions as a name and a
// definition, both terminated by NUL. Commands run in bash, so of zsh's functions it lists only
// those of version managers, which are written for both.
func getFunctionListScript(shell string) string {
	switch filepath.Base(shell) {
	case "bash":
		return `for f in $(compgen -A function); do printf '%s\0' "$f"; declare -f -- "$f"; printf '\0'; done; `
	case "zsh":
		return `for f in ${(k)functions}; do case $f in nvm*|conda|__conda*|mamba|micromamba|__mamba*|pyenv|rbenv|sdk|__sdk*) printf '%s\0' "$f"; typeset -f -- "$f"; printf '\0';; esac; done; `
	}
	return ""
}

// parseFunctions parses the output of getFunctionListScript. It omits a function that seems to
// contain a credential, because a command could print its definition.
func parseFunctions(output string) map[string]string {
	functions := map[string]string{}
	fields := strings.Split(output, "\x00")
	for i := 0; i+1 < len(fields); i += 2 {
		if !secret.Contains(fields[i+1]) {
			functions[fields[i]] = fields[i+1]
		}
	}
	return functions
}

// Functions returns the login shell's function definitions by name, as captured by Vars.
func (l *Login) Functions() map[string]string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.functions
}
