package codex

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"

	"belay/internal/agent"
	"belay/internal/agent/codex/execserver"
)

// shellCommandError is what the terminal UI prints as it exits, if the user enters a !command without a local
// environment. No setting prevents that, and a local environment would let the model bypass belay.
const shellCommandError = "thread/shellCommand failed"

// runWithServer runs Codex as a child, and serves it until it exits. If a !command ended it, it resumes the
// conversation.
func runWithServer(ctx context.Context, launch *agent.Launch) error {
	launch.Runtime.Quiet = true
	sessions := execserver.NewSessions(launch.Runtime, os.Getpid())
	defer func() { _ = sessions.DeleteAll() }() // a leftover file is harmless
	for args := launch.Args; ; {
		stderr := new(errorDetector)
		err := runOnce(ctx, launch, sessions, args, stderr)
		if !stderr.found {
			return err
		}
		fmt.Fprint(os.Stderr, "belay: Codex exits on a !command when belay runs its commands. Run the command in another terminal.\nPress Enter to resume. ")
		if _, readErr := bufio.NewReader(os.Stdin).ReadString('\n'); readErr != nil {
			return err
		}
		if id := sessions.Find("", launch.Dir).ID; id != "" {
			args = buildResumeArguments(launch.Args, id)
		}
	}
}

func runOnce(ctx context.Context, launch *agent.Launch, sessions *execserver.Sessions, args []string, stderr *errorDetector) error {
	options := newServerOptions(launch.Runtime, sessions, launch.Dir)
	options.ToolDirs = findToolDirs(launch.Program)
	listener, err := execserver.Listen(ctx, options)
	if err != nil {
		return err
	}
	defer listener.Close()
	launch.Env[execserver.URLVariable] = listener.URL
	launch.Env[execserver.OwnerVariable] = strconv.Itoa(os.Getpid())
	child := exec.CommandContext(ctx, launch.Program, args...)
	child.Env, child.Stdin, child.Stdout, child.Stderr = launch.Env.Pairs(), os.Stdin, os.Stdout, os.Stderr
	isExec := slices.ContainsFunc(args, func(arg string) bool { return arg == "exec" || arg == "e" || arg == "review" })
	if !isExec && term.IsTerminal(int(os.Stdin.Fd())) {
		child.Stderr, child.WaitDelay = stderr, time.Second
	}
	return runChild(child)
}

// An errorDetector copies to standard error, and scans for shellCommandError.
type errorDetector struct {
	found bool
	// tail is the end of the earlier output, in case the message spans two writes.
	tail []byte
}

func (d *errorDetector) Write(data []byte) (int, error) {
	d.tail = append(d.tail, data...)
	d.found = d.found || bytes.Contains(d.tail, []byte(shellCommandError))
	d.tail = d.tail[max(0, len(d.tail)-len(shellCommandError)):]
	return os.Stderr.Write(data)
}

// buildResumeArguments returns the arguments that resume the conversation id with the options in args, but
// without their subcommand, prompt and images.
func buildResumeArguments(args agent.Arguments, id string) []string {
	withValue := []string{
		"-c", "--config", "--enable", "--disable", "-m", "--model", "--local-provider", "-p", "--profile",
		"-s", "--sandbox", "-a", "--ask-for-approval", "-C", "--cd", "--add-dir",
	}
	resume, options := []string{"resume", id}, args.Options()
	for i, option := range options {
		name, _, _ := strings.Cut(option, "=")
		isOption := strings.HasPrefix(option, "-") && !strings.HasPrefix(option, "-i") && name != "--image" && name != "--last"
		if isOption || i > 0 && slices.Contains(withValue, options[i-1]) {
			resume = append(resume, option)
		}
	}
	return resume
}

// runChild runs child, forwards signals to it, and returns its exit code as a shell reports it.
func runChild(child *exec.Cmd) error {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, os.Interrupt, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP)
	defer signal.Stop(signals)
	if err := child.Start(); err != nil {
		return err
	}
	exited := make(chan error, 1)
	go func() { exited <- child.Wait() }()
	for {
		select {
		case received := <-signals:
			_ = child.Process.Signal(received) // fails only if it has exited
		case err := <-exited:
			if child.ProcessState == nil {
				return err
			}
			if status, ok := child.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
				return agent.ExitCode(128 + int(status.Signal()))
			}
			return agent.ExitCode(child.ProcessState.ExitCode())
		}
	}
}
