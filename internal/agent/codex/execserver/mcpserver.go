package execserver

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"belay/internal/agent"
	"belay/internal/pathutil"
)

// ProjectDir is the cwd of an MCP server that represents Codex's working directory. Codex requires an
// absolute cwd for a server that an exec-server starts.
const ProjectDir = "/belay/project"

// mcpExitTimeout is how long an MCP server may take to exit after its standard input is closed.
const mcpExitTimeout = time.Second

// isMCPServer reports whether Codex's MCP client sent params. The model controls none of these parameters; see
// launch_server in codex-rs/rmcp-client/src/stdio_server_launcher.rs.
func isMCPServer(params *startParams) bool {
	return strings.HasPrefix(params.ProcessID, "mcp-stdio-") && params.Metadata == nil && params.Sandbox == nil && params.PipeStdin && !params.TTY
}

// An mcpServer is a stdio MCP server from Codex's config. It runs unconfined, as it does without belay.
type mcpServer struct {
	child          *exec.Cmd
	stdin          io.WriteCloser
	stdout, stderr io.ReadCloser
}

func startMCPServer(params *startParams, options Options, projectDir string) (process, error) {
	env := buildEnvironment(options.Env, params)
	env[OwnerVariable] = strconv.Itoa(options.Sessions.ownerPID)
	env[agent.ClientVariable] = "codex" // for `belay mcp`
	dir := string(params.Cwd)
	if pathutil.Within(dir, ProjectDir) {
		dir = filepath.Join(projectDir, strings.TrimPrefix(dir, ProjectDir))
	}
	program, err := findProgram(params.Argv[0], env["PATH"], dir)
	if err != nil {
		return nil, err
	}
	s := &mcpServer{child: &exec.Cmd{Path: program, Args: params.Argv, Dir: dir, Env: env.Pairs()}}
	setProcessGroup(s.child)
	if s.stdin, err = s.child.StdinPipe(); err != nil {
		return nil, err
	}
	if s.stdout, err = s.child.StdoutPipe(); err != nil {
		return nil, err
	}
	if s.stderr, err = s.child.StderrPipe(); err != nil {
		return nil, err
	}
	return s, s.child.Start()
}

// findProgram is like exec.LookPath, but it searches the child's PATH.
func findProgram(name, searchPath, workingDir string) (string, error) {
	if strings.ContainsRune(name, os.PathSeparator) {
		return name, nil
	}
	for _, dir := range filepath.SplitList(searchPath) {
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(workingDir, dir)
		}
		if program, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return program, nil
		}
	}
	return "", &exec.Error{Name: name, Err: exec.ErrNotFound}
}

func (s *mcpServer) wait(ctx context.Context, log *outputLog) int {
	outputClosed := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = s.stdin.Close() // MCP's request to exit
		select {
		case <-outputClosed:
		case <-time.After(mcpExitTimeout):
		}
		killProcessGroup(s.child.Process)
		_ = s.stdout.Close() // a descendant outside the group may have the pipes open
		_ = s.stderr.Close()
	})
	defer stop()
	var copies sync.WaitGroup
	for stream, pipe := range map[string]io.Reader{"stdout": s.stdout, "stderr": s.stderr} {
		copies.Go(func() { _, _ = io.Copy(log.newWriter(context.WithoutCancel(ctx), stream), pipe) })
	}
	copies.Wait()
	close(outputClosed)
	_ = s.child.Wait() // ProcessState has the result
	if code := s.child.ProcessState.ExitCode(); code >= 0 {
		return code
	}
	return exitKilled
}

func (s *mcpServer) writeInput(_ context.Context, data []byte) error {
	_, err := s.stdin.Write(data)
	return err
}

func (s *mcpServer) interrupt(context.Context) error { return s.child.Process.Signal(os.Interrupt) }
