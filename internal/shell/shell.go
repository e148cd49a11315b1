// Package shell makes bash state available to a command: the functions of the owner's login
// shell, and the working directory, variables and functions of a named shell. It also predicts
// which files and servers a script uses.
//
// No process outlives a command. A prelude restores the state, sources the command's script, and
// writes the resulting state to a pipe.
package shell

import (
	"bufio"
	"errors"
	"io"
	"maps"
	"strings"
	"sync"

	"belay/api"
)

const (
	// MaxShells is the number of named shells in one session.
	MaxShells = 64
	// MaxStateBytes limits the variables and functions of one named shell.
	MaxStateBytes = 1 << 20
)

// State is what a named shell retains between commands. The zero value is a new shell.
type State struct {
	// Dir is the working directory as the command saw it, or "".
	Dir string
	// Vars are the variables that commands changed. A nil value is one that they unset.
	Vars map[string]*string
	// Functions is the output of `declare -f`, followed by assignments to the unexported variables whose names begin
	// with an underscore. Functions such as a virtualenv's deactivate keep their state in those.
	Functions string
}

// ApplyVars applies s.Vars to the environment vars.
func (s State) ApplyVars(vars map[string]string) {
	for name, value := range s.Vars {
		if value == nil {
			delete(vars, name)
		} else {
			vars[name] = *value
		}
	}
}

// A Report is the state with which one command ended.
type Report struct {
	dir, functions string
	vars           map[string]string
}

// ReadReport reads what the prelude wrote: NUL-terminated fields for the directory, the functions
// and each NAME=value, and then an empty field.
func ReadReport(r io.Reader) (Report, error) {
	reader := bufio.NewReader(io.LimitReader(r, MaxStateBytes))
	report := Report{vars: map[string]string{}}
	for index := 0; ; index++ {
		field, err := reader.ReadString(0)
		if err != nil {
			return Report{}, errors.New("the command replaced the shell or its EXIT trap, was killed, or left more than 1 MiB of variables and functions")
		}
		field = field[:len(field)-1]
		switch {
		case index == 0:
			report.dir = field
		case index == 1:
			report.functions = field
		case field == "":
			return report, nil
		default:
			name, value, _ := strings.Cut(field, "=")
			report.vars[name] = value
		}
	}
}

// A Table contains the named shells of one session. The zero value is ready for use.
type Table struct {
	mu     sync.Mutex // guards states
	states map[string]State
}

// Load returns the state of the named shell, which it creates if necessary.
func (t *Table) Load(name string) (State, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	state, exists := t.states[name]
	if !exists && len(t.states) >= MaxShells {
		return State{}, api.Errorf(api.QuotaExceeded, "a session may have at most %d named shells", MaxShells).Next("Pass the name of an existing shell.")
	}
	if t.states == nil {
		t.states = map[string]State{}
	}
	t.states[name] = state
	return state, nil
}

// Update stores report in the named shell. It retains only the variables that differ from
// startVars, the command's initial environment, because belay sets others for each command.
func (t *Table) Update(name string, startVars map[string]string, report Report) {
	t.mu.Lock()
	defer t.mu.Unlock()
	vars := map[string]*string{}
	maps.Copy(vars, t.states[name].Vars)
	for variable, value := range report.vars {
		if startValue, existed := startVars[variable]; !existed || value != startValue {
			vars[variable] = &value
		}
	}
	for variable := range startVars {
		if _, exists := report.vars[variable]; !exists && isIdentifier(variable) {
			vars[variable] = nil
		}
	}
	for _, setByBash := range [...]string{"PWD", "SHLVL", "_"} {
		delete(vars, setByBash)
	}
	t.states[name] = State{Dir: report.dir, Vars: vars, Functions: report.functions}
}

// isIdentifier reports whether bash imports a variable of this name. It exports the others without listing them.
func isIdentifier(name string) bool {
	return name != "" && (name[0] < '0' || name[0] > '9') && !strings.ContainsFunc(name, func(r rune) bool { return !isIdentifierRune(r) })
}

func isIdentifierRune(r rune) bool {
	return r == '_' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}
