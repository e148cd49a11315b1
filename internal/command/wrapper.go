package command

import (
	"fmt"
	"io"
	"path/filepath"
	"sync"

	"belay/api"
	"belay/internal/call"
	"belay/internal/disk"
	"belay/internal/job"
	"belay/internal/policy"
	"belay/internal/sandbox"
)

const (
	// resultVariable contains the path of the file whose content becomes JobReport.result_file.
	resultVariable = "BELAY_RESULT_FILE"
	maxResultBytes = 64 << 10

	// maxPublishedPorts bounds the host ports that one command can occupy.
	maxPublishedPorts = 64
	// minEphemeralPort is the start of Linux's default ip_local_port_range. Test suites listen on hundreds of
	// those ports, which no user visits.
	minEphemeralPort = 32768
)

// applyWrapper returns a copy of c with grants for the paths that wrapper names. The wrapper replaces the command
// that history and approvals show, so a model must not be able to send one.
func applyWrapper(c *call.Call, wrapper *api.ShellWrapper) (*call.Call, error) {
	if !c.IsAgentEntryPoint() {
		return nil, api.Errorf(api.PolicyDenied, "only belay's agent entry points may set wrapper").Next("Call run without wrapper.")
	}
	wrapped := *c
	for kind, paths := range map[policy.Kind][]string{policy.ReadPath: wrapper.GetReadable(), policy.WritePath: wrapper.GetWritable()} {
		for _, encoded := range paths {
			path := api.DecodePath(encoded)
			if !filepath.IsAbs(path) {
				return nil, api.Errorf(api.InvalidArgument, "wrapper: %s is not an absolute path", api.ShowPath(path))
			}
			// A symlink grants nothing, and neither does a missing path, which would expose its parent's mount.
			if info, err := disk.Lstat(path); err == nil && (info.IsDir() || info.Mode().IsRegular() && kind == policy.ReadPath) {
				wrapped.CommandGrants = append(wrapped.CommandGrants, policy.Grant{Kind: kind, Name: filepath.Clean(path)})
			}
		}
	}
	return &wrapped, nil
}

// setUpWrapper prepares what the request's wrapper needs, if it has one. If the command starts, the caller must
// call finish after it has exited.
func (cmd *Command) setUpWrapper(j *job.Job, session *sandbox.Session) (finish func(*api.JobReport), err error) {
	wrapper := cmd.request.GetWrapper()
	if wrapper == nil {
		return func(*api.JobReport) {}, nil
	}
	var resultPath string
	if wrapper.GetResultFile() {
		tempDir, err := cmd.call.Session.EnsureTempDir()
		if err != nil {
			return nil, err
		}
		resultPath = filepath.Join(tempDir, ".result-"+api.NewID())
		cmd.Spec.Env = append(cmd.Spec.Env, resultVariable+"="+resultPath)
	}
	publisher := &portPublisher{session: session, warnings: j.Output.Writer(job.Stderr), listeners: map[int]io.Closer{}}
	cmd.Spec.OnListen = publisher.publish
	return func(report *api.JobReport) {
		publisher.close()
		if resultPath != "" {
			report.ResultFile, _, _ = disk.ReadFile(resultPath, maxResultBytes) // a command that fails does not write it
			_ = disk.Remove(resultPath)
		}
	}, nil
}

// A portPublisher publishes the ports on which one command listens.
type portPublisher struct {
	session  *sandbox.Session
	warnings io.Writer

	mu sync.Mutex // guards listeners
	// listeners has a nil value for a port that could not be published. It is nil after close.
	listeners map[int]io.Closer
}

// publish returns at once, because the broker that calls it must not block.
func (p *portPublisher) publish(port int) {
	if port == 0 || port >= minEphemeralPort {
		return
	}
	go func() {
		if err := p.addListener(port); err != nil {
			_, _ = fmt.Fprintf(p.warnings, "belay: %v; only this session's commands can connect to it\n", err)
		}
	}()
}

func (p *portPublisher) addListener(port int) (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, attempted := p.listeners[port]; attempted || p.listeners == nil || len(p.listeners) >= maxPublishedPorts {
		return nil
	}
	p.listeners[port], err = p.session.Publish(port)
	return err
}

func (p *portPublisher) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, listener := range p.listeners {
		if listener != nil {
			_ = listener.Close() // a listener has nothing to flush
		}
	}
	p.listeners = nil
}
