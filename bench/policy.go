package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"connectrpc.com/connect/v2"

	"belay/api"
	"belay/internal/approval"
	"belay/internal/auth"
	"belay/internal/authz"
	"belay/internal/belaytest"
	"belay/internal/call"
	"belay/internal/config"
	"belay/internal/interceptor"
	"belay/internal/policy"
	"belay/internal/policy/builder"
	"belay/internal/schema"
	"belay/internal/session"
	"belay/internal/workspace"
)

// benchPolicy compares building a policy and checking a path with a complete read through MCP. A
// daemon cannot disable the check, so the interceptor is timed separately in this process. A read
// verifies that a path has no symlink when it opens it; the second result is for a path that must
// be resolved first.
func benchPolicy(b *B) {
	const name, batch = "internal/server/handler.go", 200
	env := belaytest.New(b)
	env.WriteFile(name, strings.Repeat(strings.Repeat("x", 63)+"\n", 64))
	env.RunShell("git init -q")
	env.WriteFile(env.Config, "[allow]\nread = ['/opt']\nhosts = ['example.com']\n[deny_read]\nadd = ['*.pem', 'secrets/**']\n")
	env.Must(os.Chtimes(env.Config, time.Time{}, time.Now().Add(-time.Hour))) // a file just written is parsed on every call

	dirs := config.Dirs{Home: env.Home, ConfigFile: env.Config, State: filepath.Join(env.Dir, "second-state")}
	approvals := approval.NewStore(dirs.State)
	policies := builder.New(builder.Options{Dirs: dirs, Settings: config.NewSource(dirs.ConfigFile), Approvals: approvals})
	workspaces, sessions := workspace.NewRegistry(workspace.Options{StateDir: dirs.State}), session.NewRegistry(session.Options{StateDir: dirs.State, OnDelete: func(session.Key) {}})
	b.Cleanup(func() {
		sessions.Close()
		env.Must(workspaces.Close())
	})
	chain := &interceptor.Chain{
		Resolver:   &authz.Resolver{Dirs: dirs, Workspaces: workspaces, Sessions: sessions, Policies: policies},
		Authorizer: &authz.Authorizer{Policies: policies, Approvals: approvals},
	}
	header := new(connect.Header)
	header.Set(api.HeaderWorkspace, url.PathEscape(env.Workspace))
	resolving := false
	handler := func(_ context.Context, c *call.Call) (err error) {
		path := filepath.Join(c.WorkingDir, name)
		if resolving {
			path, err = policy.RealPath(path)
		}
		header.Set(api.HeaderWorkspace, c.Workspace.ID) // as belay mcp does, once it knows the id
		return errors.Join(err, c.Policy.Err(c.Policy.CheckRead(path)))
	}
	operation, mcpServer := schema.Of(new(api.ReadFileRequest)), env.MCP()
	checkPolicy := func(resolve bool) func() {
		return func() {
			resolving = resolve
			for range batch {
				c := &call.Call{Operation: operation, Header: header, Peer: call.Peer{Socket: true}, Client: auth.Owner()}
				env.Must(chain.ResolveContext(context.Background(), c, handler))
			}
		}
	}
	times := measureMedians(25, checkPolicy(false), checkPolicy(true), func() {
		for range batch {
			if result := mcpServer.CallTool("read", belaytest.Args{"path": name}); result.IsError {
				b.Fatalf("tool read failed: %s", result.Content[0].Text)
			}
		}
	})
	for i, label := range []string{"building a policy and checking a path", "the same, resolving the path's links"} {
		added := 100 * float64(times[i]) / float64(times[2]-times[0])
		reportResult(label, fmt.Sprintf("%s, a 4 KB read through MCP %s: adds %.1f%%", formatMillis(times[i]/batch), formatMillis(times[2]/batch), added), "under 10%", added < 10)
	}
}
