package belaytest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/creack/pty"
)

// RunInTerminal runs the CLI with a pseudo-terminal as stdin, and enters answer on it.
func RunInTerminal(env *Env, answer string, args ...string) Result {
	controller, terminal, err := pty.Open()
	env.Must(err)
	defer controller.Close()
	defer terminal.Close()
	_, err = controller.WriteString(answer + "\n")
	env.Must(err)
	command := env.Command(env.Binary, args...)
	command.Stdin = terminal
	return env.Run(command)
}

// MustConfirm calls RunInTerminal with the answer "y", and fails the test on a nonzero exit code.
func MustConfirm(env *Env, args ...string) Result {
	result := RunInTerminal(env, "y", args...)
	if result.ExitCode != 0 {
		env.Must(fmt.Errorf("belay %q: %v", args, result))
	}
	return result
}

// RunRemoteCLI runs the CLI as a remote client: with an empty state directory, and with variables
// added to the environment.
func RunRemoteCLI(env *Env, variables []string, args ...string) Result {
	command := env.Command(env.Binary, args...)
	command.Env = slices.Concat(env.Environ, []string{"BELAY_STATE_DIR=" + filepath.Join(env.Dir, "elsewhere")}, variables)
	return env.Run(command)
}

// AddToPath links the binary as "belay" in a new directory on env's PATH, and returns the
// directory.
func AddToPath(env *Env) string {
	bin := filepath.Join(env.Dir, "bin")
	env.Must(os.Mkdir(bin, 0o755))
	env.Must(os.Symlink(env.Binary, filepath.Join(bin, "belay")))
	env.Environ = append(env.Environ, "PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	return bin
}
