package main

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// B runs one suite. It is a belaytest.T.
type B struct {
	mu       sync.Mutex // guards cleanups and failed
	cleanups []func()
	failed   bool
}

// runSuite runs suite and reports whether it succeeded. A missed target is not a failure.
func runSuite(suite func(*B)) bool {
	b := new(B)
	runInGoroutine(func() { suite(b) })
	for _, cleanup := range slices.Backward(b.cleanups) {
		runInGoroutine(cleanup)
	}
	return !b.failed
}

// runInGoroutine runs f in a goroutine and waits for it, so that Fatalf can call runtime.Goexit.
func runInGoroutine(f func()) {
	var done sync.WaitGroup
	done.Go(f)
	done.Wait()
}

func (*B) Helper() {}

func (b *B) Cleanup(f func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.cleanups = append(b.cleanups, f)
}

func (b *B) Errorf(format string, args ...any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failed = true
	fmt.Printf("FAILED: "+format+"\n", args...)
}

func (b *B) Fatalf(format string, args ...any) {
	b.Errorf(format, args...)
	runtime.Goexit()
}

// getLinuxDir returns the directory that contains the Linux source tree.
func (b *B) getLinuxDir() string {
	if *linuxSource == "" {
		b.Fatalf("this suite needs -linux DIR")
	}
	return *linuxSource
}

// measureDuration returns how long f takes.
func measureDuration(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

// measureMedians returns the median duration of each of candidates. It interleaves their rounds, so
// that system noise affects all equally.
func measureMedians(rounds int, candidates ...func()) []time.Duration {
	samples := make([][]time.Duration, len(candidates))
	for range rounds {
		for i, candidate := range candidates {
			samples[i] = append(samples[i], measureDuration(candidate))
		}
	}
	results := make([]time.Duration, len(candidates))
	for i := range samples {
		results[i] = computeMedian(samples[i])
	}
	return results
}

func computeMedian(samples []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}

// reportSpeedup reports a result whose target is baseline/actual >= target.
func reportSpeedup(label string, actual time.Duration, baselineName string, baseline time.Duration, target float64) {
	ratio := float64(baseline) / float64(actual)
	reportResult(label, fmt.Sprintf("%s, %s %s: %.2fx as fast", formatMillis(actual), baselineName, formatMillis(baseline), ratio), fmt.Sprintf("at least %gx", target), ratio >= target)
}

// reportOverhead reports a result whose target is actual/baseline <= target.
func reportOverhead(label string, actual time.Duration, baselineName string, baseline time.Duration, target float64) {
	ratio := float64(actual) / float64(baseline)
	reportResult(label, fmt.Sprintf("%s, %s %s: %.2fx the time", formatMillis(actual), baselineName, formatMillis(baseline), ratio), fmt.Sprintf("at most %gx", target), ratio <= target)
}

// reportResult prints a measurement, its target, and whether the target was met.
func reportResult(label, measurement, target string, met bool) {
	verdict := "MISSED"
	if met {
		verdict = "met"
	}
	fmt.Printf("%-46s %s (%s: %s)\n", label, measurement, target, verdict)
}

func formatMillis(d time.Duration) string {
	if d >= 100*time.Millisecond {
		return fmt.Sprintf("%d ms", d.Milliseconds())
	}
	return fmt.Sprintf("%.3g ms", float64(d)/float64(time.Millisecond))
}

// readMemoryMB returns a field of /proc/PID/status, such as VmRSS, VmHWM or RssAnon, in MB.
func (b *B) readMemoryMB(pid int, field string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, found := strings.Cut(string(status), field+":")
	if !found {
		b.Fatalf("cannot read %s of process %d: %v", field, pid, err)
	}
	kilobytes, _ := strconv.ParseFloat(strings.Fields(rest)[0], 64)
	return kilobytes * 1024 / 1e6
}
