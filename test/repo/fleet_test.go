//go:build full

package repo_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"belay/api"
	"belay/client"
	"belay/internal/belaytest"
)

// getDeployPath returns the absolute path of name in deploy/.
func getDeployPath(env *belaytest.Env, name string) string {
	root, err := belaytest.ModuleRoot()
	env.Must(err)
	return filepath.Join(root, "deploy", name)
}

// findFreeAddress returns an unused loopback address, for programs that cannot listen on port 0.
func findFreeAddress(env *belaytest.Env) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	env.Must(err)
	defer listener.Close()
	return listener.Addr().String()
}

// startService starts command, waits until it listens on address, and kills it on cleanup.
func startService(t *testing.T, env *belaytest.Env, command *exec.Cmd, address string) {
	log, err := os.CreateTemp(env.Dir, "log")
	env.Must(err)
	command.Stdout, command.Stderr = log, log
	env.Must(command.Start())
	env.Must(log.Close())
	exited := make(chan struct{})
	go func() { _ = command.Wait(); close(exited) }()
	t.Cleanup(func() {
		_ = command.Process.Kill()
		<-exited
		if t.Failed() {
			t.Logf("%s logged:\n%.4000s", command.Path, env.ReadFile(log.Name()))
		}
	})
	env.WaitUntil(command.Path+" to listen", func() bool {
		select {
		case <-exited:
			t.Fatalf("%s exited, expected it to keep running", command.Path)
		default:
		}
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
}

// A fleet is three executors behind deploy/haproxy/haproxy.cfg. They share only env's directories.
type fleet struct {
	env       *belaytest.Env
	tls       string
	address   string
	executors [3]*belaytest.Env
	servers   [3]*belaytest.Server
}

func (f *fleet) startExecutor(i int, address string) {
	f.servers[i] = f.executors[i].Serve("--listen", address, "--tls-cert", f.tls+".crt", "--tls-key", f.tls+".key", "--policy", f.env.PolicyFile(), f.env.Workspace)
}

func newFleet(t *testing.T) *fleet {
	env := belaytest.New(t)
	env.WritePolicy(env.PolicyEntry("ci", belaytest.Grants{".": belaytest.AllPermissions}))
	f := &fleet{env: env, tls: belaytest.WriteCertificate(env, "fleet"), address: findFreeAddress(env)}
	env.WriteFile(f.tls+".pem", env.ReadFile(f.tls+".crt")+env.ReadFile(f.tls+".key"))
	proxy := env.Command("haproxy", "-db", "-f", getDeployPath(env, "haproxy/haproxy.cfg"))
	proxy.Env = []string{"BELAY_FLEET_LISTEN=" + f.address, "BELAY_FLEET_CERT=" + f.tls + ".pem", "BELAY_FLEET_CA=" + f.tls + ".crt", "BELAY_FLEET_NAME=belay.test"}
	for i := range f.executors {
		f.executors[i] = belaytest.New(t)
		f.startExecutor(i, "127.0.0.1:0")
		proxy.Env = append(proxy.Env, fmt.Sprintf("BELAY_EXECUTOR_%d=%s", i, f.servers[i].Address))
	}
	startService(t, env, proxy, f.address)
	return f
}

// A tenant is a workspace and the index of the executor to which the proxy routes it.
type tenant struct {
	name          string
	executorIndex int
	byPath        *client.Client
	byID          *client.Client
	editCount     atomic.Int64
}

// openTenants opens workspaces until every executor has at least three.
func (f *fleet) openTenants(t *testing.T) (tenants []*tenant) {
	for tenantCounts := [3]int{}; min(tenantCounts[0], tenantCounts[1], tenantCounts[2]) < 3; {
		next := &tenant{name: fmt.Sprintf("shop %d+é", len(tenants))}
		f.env.WriteFile(next.name+"/log", "END\n")
		var err error
		next.byPath, err = client.New(client.Options{Server: "https://" + f.address, Token: belaytest.Token("ci"), CACert: f.tls + ".crt", Workspace: f.env.Path(next.name)})
		f.env.Must(err)
		t.Cleanup(next.byPath.Close)
		opened, err := next.byPath.OpenWorkspace(t.Context(), new(api.OpenWorkspaceRequest))
		f.env.Must(err)
		next.byID = next.byPath.In(opened.GetId())
		identity, err := next.byID.Identity(t.Context(), new(api.IdentityRequest))
		f.env.Must(err)
		for f.servers[next.executorIndex].Command.Process.Pid != int(identity.GetPid()) {
			next.executorIndex++
		}
		tenantCounts[next.executorIndex]++
		tenants = append(tenants, next)
		if len(tenants) > 200 {
			t.Fatalf("uneven workspace counts per executor: %v", tenantCounts)
		}
	}
	return tenants
}

// appendLines appends numbered lines until stop is set. A repeated edit would duplicate a line.
func (w *tenant) appendLines(t *testing.T, stop *atomic.Bool) {
	for n := 0; !stop.Load(); n++ {
		edit := &api.EditFileRequest{Path: "log", OldString: new("END"), NewString: new(fmt.Sprintf("%d\nEND", n)), CallId: fmt.Sprint("edit-", n)}
		if _, err := []*client.Client{w.byPath, w.byID}[n%2].EditFile(t.Context(), edit); err != nil {
			t.Errorf("%s: EditFile %d failed: %v", w.name, n, err)
			stop.Store(true)
			return
		}
		w.editCount.Add(1)
	}
}

func TestFleetLosesAndRepeatsNothingWhenAnExecutorIsKilled(t *testing.T) {
	f := newFleet(t)
	tenants := f.openTenants(t)
	var stop atomic.Bool
	var writers sync.WaitGroup
	for _, w := range tenants {
		writers.Go(func() { w.appendLines(t, &stop) })
	}
	waitForProgress := func(filter func(*tenant) bool) {
		for _, w := range tenants {
			before := w.editCount.Load()
			f.env.WaitUntil("edits to progress", func() bool { return !filter(w) || stop.Load() || w.editCount.Load() >= before+2 })
		}
	}
	for round := range 12 {
		killedIndex := round % 3
		waitForProgress(func(*tenant) bool { return true })
		f.env.Must(f.servers[killedIndex].Command.Process.Kill())
		<-f.servers[killedIndex].Exited
		waitForProgress(func(w *tenant) bool { return w.executorIndex != killedIndex })
		f.startExecutor(killedIndex, f.servers[killedIndex].Address)
	}
	waitForProgress(func(*tenant) bool { return true })
	stop.Store(true)
	writers.Wait()

	total, recorded := 0, map[string]bool{}
	for i, executor := range f.executors {
		belaytest.AssertExit(t, executor.RunCLI("audit", "verify"), 0)
		records, _ := belaytest.ReadAuditRecords(executor, "edit")
		for _, record := range records {
			recorded[fmt.Sprint(i, record.GetWorkspace(), record.GetCallId(), record.GetStatus())] = true
		}
	}
	for _, w := range tenants {
		opened, err := w.byID.OpenWorkspace(t.Context(), new(api.OpenWorkspaceRequest))
		f.env.Must(err)
		var expected strings.Builder
		for n := range w.editCount.Load() {
			fmt.Fprintln(&expected, n)
			total++
			if !recorded[fmt.Sprint(w.executorIndex, opened.GetId(), fmt.Sprint("edit-", n), "completed")] {
				t.Errorf("%s: edit %d is not in its executor's audit", w.name, n)
			}
		}
		if actual := f.env.ReadFile(w.name + "/log"); actual != expected.String()+"END\n" {
			t.Errorf("%s/log after %d edits does not contain each edit once, in order:\n%s", w.name, w.editCount.Load(), actual)
		}
	}
	t.Logf("%d edits in %d workspaces", total, len(tenants))
}
