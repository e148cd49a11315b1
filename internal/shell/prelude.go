package shell

import (
	"maps"
	"slices"
	"strings"
)

// saveState defines the function that writes a Report. It moves the pipe from descriptor 5 to one
// that scripts do not use. Builtins are named as such, because the script may redefine them.
const saveState = `exec 213>&5 5>&-
__belay_save() {
	builtin set +eux
	builtin local IFS=$'\n' __belay_name
	builtin unset -f __belay_save
	{
		builtin printf '%s\0' "$PWD"
		builtin declare -f
		for __belay_name in "${!_@}"; do
			case $__belay_name in _ | __belay_*) continue ;; esac
			[[ $(builtin declare -p "$__belay_name") != 'declare --'* ]] || builtin printf '%s=%q\n' "$__belay_name" "${!__belay_name}"
		done
		builtin printf '\0'
		for __belay_name in $(builtin compgen -e); do builtin printf '%s=%s\0' "$__belay_name" "${!__belay_name}"; done
		builtin printf '\0'
	} >&213
}
trap '{ __belay_save; } 2>/dev/null' EXIT
`

// BuildPrelude returns bash text that defines functions and then runs the script on descriptor 3.
// If state is not nil, the prelude restores it first, and writes a Report to descriptor 5 last.
func BuildPrelude(functions []string, state *State) string {
	var prelude strings.Builder
	prelude.WriteString("exec 4<&-\nshopt -s extglob\n")
	if state != nil {
		functions = append(slices.Clip(functions), state.Functions)
	}
	for _, definition := range functions {
		prelude.WriteString("builtin eval " + quote(definition) + " 2>/dev/null\n")
	}
	prelude.WriteString("builtin shopt -u extglob\n")
	if state == nil {
		prelude.WriteString("builtin source /dev/fd/3\n")
		return prelude.String()
	}
	prelude.WriteString(saveState)
	if state.Dir != "" {
		const message = "belay: the shell's working directory %s no longer exists, so the command was not run; the shell is now in %s\\n"
		dir := quote(state.Dir)
		prelude.WriteString("OLDPWD=$OLDPWD builtin cd -- " + dir + " 2>/dev/null || { builtin printf " + quote(message) + " " + dir + ` "$PWD" >&2; builtin exit 1; }` + "\n")
	}
	// The script may have replaced the trap, so the state is also saved at its end.
	prelude.WriteString("builtin source /dev/fd/3\n{ __belay_status=$?; __belay_save; } 2>/dev/null\nbuiltin exit $__belay_status\n")
	return prelude.String()
}

func quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

// SelectFunctions returns the definitions of the functions that script names, directly or through
// another function. Most scripts name none, and then need no prelude.
func SelectFunctions(definitions map[string]string, script string) []string {
	if len(definitions) == 0 {
		return nil
	}
	selected := map[string]string{}
	for queue := []string{script}; len(queue) > 0; queue = queue[1:] {
		for word := range strings.FieldsFuncSeq(queue[0], func(r rune) bool { return !isIdentifierRune(r) && !strings.ContainsRune("-.:/", r) }) {
			if definition := definitions[word]; definition != "" && selected[word] == "" {
				selected[word] = definition
				queue = append(queue, definition)
			}
		}
	}
	return slices.Sorted(maps.Values(selected))
}
