//go:build full && linux

package soak_test

import (
	"context"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"belay/internal/belaytest"
	"belay/internal/state"
)

var soakDuration = flag.Duration("soak", 20*time.Minute, "how long the soak test runs; -timeout must be longer")

// A soak runs agents concurrently in one workspace while it kills belay's processes.
type soak struct {
	*belaytest.Env
	t       *testing.T
	backend string
	agents  []*soakAgent

	callCount, mcpKillCount atomic.Int64
	// killSeq is incremented before and after each kill, so it is odd while a kill is in progress.
	killSeq         atomic.Int64
	daemonKillCount int
}

// The daemon is killed only in the first phase, because a kill also releases leaked resources. The
// last daemon is measured before and after the second phase.
func TestSoakLeaksNothing(t *testing.T) {
	for _, backend := range []string{"namespaces", "landlock"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			s := newSoak(t, backend)
			s.runAgents(*soakDuration*2/3, s.killDaemon, s.killMCP)
			s.warmUp()
			before := s.measureIdle(func(resourceUsage) bool { return true })
			s.runAgents(*soakDuration/3, s.killMCP)
			after := s.measureIdle(func(now resourceUsage) bool { return now.describeLeaks(before) == "" })
			t.Logf("%d calls, %d kills of the daemon and %d of belay mcp\nbefore: %v\nafter:  %v", s.callCount.Load(), s.daemonKillCount, s.mcpKillCount.Load(), before, after)
			if leaked := after.describeLeaks(before); leaked != "" {
				t.Errorf("the daemon leaked resources:%s", leaked)
			}
			s.assertCleanShutdown()
		})
	}
}

func newSoak(t *testing.T, backend string) *soak {
	s := &soak{Env: belaytest.New(t, belaytest.Unprivileged), t: t, backend: backend}
	// A private copy of the binary distinguishes its processes from those of other tests.
	s.RunShell(fmt.Sprintf("cp '%s' ../belay; git init -q", s.Binary))
	s.Binary = filepath.Join(s.Dir, "belay")
	s.WriteFile(s.Config, fmt.Sprintf("sandbox.backend = %q\n", backend))
	for i := range 2 {
		s.agents = append(s.agents, newSoakAgent(s, i))
	}
	return s
}

// runAgents runs the agents for period, and calls a random one of kills every few seconds.
func (s *soak) runAgents(period time.Duration, kills ...func()) {
	ctx, stop := context.WithTimeout(s.t.Context(), period)
	defer stop()
	var agents sync.WaitGroup
	for _, agent := range s.agents {
		agents.Go(func() {
			defer agent.closeSession()
			for sleepRandom(ctx, time.Second) && !s.t.Failed() {
				steps := agent.listSteps()
				agent.runStep(steps[agent.random.IntN(len(steps))])
			}
		})
	}
	for sleepRandom(ctx, 12*time.Second) && !s.t.Failed() {
		// Wait for a call to start, so that the kill interrupts it.
		for calls := s.callCount.Load(); calls == s.callCount.Load() && ctx.Err() == nil; {
			sleepRandom(ctx, 4*time.Millisecond)
		}
		sleepRandom(ctx, 30*time.Millisecond)
		s.killSeq.Add(1)
		kills[rand.IntN(len(kills))]()
		s.killSeq.Add(1)
	}
	agents.Wait()
	if s.t.Failed() {
		s.t.Fatalf("the test failed; daemon log:\n%s", s.ReadFile(filepath.Join(s.State, state.LogFile)))
	}
}

// sleepRandom sleeps for at most maxDelay, and reports whether ctx is still active.
func sleepRandom(ctx context.Context, maxDelay time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(rand.N(maxDelay)):
	}
	return ctx.Err() == nil
}

func (s *soak) killDaemon() {
	s.KillDaemon()
	s.daemonKillCount++
}

func (s *soak) killMCP() {
	if server := s.agents[rand.IntN(len(s.agents))].server.Load(); server != nil && server.Command.Process.Kill() == nil {
		s.mcpKillCount.Add(1)
	}
}

// warmUp runs every step once, so that the daemon allocates its long-lived resources.
func (s *soak) warmUp() {
	for _, agent := range s.agents {
		for _, step := range agent.listSteps() {
			agent.runStep(step)
		}
		agent.closeSession()
	}
}

// resourceUsage lists the resources of a daemon that has no open session.
type resourceUsage struct {
	pid, goroutineCount, packCount, heapKB int
	descriptors, processes, mounts, temps  []string
}

func (usage resourceUsage) String() string {
	return fmt.Sprintf("%d goroutines, %d descriptors, %d packs, %d processes, %d mounts, %d temp files, %d KB of live heap",
		usage.goroutineCount, len(usage.descriptors), usage.packCount, len(usage.processes), len(usage.mounts), len(usage.temps), usage.heapKB)
}

