package server

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"runtime/metrics"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"belay/api"
	"belay/internal/schema"
	"belay/internal/version"
)

// bucketBounds are the upper bounds of the histogram of durations, in seconds.
var bucketBounds = [...]float64{0.00025, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60}

// Metrics are the counters that /metrics exports. Labels come from fixed sets, so
// they expose no client or path and have bounded cardinality. The Prometheus
// client library is not used, because its initialization would slow every CLI
// call. The zero value is ready for use.
type Metrics struct {
	// AuditFailures counts audit records whose write or sync failed.
	AuditFailures atomic.Int64
	// CallCount and ChangeCount, the calls that can change history, tell the
	// console when to refresh. They exclude the console's read-only calls, each of
	// which would otherwise trigger another refresh.
	CallCount, ChangeCount atomic.Int64

	mu            sync.Mutex // guards rpcs and auditDuration
	rpcs          map[string]*rpcCounters
	auditDuration time.Duration
}

// Gauges are the current values that /metrics reads from the daemon.
type Gauges struct {
	// ActiveCount is the number of calls, sessions and jobs in progress.
	ActiveCount    int
	WorkspaceCount int
	StartTime      time.Time
}

type rpcCounters struct {
	byStatus      map[string]int64
	buckets       [len(bucketBounds)]int64
	count         int64
	totalDuration time.Duration
}

// ObserveCall counts a call. auditDuration is the part of duration that was spent on its audit record.
func (m *Metrics) ObserveCall(record *api.AuditRecord, duration, auditDuration time.Duration) {
	if record.GetVia() != api.ViaConsole || len(record.GetChanged()) > 0 {
		m.CallCount.Add(1)
		if record.GetCallId() != "" || changesHistory(record.GetRpc()) {
			m.ChangeCount.Add(1)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.rpcs == nil {
		m.rpcs = map[string]*rpcCounters{}
	}
	rpc := m.rpcs[record.GetRpc()]
	if rpc == nil {
		rpc = &rpcCounters{byStatus: map[string]int64{}}
		m.rpcs[record.GetRpc()] = rpc
	}
	rpc.byStatus[record.GetStatus()]++
	rpc.count++
	rpc.totalDuration += duration
	for i, bound := range bucketBounds {
		if duration.Seconds() <= bound {
			rpc.buckets[i]++
		}
	}
	m.auditDuration += auditDuration
}

func changesHistory(rpc string) bool {
	return slices.ContainsFunc(schema.Operations(), func(o *schema.Operation) bool { return o.GetChangesHistory() && string(o.Method.Name()) == rpc })
}

// A metricsWriter builds a response body in Prometheus' text format.
type metricsWriter struct{ bytes.Buffer }

func (e *metricsWriter) writeHeader(name, kind, help string) {
	fmt.Fprintf(e, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, help, kind)
}

func (e *metricsWriter) writeMetric(name, kind, help string, value any) {
	e.writeHeader(name, kind, help)
	fmt.Fprintf(e, "%s %v\n", name, value)
}

func (m *Metrics) writeCounters(e *metricsWriter) {
	m.mu.Lock()
	defer m.mu.Unlock()
	names := slices.Sorted(maps.Keys(m.rpcs))
	e.writeHeader("belay_calls_total", "counter", "Completed calls, by RPC and status.")
	for _, name := range names {
		for _, status := range slices.Sorted(maps.Keys(m.rpcs[name].byStatus)) {
			fmt.Fprintf(e, "belay_calls_total{rpc=%q,status=%q} %d\n", name, status, m.rpcs[name].byStatus[status])
		}
	}
	e.writeHeader("belay_call_seconds", "histogram", "Duration of calls in the daemon.")
	for _, name := range names {
		rpc := m.rpcs[name]
		for i, bound := range bucketBounds {
			fmt.Fprintf(e, "belay_call_seconds_bucket{rpc=%q,le=\"%v\"} %d\n", name, bound, rpc.buckets[i])
		}
		fmt.Fprintf(e, "belay_call_seconds_bucket{rpc=%q,le=\"+Inf\"} %d\n", name, rpc.count)
		fmt.Fprintf(e, "belay_call_seconds_sum{rpc=%q} %v\nbelay_call_seconds_count{rpc=%[1]q} %[3]d\n", name, rpc.totalDuration.Seconds(), rpc.count)
	}
	e.writeMetric("belay_audit_seconds_total", "counter", "Time spent writing audit records.", m.auditDuration.Seconds())
	e.writeMetric("belay_audit_failures_total", "counter", "Audit records whose write or sync failed.", m.AuditFailures.Load())
}

func (s *Server) serveMetrics(w http.ResponseWriter, _ *http.Request) {
	var e metricsWriter
	s.options.Metrics.writeCounters(&e)
	gauges := s.options.ReadGauges()
	e.writeMetric("belay_audit_sequence", "gauge", "Sequence number of the last audit record.", s.options.Audit.Sequence())
	e.writeMetric("belay_active", "gauge", "Calls, sessions and jobs in progress.", gauges.ActiveCount)
	e.writeMetric("belay_workspaces", "gauge", "Open workspaces.", gauges.WorkspaceCount)
	e.writeMetric("belay_pairings_pending", "gauge", "Pending pairing requests.", s.options.Authenticator.PendingCount())
	e.writeHeader("belay_build_info", "gauge", "The version of the daemon.")
	fmt.Fprintf(&e, "belay_build_info{version=%q} 1\n", version.String())

	samples := []metrics.Sample{{Name: "/sched/goroutines:goroutines"}, {Name: "/gc/heap/live:bytes"}}
	metrics.Read(samples)
	e.writeMetric("go_goroutines", "gauge", "Number of goroutines.", samples[0].Value.Uint64())
	e.writeMetric("go_gc_heap_live_bytes", "gauge", "Live heap size after the last garbage collection.", samples[1].Value.Uint64())
	e.writeMetric("process_start_time_seconds", "gauge", "Start time of the daemon in Unix seconds.", gauges.StartTime.Unix())

	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = e.WriteTo(w) // fails only if the scraper has disconnected
}
