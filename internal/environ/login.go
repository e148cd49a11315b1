package environ

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	loginTimeout        = 10 * time.Second
	loginRetryDelay     = time.Minute
	maxLoginOutputBytes = 4 << 20
)

// Login caches the environment of the owner's login shell in one directory. It is
// never persisted, because it may contain secrets. The zero value is ready for use.
type Login struct {
	mu        sync.Mutex // guards the fields below
	vars      Vars
	functions map[string]string
	retryAt   time.Time
}

// Vars returns the login shell's environment, or nil if capturing it fails.
// Concurrent callers share one capture. The shell inherits the daemon's environment,
// so one client's variables never leak into another client's commands.
func (l *Login) Vars(shell, dir string) Vars {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.vars != nil || time.Now().Before(l.retryAt) || runtime.GOOS == "windows" {
		return l.vars
	}
	var err error
	if l.vars, l.functions, err = captureEnvironment(cmp.Or(shell, lookupUserShell()), dir, loginTimeout); err != nil {
		slog.Warn("cannot capture the login shell's environment; commands run without it until the next retry", "error", err)
		l.retryAt = time.Now().Add(loginRetryDelay)
	}
	return l.vars
}

func lookupUserShell() string {
	accounts, _ := os.ReadFile("/etc/passwd")
	for line := range strings.Lines(string(accounts)) {
		if fields := strings.Split(strings.TrimSpace(line), ":"); len(fields) == 7 && fields[2] == strconv.Itoa(os.Getuid()) {
			return cmp.Or(fields[6], "/bin/sh")
		}
	}
	return "/bin/sh"
}

func captureEnvironment(shell, dir string, timeout time.Duration) (_ Vars, functions map[string]string, _ error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	// The delimiters separate the variables from the output of the startup files.
	delimiter := rand.Text()
	command := exec.CommandContext(ctx, shell, "-i", "-l", "-c", "echo "+delimiter+"; /usr/bin/env -0; echo "+delimiter+"; "+getFunctionListScript(shell)+"echo "+delimiter)
	output := new(boundedBuffer)
	command.Dir, command.Stdout = dir, output
	// A background process from the startup files, such as ssh-agent, may keep the pipe open.
	command.WaitDelay = 100 * time.Millisecond
	startInNewSession(command)
	err := command.Run()
	parts := strings.Split(output.buffer.String(), delimiter+"\n")
	if len(parts) < 3 || parts[1] == "" {
		return nil, nil, errors.Join(errors.New(shell+" printed no environment"), err, ctx.Err())
	}
	return Parse(strings.Split(parts[1], "\x00")), parseFunctions(parts[2]), nil
}

type boundedBuffer struct{ buffer bytes.Buffer }

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if b.buffer.Len()+len(p) > maxLoginOutputBytes {
		return 0, errors.New("the output of the login shell exceeds 4 MiB")
	}
	return b.buffer.Write(p)
}