// describeLeaks describes the resources that grew since before. Pools vary by a few goroutines and
// descriptors, and the number of open packs varies with each merge.
func (usage resourceUsage) describeLeaks(before resourceUsage) (leaked string) {
	const tolerance, maxPacks = 3, 40
	compareCounts := func(description string, current, previous []string, tolerance int) {
		if len(current) > len(previous)+tolerance {
			leaked += fmt.Sprintf("\n%s: %q, from %q", description, current, previous)
		}
	}
	if usage.pid != before.pid {
		leaked += "\nthe daemon exited unexpectedly"
	}
	if usage.goroutineCount > before.goroutineCount+tolerance {
		leaked += fmt.Sprintf("\ngoroutines: %d, from %d", usage.goroutineCount, before.goroutineCount)
	}
	if usage.packCount > maxPacks {
		leaked += fmt.Sprintf("\npacks: %d", usage.packCount)
	}
	compareCounts("descriptors", usage.descriptors, before.descriptors, tolerance)
	compareCounts("processes", usage.processes, before.processes, 0)
	compareCounts("mounts", usage.mounts, before.mounts, 0)
	compareCounts("temp files", usage.temps, before.temps, 0)
	return leaked
}

// measureIdle samples resource usage every 5 seconds until accept returns true, for at most a
// minute.
func (s *soak) measureIdle(accept func(resourceUsage) bool) (usage resourceUsage) {
	for range 12 {
		time.Sleep(5 * time.Second)
		usage = resourceUsage{pid: s.DaemonPID(), processes: s.listProcesses(), temps: s.globAll(s.State+"/tmp/*/*", s.State+"/results/*/*")}
		usage.goroutineCount, usage.heapKB = s.readMetric("go_goroutines"), s.readMetric(`\w*heap\w*`)/1000
		for _, descriptor := range s.globAll(fmt.Sprintf("/proc/%d/fd/*", usage.pid)) {
			if target, _ := os.Readlink(descriptor); strings.HasSuffix(target, ".pack") {
				usage.packCount++
			} else {
				usage.descriptors = append(usage.descriptors, target)
			}
		}
		usage.mounts = slices.DeleteFunc(strings.Split(s.ReadFile(fmt.Sprintf("/proc/%d/mounts", usage.pid)), "\n"), func(mount string) bool {
			return !strings.Contains(mount, s.Dir)
		})
		if accept(usage) {
			break
		}
	}
	return usage
}

func (s *soak) globAll(patterns ...string) (paths []string) {
	for _, pattern := range patterns {
		found, err := filepath.Glob(pattern)
		s.Must(err)
		paths = append(paths, found...)
	}
	return paths
}

// listProcesses returns the processes that run s.Binary or have a working directory under s.Dir,
// and the daemon's zombie children.
func (s *soak) listProcesses() (found []string) {
	zombie := fmt.Sprintf(") Z %d ", s.DaemonPID())
	for _, process := range s.globAll("/proc/[0-9]*") {
		binary, _ := os.Readlink(process + "/exe")
		dir, _ := os.Readlink(process + "/cwd")
		status, _ := os.ReadFile(process + "/stat")
		if binary == s.Binary || strings.HasPrefix(dir, s.Dir+"/") || strings.Contains(string(status), zombie) {
			arguments, _ := os.ReadFile(process + "/cmdline")
			found = append(found, process+" "+string(arguments))
		}
	}
	return found
}

func (s *soak) readMetric(name string) int {
	token, err := state.ReadToken(s.State)
	s.Must(err)
	request, err := http.NewRequest(http.MethodGet, "http://localhost/metrics", nil)
	s.Must(err)
	request.Header.Set("Authorization", "Bearer "+token)
	transport := http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(s.State, "daemon.sock"))
	}}
	response, err := transport.RoundTrip(request)
	s.Must(err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	s.Must(err)
	match := regexp.MustCompile(`(?m)^` + name + ` (\d+)$`).FindSubmatch(page)
	if match == nil {
		s.t.Fatalf("metric %s is missing from %s", name, page)
	}
	value, _ := strconv.Atoi(string(match[1]))
	return value
}

// assertCleanShutdown stops the daemon, and checks for leftover processes, temp files and
// corruption.
func (s *soak) assertCleanShutdown() {
	belaytest.AssertExit(s.t, s.RunCLI("audit", "verify"), 0)
	belaytest.AssertExit(s.t, s.Run(s.Command("timeout", "120", s.Binary, "stop")), 0) // a stuck job blocks stop
	for deadline := time.Now().Add(time.Minute); len(s.listProcesses()) > 0; time.Sleep(time.Second) {
		if time.Now().After(deadline) {
			s.t.Fatalf("processes still running after the daemon exited: %q", s.listProcesses())
		}
	}
	belaytest.RunHistoryGit(s.Env, "fsck --strict --no-dangling")
	belaytest.AssertNoTempFiles(s.t, s.Env)
	for name := range s.Digest(s.Dir) {
		if base := filepath.Base(name); strings.HasPrefix(base, ".belay-") || strings.HasPrefix(base, "probe-") || strings.HasPrefix(base, "anonymous-") {
			s.t.Errorf("leftover file %s", name)
		}
	}
}
